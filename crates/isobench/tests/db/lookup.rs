//! `db lookup`.

use isobench_analysis::trust::Waivers;
use isobench_db::{Directory, Policy, Query};
use isobench_deploy::{Choice, Database, Machine, Notes, Parameters, Wish};
use isobench_model::baseline::ModelCheck;
use isobench_model::sysinfo::{Drive, UdevNames};
use isobench_model::tune::Certainty;
use isobench_model::units::Bytes;
use serde_json::json;

use crate::common::{Scratch, test_data};
use crate::support::{Run, database, items};

#[test]
fn a_database_and_its_build_give_the_same_answer() {
    let scratch = database(&[Run::new("Acme 1TB", " F1", 1.0), Run::new("Acme 1TB", "F2", 0.5)]);
    scratch.succeed("db build db -o out");
    let answer = scratch.json("db lookup db acme_1tb --firmware F1 -r a.json");
    assert_eq!(answer["answers"], scratch.json("db lookup out acme_1tb --firmware F1 -r b.json")["answers"]);
    assert!(scratch.bytes("a.json") == scratch.bytes("b.json"));
    let saved = &scratch.read_json("a.json")[1]["result"]["solutions"]["isolation"]["model"];
    assert_eq!(*saved, answer["answers"][0]["entry"]["solutions"]["isolation"]["model"]);
    assert_eq!(*saved, scratch.read_json("db/0.json")[0]["result"]["solutions"]["isolation"]["model"]);

    assert_eq!(items(&scratch.json("db lookup out Acme_1TB -r a.json")["answers"]).len(), 2);
    scratch.succeed("-r a.json summary");
    scratch.fail("db lookup out Acme_1TB -r db/0.json", 1, "not an earlier merge");
}

#[test]
fn a_near_miss_is_no_answer() {
    let scratch = database(&[Run::new("Acme 1TB", "F1", 1.0)]);
    for (asked, advice) in [
        ("Acme_1TB_Pro", "which has \"Acme 1TB\""),
        ("Acme_10TB", "not in the"),
        ("Acme_1TB --firmware F3", "--any-firmware"),
    ] {
        let outcome = scratch.run(&format!("db lookup db {asked} -r a.json"));
        assert!(outcome.code == Some(1) && outcome.stdout.contains(advice), "{outcome:?}");
    }
    scratch.fail("db lookup db -r a.json", 1, "no entry for any disk here");
    assert!(!scratch.path("a.json").exists());
    let answer = scratch.json("db lookup db Acme_1TB --firmware F3 --any-firmware");
    assert_eq!(answer["answers"][0]["notes"], json!(["this entry is for another firmware"]));
    scratch.fail("db lookup db Acme -D sda", 2, "not both");
}

#[test]
fn a_sata_disk_takes_its_own_entry_or_an_old_one_of_its_size() {
    let sata = |speed| {
        let run = Run::new("Samsung SSD 860", "4B6Q", speed).with_system("scr_dev", "sda");
        run.with_system("scr_dev_size", Bytes::gib(232).0)
    };
    let names = json!({"model": "Samsung_SSD_860_EVO_250GB", "firmware": "RVT04B6Q"});
    let scratch =
        database(&[sata(1.0).by_resctl_bench("2.2.6"), sata(1.1).with_system("scr_dev_udev", names)]);
    let directory = Directory::open(&scratch.path("db"), isobench_analysis::tune::solve).unwrap();
    let method_for = |model: &str, gib| {
        let disk = Drive {
            device: "sdb".into(),
            sysfs_model: model[..16].trim().into(),
            sysfs_firmware: "4B6Q".into(),
            size: Bytes::gib(gib),
            udev: Some(UdevNames::of_ata(model, "RVT04B6Q")),
            fingerprint: None,
        };
        directory.find(&Query::Disk(&disk), true)[0].entry.map(|entry| entry.method.as_str())
    };
    assert_eq!(method_for("Samsung SSD 860 EVO 250GB", 232), Some("isobench method 3"));
    assert_eq!(method_for("Samsung SSD 860 EVO M.2 250GB", 232), Some("resctl-bench 2.2"));
    assert_eq!(method_for("Samsung SSD 860 EVO 1TB", 931), None);
}

