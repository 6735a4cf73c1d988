//! What the real `systemd-hwdb` makes of our entries, in a root folder of its own.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use isobench_analysis::trust::Judged;
use isobench_model::hwdb;
use isobench_model::tune::TuneResult;
use serde_json::json;

use crate::common::Scratch;
use crate::support::{Run, database, items, public_database, text};

type Properties = BTreeMap<String, String>;

struct Compiled<'a>(&'a Scratch);

impl<'a> Compiled<'a> {
    /// `None` without `systemd-hwdb`, which only `make test` insists on.
    fn from_build(scratch: &'a Scratch, flags: &str) -> Self {
        scratch.succeed(format!("db build db -o out --allow-doubtful {flags}").trim_end());
        Self::from_text(scratch, &scratch.bytes("out/90-iocost-tune.hwdb"))
    }

    fn from_text(scratch: &'a Scratch, text: &[u8]) -> Self {
        fs::create_dir_all(scratch.path("root/etc/udev/hwdb.d")).unwrap();
        scratch.write("root/etc/udev/hwdb.d/90-iocost-tune.hwdb", text);
        let compiled = Self(scratch);
        compiled.run(&["--strict", "update"]);
        compiled
    }

    fn run(&self, args: &[&str]) -> String {
        let output =
            Command::new("systemd-hwdb").arg("--root").arg(self.0.path("root")).args(args).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// By the key of systemd's rule. udev takes an empty property for none.
    fn query(&self, model: &str, firmware: &str) -> Properties {
        let answer = self.run(&["query", &format!("block::name:{model}:fwrev:{firmware}:")]);
        let pairs = answer.lines().map(|line| line.split_once('=').unwrap());
        pairs
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}

/// Checks an answer against `merge` of the same files.
#[track_caller]
fn assert_is_merge_of(answer: &Properties, scratch: &Scratch, files: &str) {
    scratch.succeed(&format!("-r merged.json merge --force {files}"));
    let merged: TuneResult = scratch.jobs("merged.json")[1].tuned().cloned().unwrap();
    let mut result = merged.clone();
    result.solved.solutions.retain(|_, solution| merged.defect(solution).is_none());
    let mut expected = Properties::new();
    for (name, solution) in &result.solved.solutions {
        let name = name.to_uppercase().replace('-', "_");
        expected.insert(format!("IOCOST_MODEL_{name}"), solution.model.to_string());
        expected.insert(format!("IOCOST_QOS_{name}"), solution.qos.to_string());
    }
    let listed: Vec<&str> =
        hwdb::LISTED.into_iter().filter(|name| result.solved.solutions.contains_key(*name)).collect();
    expected.insert("IOCOST_SOLUTIONS".into(), listed.join(" "));
    assert_eq!(*answer, expected, "{files}");
}

#[test]
#[ignore = "needs the public results and systemd-hwdb"]
fn each_public_nvme_model_and_firmware_gets_its_own_solutions() {
    let scratch = public_database();
    let compiled = Compiled::from_build(&scratch, "");
    let index = scratch.read_json("out/index.json");
    assert!(items(&index["drives"]).len() > 20);
    for entry in items(&index["drives"]) {
        let [device, model, firmware] =
            ["device", "sysfs_model", "sysfs_firmware"].map(|key| text(&entry["drive"][key]));
        assert!(
            compiled.query(model, "UNKNOWN").is_empty()
                && compiled.query(&format!("{model}X"), firmware).is_empty()
        );
        if device.starts_with("nvme") {
            let kept = items(&index["sources"]).iter().filter(|source| source["drive"] == entry["id"]);
            let files: Vec<String> = kept.map(|source| format!("db/{}", text(&source["file"]))).collect();
            assert_is_merge_of(&compiled.query(model, firmware), &scratch, &files.join(" "));
            assert_eq!(compiled.query(model, firmware.trim()), compiled.query(model, firmware));
        }
    }
    for sata in ["Samsung_SSD_860_EVO_250GB", "Samsung_SSD_860_PRO_4TB", "Samsung_SSD_860"] {
        assert!(compiled.query(sata, "RVT04B6Q").is_empty());
    }
}

#[test]
#[ignore = "needs the public results and systemd-hwdb"]
fn a_public_drive_that_needs_more_data_gets_no_entry_unasked() {
    let scratch = public_database();
    let index = scratch.json("db build db -o out");
    let (compiled, mut counts) =
        (Compiled::from_text(&scratch, &scratch.bytes("out/90-iocost-tune.hwdb")), [0; 2]);
    for entry in
        items(&index["drives"]).iter().filter(|entry| text(&entry["drive"]["device"]).starts_with("nvme"))
    {
        let Some(name) = entry["recommended"].as_str() else { continue };
        let is_doubtful = entry["solutions"][name]["verdict"] == "needs-more-data";
        let answer =
            compiled.query(text(&entry["drive"]["sysfs_model"]), text(&entry["drive"]["sysfs_firmware"]));
        assert_eq!(answer.is_empty(), is_doubtful, "{}", entry["id"]);
        counts[usize::from(is_doubtful)] += 1;
    }
    assert!(counts[0] > 5 && counts[1] > 0, "{counts:?}");
}

#[test]
#[ignore = "needs systemd-hwdb"]
fn a_name_is_text_whatever_it_holds() {
    let names = [
        ("Acme*", "Acme Pro"),
        ("A?c[d-f]", "Abce"),
        ("No#1", "No21"),
        (r"Back\slash", "Backslash"),
        ("Größe: 1", "Grosse: 1"),
    ];
    let mut runs: Vec<Run> = names.iter().map(|(model, _)| Run::new(model, " F*", 1.0)).collect();
    runs.push(Run::new("X\n IOCOST_SOLUTIONS=evil\n\n*", "1\n*", 1.0));
    let scratch = database(&runs);
    let compiled = Compiled::from_build(&scratch, "");
    for (model, lookalike) in names {
        assert_is_merge_of(&compiled.query(model, "F*"), &scratch, "db/0.json");
        assert!(
            compiled.query(lookalike, "F*").is_empty() && compiled.query(model, "F1").is_empty(),
            "{model}"
        );
    }
    // As udev would report them.
    assert_is_merge_of(&compiled.query("Acme_", " F_"), &scratch, "db/0.json");
    assert_is_merge_of(&compiled.query("X  IOCOST_SOLUTIONS=evil  _", "1 _"), &scratch, "db/5.json");
    assert!(compiled.query("X", "1").is_empty());
}

#[test]
#[ignore = "needs systemd-hwdb"]
fn a_sata_drive_is_found_by_udevs_names_and_by_no_part_of_them() {
    let sata = |model, speed| Run::new(model, "4B6Q", speed).with_system("scr_dev", "sda");
    let names = json!({"model": "Samsung_SSD_860_EVO_250GB", "firmware": "RVT04B6Q"});
    let scratch = database(&[
        sata("Samsung SSD 860", 1.0).with_system("scr_dev_udev", names),
        sata("Samsung SSD 860", 0.5).by_resctl_bench("2.2.6"),
        sata("Whole 500", 0.7).by_resctl_bench("2.2.6"),
    ]);
    let compiled = Compiled::from_build(&scratch, "--any-firmware");
    assert_is_merge_of(&compiled.query("Samsung_SSD_860_EVO_250GB", "RVT04B6Q"), &scratch, "db/0.json");
    assert_is_merge_of(&compiled.query("Whole_500", "RVT04B6Q"), &scratch, "db/2.json");
    for other in ["Samsung_SSD_860_QVO_4TB", "Samsung_SSD_860", "Whole_5000"] {
        assert!(compiled.query(other, "RVT04B6Q").is_empty(), "{other}");
    }

    let entry = |file: &str| scratch.succeed(&format!("-r db/{file} format iocost-tune:hwdb-fwrev")).stdout;
    assert!(entry("1.json").contains("# warning: udev knows") && !entry("0.json").contains("udev knows"));
    let compiled = Compiled::from_text(&scratch, entry("0.json").as_bytes());
    assert!(compiled.query("Samsung_SSD_860_EVO_250GB", "RVT04B6Q").contains_key("IOCOST_MODEL_ISOLATION"));
}

#[test]
#[ignore = "needs systemd-hwdb"]
fn another_firmware_is_served_only_on_request_and_lends_nothing() {
    let scratch = database(&[
        Run::new("Acme", "F1", 1.0),
        Run::new("Acme", "F2", 0.5).unprotected().by_resctl_bench("2.2.6"),
    ]);
    let compiled = Compiled::from_build(&scratch, "");
    assert!(compiled.query("Acme", "F3").is_empty());
    let compiled = Compiled::from_build(&scratch, "--any-firmware");
    assert_is_merge_of(&compiled.query("Acme", "F3"), &scratch, "db/0.json");
    assert_is_merge_of(&compiled.query("Acme", "F2"), &scratch, "db/1.json");
    assert_eq!(compiled.query("Acme", "F2")["IOCOST_SOLUTIONS"], "naive");
}

#[test]
#[ignore = "needs systemd-hwdb"]
fn an_emulated_disk_gets_an_entry_only_on_request() {
    let scratch =
        database(&[Run::new("Acme", "F1", 1.0).with("/record/isobench/origin/provenance", "emulated")]);
    let compiled = Compiled::from_build(&scratch, "");
    assert!(compiled.query("Acme", "F1").is_empty());
    let compiled = Compiled::from_build(&scratch, "--allow-emulated");
    assert_is_merge_of(&compiled.query("Acme", "F1"), &scratch, "db/0.json");
}
