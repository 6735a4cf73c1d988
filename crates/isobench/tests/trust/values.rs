//! Values that no solver wrote, and solutions that miss their threshold.

use serde_json::json;

use crate::support::Run;
use crate::{good, holding, tuned};

const SOLUTION: &str = "/result/solutions/isolation";

fn without(mut run: Run, part: &str, key: &str) -> Run {
    run.0.pointer_mut(&format!("{SOLUTION}/{part}")).unwrap().as_object_mut().unwrap().remove(key);
    run
}

#[test]
fn a_solution_that_is_not_valid_is_named_by_its_key_until_it_is_solved_again() {
    let rbps = good().solution("isolation")["model"]["rbps"].as_u64().unwrap();
    let with = |key: &str, value: u64| good().with(&format!("{SOLUTION}/{key}"), value);
    let cases = [
        (without(good(), "model", "wbps"), "`wbps`"),
        (without(good(), "qos", "rpct"), "`rpct`"),
        (with("model/wrandiops", 0), "wrandiops=0"),
        (with("qos/min", 120), "min=120, which is over max=100"),
        (with("qos/wpct", 101), "wpct=101"),
        (with("model/rbps", 2 * rbps), "rbps that is not the base model's times its scale"),
    ];
    for (run, culprit) in cases {
        let scratch = holding(&run);
        for command in [
            "format iocost-tune:hwdb --force",
            "summary",
            "report",
            "apply --dry-run --force",
            "verify --lab",
        ] {
            scratch.fail(&format!("-r r.json {command}"), 1, culprit);
        }
        scratch.succeed("-r r.json solve iocost-tune");
        assert_eq!(
            tuned(&scratch, "r.json")["solutions"]["isolation"]["model"],
            good().solution("isolation")["model"]
        );
    }
}

#[test]
fn an_hwdb_entry_offers_an_unsafe_solution_only_when_forced() {
    let scratch = holding(&good().with(&format!("{SOLUTION}/isol"), 0.5));
    let plain = scratch.succeed("-r r.json format iocost-tune:hwdb");
    assert!(plain.stderr.contains("UNSAFE: isolation misses its threshold"), "{plain:?}");
    assert!(!plain.stdout.contains("_ISOLATION=") && plain.stdout.contains("SOLUTIONS=isolated-bandwidth "));
    assert!(!scratch.json("-r r.json format iocost-tune:hwdb").to_string().contains("_ISOLATION="));
    let forced = scratch.succeed("-r r.json format iocost-tune:hwdb --force");
    assert!(
        forced.stdout.contains("_ISOLATION=")
            && forced.stderr.contains("--force overrode the threshold guard")
    );
    assert_eq!(holding(&good()).succeed("-r r.json format iocost-tune:hwdb").stderr, "");
}

#[test]
fn stored_warnings_and_missed_requirements_are_shown_wherever_parameters_leave() {
    let run = good().with("/sysinfo/sysreqs_missed", json!({"Swap": ["no swap"]}));
    let scratch =
        holding(&run.with("/record/isobench/warnings", json!([{"kind": "drift", "text": "it drifted"}])));
    for command in ["apply --dry-run", "format iocost-tune:hwdb"] {
        let shown = scratch.run(&format!("-r r.json {command}")).stderr;
        assert!(shown.contains("missed requirements (Swap)") && shown.contains("it drifted"), "{shown}");
    }
    assert!(tuned(&scratch, "r.json")["warnings"].to_string().contains("no swap"));
}

#[test]
fn a_weak_threshold_lets_no_weak_solution_through() {
    let run = good().with("/result/isol_thr", 0.0).with("/result/solutions/isolated-bandwidth/isol", 0.05);
    let result = tuned(&holding(&run), "r.json");
    assert!(result["recommended"].is_null() && result["solutions"]["isolation"]["unsafe"].is_null());
}