#[test]
fn a_disk_gets_parameters_unattended_only_from_an_entry_that_surely_fits() {
    let sized = |run: Run| run.with_system("scr_dev_size", Bytes::gib(931).0);
    let scratch = database(&[
        sized(Run::new("Acme", "F1", 1.0)),
        sized(Run::new("Brick", "F1", 1.1).unprotected()),
        sized(
            Run::new("Samsung SSD 860", "4B6Q", 1.2).with_system("scr_dev", "sda").by_resctl_bench("2.2.6"),
        ),
    ]);
    let index = scratch.json("db build db -o out");
    let params = |device: &str, model: &str, gib, force| {
        let policy = Policy { choices: vec!["isolation".parse().unwrap()], ..Policy::default() };
        let choice = chosen(&scratch, "out/index.json", (device, model, Bytes::gib(gib)), policy, force);
        choice.map(|choice| choice.control.setting().unwrap().params().unwrap().model)
    };
    let offered = &index["drives"][0]["solutions"]["isolation"];
    assert_eq!(json!(params("nvme0n1", "Acme", 931, false).unwrap()), offered["model"]);
    assert!(params("nvme0n1", "Acme", 100, false).unwrap_err().contains("--force"));
    assert!(params("nvme0n1", "Acme", 100, true).is_ok());
    assert!(params("nvme0n1", "Brick", 931, false).unwrap_err().contains("no safe solution"));
    // It may be another drive of the same short name and size.
    assert!(params("sda", "Samsung SSD 860", 931, false).is_err());

    scratch.fail("apply isolatoin --database out --dry-run", 1, "no drive in out has a safe solution");
    scratch.fail("apply --database db/0.json --dry-run", 1, "not an index");
    scratch.fail("apply --database out -r db/0.json --dry-run", 2, "not both");
}

#[test]
fn a_drive_is_found_by_its_words_and_shown_beside_iocost_off() {
    let (samsung, wd) = ("Samsung SSD 970 PRO 512GB", "WDC CL SN730 SDBQNTY-512G-2020");
    let scratch = database(&[Run::new(samsung, "F1", 1.0), Run::new(wd, "F2", 0.9)]);
    for (typed, model) in [("Samsung 970 PRO", samsung), ("WD SN730", wd)] {
        let output = scratch.command("db lookup db").arg(typed).output().unwrap();
        let shown = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && shown.matches("entry: ").count() == 1, "{shown}");
        for part in [model, "iocost off", "Footprint protected", "Request rate kept", "Throughput given up"] {
            assert!(shown.contains(part) && !shown.contains("not measured"), "{part}: {shown}");
        }
    }
}

#[test]
fn a_fleet_may_ask_for_a_least_verdict_and_a_solution_for_each_model() {
    let scratch = database(&[Run::new("Acme 1", "F1", 1.0), Run::new("Brick 2", "F1", 1.0)]);
    let mut index = scratch.json("db build db -o out");
    index["drives"][1]["solutions"]["isolated-bandwidth"]["verdict"] = json!("needs-more-data");
    index["drives"][0]["solutions"]["isolation"]["verdict"] = json!("rough");
    scratch.write("index.json", index.to_string());

    let policy =
        Policy { least_verdict: Some(Certainty::Rough), choices: vec!["acme=isolation".parse().unwrap()] };
    let [acme, brick] = [0, 1].map(|index_of_drive| {
        let drive: Drive = serde_json::from_value(index["drives"][index_of_drive]["drive"].clone()).unwrap();
        let disk = ("nvme0n1", drive.model(), drive.size);
        chosen(&scratch, "index.json", disk, policy.clone(), false).map(|choice| choice.source.solution)
    });
    assert_eq!(acme.unwrap(), "isolation");
    assert!(brick.unwrap_err().contains("needs more data"));
    scratch.fail(
        "apply --database out --solution Acne=isolation --dry-run",
        1,
        "no drive in the database has a model",
    );
    scratch.fail("-r db/0.json apply --least-verdict solid --dry-run", 2, "are for --database");
}

