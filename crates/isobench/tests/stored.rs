//! The commands that work from stored results, on one from the lab.

mod common;

use std::io::Read;

use common::Scratch;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

/// Its place in the lab's result.
const TUNE: usize = 5;

#[test]
fn custom_solutions_are_stored_and_shown_with_the_series_that_they_need() {
    let scratch = Scratch::with_result();
    scratch
        .succeed("--solver classic -r r.json.gz solve iocost-tune::name=mine,vrate=50-90,rpct=95:isolation");
    let shown = scratch.succeed("-r r.json.gz format iocost-tune").stdout;
    assert!(
        shown.contains("[mine]") && shown.contains("qos: rpct=95.00") && shown.contains("[isolation]"),
        "{shown}"
    );
}

#[test]
fn a_series_that_cannot_be_had_is_named() {
    let scratch = Scratch::with_result();
    scratch.succeed("-r merged.json merge r.json.gz");
    let before = scratch.bytes("merged.json");
    scratch.fail("-r merged.json solve iocost-tune::name=mine,vrate=50-90,rpct=95", 1, "rlat-95-mean");
    assert_eq!(scratch.bytes("merged.json"), before);
    scratch.fail("-r merged.json study iocost-tune", 1, "solve iocost-tune");
}

#[test]
fn rewriting_keeps_unknown_keys_at_every_level() {
    let scratch = Scratch::with_result();
    scratch.succeed("-r r.json.gz study iocost-tune");
    let mut jobs = scratch.read_json("r.json.gz");
    let of_any_job = ["", "/spec", "/sysinfo/mem", "/record", "/result"];
    let within_tuning = [
        "base_model",
        "data/MOF",
        "data/MOF/lines",
        "data/MOF/data/0",
        "solutions/naive",
        "solutions/naive/qos",
    ];
    let places: Vec<String> =
        (of_any_job.iter().flat_map(|part| [TUNE - 1, TUNE].map(|job| format!("/{job}{part}"))))
            .chain(within_tuning.map(|part| format!("/{TUNE}/result/{part}")))
            .chain([format!("/{}/result/runs/1/stor", TUNE - 1)])
            .collect();
    for place in &places {
        jobs.pointer_mut(place).unwrap_or_else(|| panic!("no {place}"))["x-note"] = json!([place]);
    }
    for command in ["solve", "study", "run"] {
        scratch.write("r.json", jobs.to_string());
        scratch.succeed(&format!("-r r.json {command} iocost-tune"));
        assert!(scratch.read_json("r.json") == jobs, "{command} changed something");
    }
}

#[test]
fn study_works_a_result_out_from_its_samples() {
    let scratch = Scratch::with_result();
    scratch.succeed("-r r.json.gz study iocost-tune");
    let original = scratch.read_json("r.json.gz");
    let mut spoiled = original.clone();
    spoiled[TUNE - 1]["result"]["runs"][1]["stor"]["mem_offload_factor"] = json!(9.0);
    spoiled[TUNE]["result"]["data"]["MOF"]["data"] = json!([]);
    scratch.write("r.json", spoiled.to_string());
    scratch.succeed("-r r.json study -R reports storage protection iocost-tune");
    assert!(scratch.read_json("r.json") == original);
    scratch.fail("-r r.json study storage:loops=7", 1, "leave the properties out");
    scratch.fail("-r r.json study storage:id=absent", 1, "no finished storage \"absent\"");
}

#[test]
fn a_pack_holds_the_whole_result() {
    let scratch = Scratch::with_result();
    assert_eq!(
        scratch.json("-r r.json.gz pack"),
        json!({"archive": "r.tar.gz", "files": ["r/r.json.gz", "r/summary.txt"]})
    );
    let packed = scratch.bytes("r.tar.gz");
    let mut archive = tar::Archive::new(GzDecoder::new(packed.as_slice()));
    let mut content = Vec::new();
    archive.entries().unwrap().next().unwrap().unwrap().read_to_end(&mut content).unwrap();
    assert!(content == scratch.bytes("r.json.gz"));
}

#[test]
fn a_run_that_fails_at_once_leaves_a_log_to_pack() {
    let scratch = Scratch::with_result();
    scratch.fail("-r new.json --lab --lab-kernel r.json.gz run iocost-params", 1, "kernel");
    assert_eq!(scratch.json("-r new.json pack")["files"], json!(["new/doctor.txt", "new/log.txt"]));
    let mut text = String::new();
    GzDecoder::new(scratch.bytes("new.tar.gz").as_slice()).read_to_string(&mut text).unwrap();
    assert!(text.contains("job 1/1: iocost-params") && text.contains("error: "), "{text}");
}

