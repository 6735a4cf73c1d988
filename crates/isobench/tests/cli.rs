//! The command line, wherever it needs no guest.

mod common;

use std::fs;

use common::{Scratch, test_data};
use serde_json::Value;

/// All six kinds of job, from a short run in the lab.
const FORMAT_1: &str = "result-format-1.json.gz";

fn with_result() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy_in(&test_data(FORMAT_1), "r.json.gz");
    scratch
}

#[test]
fn measuring_the_host_is_refused_with_a_pointer_to_the_lab() {
    let scratch = Scratch::new();
    for args in ["tune", "tune --quick", "demo", "-r r.json run iocost-params", "rig"] {
        let outcome = scratch.run(args);
        assert_eq!(outcome.code, Some(1), "{args}");
        assert!(outcome.stderr.contains("--lab") && outcome.stdout.is_empty(), "{outcome:?}");
    }
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn bad_usage_exits_with_2_and_names_the_culprit() {
    let scratch = Scratch::new();
    let cases = [
        ("--lab run storage", "-r FILE"),
        ("--lab -r r.json run storge", "did you mean \"storage\""),
        ("--lab -r r.json run storage:lops=1", "did you mean \"loops\""),
        ("tune --lab --lab-disk iops=0", "iops"),
        ("tune --lab-disk iops=300", "add --lab"),
        ("-r r.json solve storage", "nothing to solve"),
    ];
    for (args, culprit) in cases {
        let outcome = scratch.run(args);
        assert!(outcome.code == Some(2) && outcome.stderr.contains(culprit), "{args}: {outcome:?}");
    }
}

#[test]
fn a_bad_result_file_is_named_and_left_alone() {
    let scratch = Scratch::new();
    let whole = fs::read(test_data(FORMAT_1)).unwrap();
    for content in [b"".as_slice(), b"{\"a\": 1}", b"[{}]", &whole[..whole.len() / 2], &[b'['; 100_000]] {
        fs::write(scratch.path("bad.json"), content).unwrap();
        for command in ["summary", "solve iocost-tune", "--lab run storage"] {
            let outcome = scratch.run(&format!("-r bad.json {command}"));
            assert!(outcome.code == Some(1) && outcome.stderr.contains("bad.json"), "{outcome:?}");
            assert_eq!(fs::read(scratch.path("bad.json")).unwrap(), content);
        }
    }
}

#[test]
fn an_unwritable_result_is_found_before_anything_boots() {
    let outcome = Scratch::new().run("--lab -r absent/r.json tune");
    assert!(
        outcome.code == Some(1)
            && outcome.stderr.contains("absent/r.json")
            && !outcome.stderr.contains("booting"),
        "{outcome:?}"
    );
}

#[test]
fn a_file_from_another_disk_is_not_reused() {
    let outcome = with_result().run("--lab --lab-disk iops=1200 -r r.json.gz run iocost-params");
    assert!(outcome.code == Some(1) && outcome.stderr.contains("iops=1200"), "{outcome:?}");
}

#[test]
fn format_1_opens_whole_and_analyses_to_the_same_figures() {
    let scratch = with_result();
    let summary = scratch.succeed("-r r.json.gz summary").stdout;
    assert_eq!(summary.matches("emulated, profile lab").count(), 6, "{summary}");
    let figures =
        || serde_json::from_str::<Value>(&scratch.succeed("-r r.json.gz summary --json").stdout).unwrap();
    let before = figures();
    let specs: Vec<String> = scratch.jobs("r.json.gz").iter().map(|job| job.spec.to_string()).collect();
    scratch.succeed(&format!("-r r.json.gz run {}", specs.join(" ")));
    assert_eq!(figures(), before);
}

#[test]
fn committed_format_1_is_read() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("work")).unwrap();
    scratch.copy_in(&test_data("bench-format-1.json"), "work/bench.json");
    let stored: Value = serde_json::from_slice(&fs::read(scratch.path("work/bench.json")).unwrap()).unwrap();
    fs::write(scratch.path("p.json"), stored["entries"][0]["origin"]["profile"].to_string()).unwrap();
    // The kernel is absent, so this stops short of booting.
    let outcome = scratch
        .run("-d work --lab --quick --profile-changes p.json --lab-kernel ./absent -r r.json run protection");
    assert!(outcome.stderr.contains("using the parameters committed to work/bench.json"), "{outcome:?}");
    assert!(outcome.stderr.contains("job 1/1"), "{outcome:?}");
}

#[test]
fn custom_solutions_are_stored_and_shown() {
    let scratch = with_result();
    scratch.succeed("--solver classic -r r.json.gz solve iocost-tune::name=mine,vrate=50-90");
    assert!(scratch.succeed("-r r.json.gz summary iocost-tune").stdout.contains("[mine]"));
}
