//! No one run leads a merge or a database astray.

use serde_json::json;

use crate::support::{Run, database};
use crate::{good, holding, tuned};

#[test]
fn two_runs_far_apart_in_speed_are_not_pooled_and_the_slower_is_kept() {
    let scratch = holding(&good());
    Run::new("Acme 1TB", "F1", 2.0).save(&scratch, "fast.json");
    for sources in ["r.json fast.json", "fast.json r.json"] {
        let said = scratch.succeed(&format!("-r m.json merge {sources}")).stderr;
        assert!(said.contains("fast.json is left out") && said.contains("2.00 times"), "{said}");
        assert_eq!(tuned(&scratch, "m.json")["base_model"], good().0["result"]["base_model"]);
    }
    assert_eq!(
        scratch.json("-r m.json merge --multiple r.json fast.json")["jobs"].as_array().unwrap().len(),
        3
    );
}

#[test]
fn one_odd_submission_is_refused_and_filed_by_hand_changes_no_entry() {
    let usual = good().by_resctl_bench("2.2.6");
    let entry = |runs: &[Run]| database(runs).json("db build db -o out")["drives"].take();
    let later = |speed| {
        Run::new("Acme 1TB", "F1", speed).with("/period", json!([4_000_000_000_u64, 4_000_000_000_u64]))
    };
    let cases = [
        (later(1000.0), "implausible"),
        (later(0.00001), "implausible"),
        (later(2.0), "too far in speed"),
        (later(0.3), "too far in speed"),
        (later(1.1).by_resctl_bench("99.0.1"), "resctl-bench 99.0"),
        (later(1.1).by_resctl_bench("2.2.6").with_system("agent_version", "7.7"), "resctl-bench 7.7"),
        (later(1.1).with("/record/isobench/origin/method_version", 99), "method 99"),
        (later(1.1).with("/result/isol_thr", 0.0), "promises nothing"),
        (later(1.1).with("/result/isol_pct", "50"), "promises nothing"),
    ];
    let alone = entry(std::slice::from_ref(&usual));
    for (odd, reason) in cases {
        let scratch = database(std::slice::from_ref(&usual));
        odd.save(&scratch, "odd.json");
        scratch.fail("db add db odd.json", 1, reason);
        assert_eq!(entry(&[usual.clone(), odd]), alone, "{reason}");
    }
    let other_sweep = later(1.1).by_resctl_bench("2.2.6").with("/record/qos_props", json!([{"made": "up"}]));
    assert_eq!(entry(&[usual, other_sweep]), alone);
}

#[test]
fn two_runs_that_agree_outvote_a_wrong_first_one() {
    let scratch = database(&[Run::new("Acme 1TB", "F1", 3.0)]);
    for speed in [1.0, 1.02] {
        Run::new("Acme 1TB", "F1", speed).save(&scratch, "a.json");
        let warnings = scratch.succeed("db add db a.json --force").stderr;
        assert!(speed > 1.0 || warnings.contains("overrode the speed guard"), "{warnings}");
    }
    assert_eq!(scratch.json("db build db -o out")["drives"][0]["runs"], 2);
}