#[test]
fn merge_overwrites_neither_a_source_nor_a_measurement() {
    let scratch = Scratch::with_result();
    let before = scratch.bytes("r.json.gz");
    std::os::unix::fs::symlink("r.json.gz", scratch.path("link")).unwrap();
    scratch.write("copy.json", &before);
    scratch.fail("-r link merge --force ./r.json.gz", 2, "overwrite its source");
    scratch.fail("-r r.json.gz merge copy.json", 1, "--force");
    scratch.fail("-r m.json merge copy.json absent.json", 1, "absent.json");
    assert!(scratch.bytes("r.json.gz") == before && !scratch.path("m.json").exists());
    for _ in 0..2 {
        let shown = scratch.succeed("-r m.json merge copy.json r.json.gz").stdout;
        assert!(
            shown.contains("a duplicate of the run in copy.json") && shown.contains("Origin: emulated"),
            "{shown}"
        );
    }
}

#[test]
fn every_rendering_says_that_the_lab_is_emulated() {
    let scratch = Scratch::with_result();
    let before = scratch.bytes("r.json.gz");
    for view in [
        "storage",
        "-RR protection",
        "iocost-qos:sub-full",
        "iocost-tune:high-level",
        "iocost-tune:hwdb-fwrev",
    ] {
        let args = format!("-r r.json.gz format {view}");
        assert!(scratch.succeed(&args).stdout.contains("emulated"), "{view}");
        assert_eq!(scratch.json(&args)["jobs"][0]["origin"]["provenance"], "emulated");
    }
    assert!(scratch.bytes("r.json.gz") == before);
}

#[test]
fn every_rendering_of_a_solution_has_its_interval() {
    let scratch = Scratch::with_simulated_tune();
    let isolation =
        &scratch.json("-r r.json.gz summary iocost-tune")["jobs"][0]["solutions"]["isolated-bandwidth"];
    let [low, high] = [0, 1].map(|end| 100.0 * isolation["scale_interval"][end].as_f64().unwrap());
    for view in ["", ":high-level", ":hwdb"] {
        let shown = scratch.succeed(&format!("-r r.json.gz format iocost-tune{view}")).stdout;
        let expected = [&format!("{low:.1}-{high:.1}%"), "verified", "simulated"];
        assert!(expected.iter().all(|text| shown.contains(text)), "{shown}");
    }
    let classic = scratch.json("-r r.json.gz --solver classic solve iocost-tune");
    assert_eq!(classic["jobs"][0]["solutions"]["isolation"]["scale_interval"], Value::Null);
    assert_eq!(classic["jobs"][0]["verifications"][0]["passed"], true);
}

#[test]
fn verify_names_what_stops_it_before_anything_boots() {
    let scratch = Scratch::with_result();
    scratch.fail("-r r.json.gz verify", 1, "add --lab");
    scratch.fail("-r r.json.gz --lab verify isolaton", 1, "did you mean");
    scratch.fail("-r r.json.gz --lab --lab-disk iops=77,bps=1M verify", 1, "its lab disk was");
    scratch.fail("tune --lab --budget 45", 2, "such as 45m");
    scratch.fail("tune --lab --budget 1m", 2, "or more");
    Scratch::with_simulated_tune().fail("-r r.json.gz --lab verify", 1, "not for the lab");
}

#[test]
fn the_json_keys_are_all_documented() {
    fn check(value: &Value, are_names: bool) {
        for (key, value) in value.as_object().into_iter().flatten() {
            let documented = include_str!("../../../docs/json.md").contains(&format!("`{key}`"));
            assert!(documented || are_names || key.parse::<f64>().is_ok(), "{key} is not in docs/json.md");
            let by_name = ["solutions", "unsolved", "series", "overview", "memory.stat", "io.stat", "vmstat"];
            check(value, by_name.contains(&key.as_str()));
        }
        value.as_array().into_iter().flatten().for_each(|item| check(item, false));
    }
    let scratch = Scratch::with_result();
    for args in ["format -R", "format iocost-tune:hwdb", "pack", "doc"] {
        check(&scratch.json(&format!("-r r.json.gz {args}")), false);
    }
    check(&Scratch::with_simulated_tune().json("-r r.json.gz summary"), false);
    check(&scratch.json("tune --lab --dry-run"), false);
    check(&serde_json::from_str(&scratch.run("doctor --json").stdout).unwrap(), false);
    check(&scratch.json("-r m.json merge r.json.gz"), false);
}