#[test]
fn an_index_of_format_1_still_serves() {
    let scratch = Scratch::new();
    scratch.copy_in(&test_data("index-format-1.json"), "index.json");
    let (stored, answer) =
        (scratch.read_json("index.json"), scratch.json("db lookup index.json QEMU_lab_disk"));
    let [stored, read] = [&stored["drives"][0], &answer["answers"][0]["entry"]];
    for (key, value) in stored.as_object().unwrap().iter().filter(|(key, _)| *key != "solutions") {
        assert_eq!(read[key], *value, "{key}");
    }
    assert_eq!(read["solutions"]["isolation"]["model"], stored["solutions"]["isolation"]["model"]);
}

/// What `apply` would give the one disk of a made-up machine, which has this name, model and size.
fn chosen(
    scratch: &Scratch,
    index: &str,
    (name, model, size): (&str, &str, Bytes),
    policy: Policy,
    force: bool,
) -> Result<Choice, String> {
    let (root, sectors) = (tempfile::tempdir().unwrap(), (size.0 / 512).to_string());
    let files = [("dev", "8:0"), ("size", &sectors), ("device/model", model), ("device/firmware_rev", "F1")];
    for (file, text) in files.into_iter().chain([
        ("queue/logical_block_size", "512"),
        ("queue/rotational", "0"),
        ("mq/0", ""),
    ]) {
        crate::common::machine::Machine(root.path().into())
            .write(&format!("sys/block/{name}/{file}"), text)
            .unwrap();
    }
    let database = Database {
        path: scratch.path(index),
        policy,
        any_firmware: true,
        solve: isobench_analysis::tune::solve,
    };
    let wish = Wish { waivers: Waivers::new(force, false), ..Wish::default() };
    let machine = Machine::read(root.path(), None).unwrap();
    let mut selection =
        Parameters::Database(database).choose(&machine, &[], &[], &wish, &mut Notes::default()).unwrap();
    selection.chosen.pop().map(|(_, choice)| choice).ok_or_else(|| selection.skipped.remove(0).reason)
}

#[test]
fn a_disk_that_fell_behind_its_model_beside_reads_bounds_the_backgrounds_writes() {
    let limit = |ratio: f64| {
        let (scratch, run) = (Scratch::new(), Run::new("Acme", "F1", 1.0));
        let peak = run.0["result"]["base_model"]["wbps"].as_f64().unwrap();
        let checks = json!([{"load": ModelCheck::MIXED_LOAD, "ratio": ratio}]);
        run.with("/result/model_checks", checks).save(&scratch, "r.json");
        scratch.succeed("-r r.json protect -o out -D /dev/disk/by-id/x --service db --background backup");
        let text = scratch.bytes("out/etc/systemd/system/backup.service.d/90-isobench.conf");
        let text = String::from_utf8(text).unwrap();
        let limit = text.lines().find_map(|line| line.strip_prefix("IOWriteBandwidthMax=/dev/disk/by-id/x "));
        limit.map(|bytes| (1000.0 * bytes.parse::<f64>().unwrap() / peak).round())
    };
    // At 0.4, writes did 0.2 of their peak in 0.8 of the time.
    // Each IO's own cost takes a little off half of that speed.
    let limits = [0.4, 1.0, 2.5].map(limit);
    assert!(matches!(limits, [Some(110.0..125.0), None, None]), "{limits:?}");
}
