//! What a kernel said of a solution holds for others too, and is never forgotten.

use serde_json::{Value, json};

use crate::support::{Run, database};
use crate::{good, holding, scale, tuned};

fn failed() -> Run {
    good().tested("isolation", "disturbed")
}

fn unsafe_ones(tuned: &Value) -> Vec<&str> {
    let solutions = tuned["solutions"].as_object().unwrap().iter();
    solutions.filter(|(_, solution)| !solution["unsafe"].is_null()).map(|(name, _)| name.as_str()).collect()
}

#[test]
fn what_throttles_less_than_a_failure_is_unsafe_too() {
    let scratch = holding(&failed());
    let result = tuned(&scratch, "r.json");
    for (name, solution) in result["solutions"].as_object().unwrap() {
        let is_above = scale(&result, name) >= scale(&result, "isolation");
        assert_eq!(!solution["unsafe"].is_null(), is_above, "{name}");
        assert!(!is_above || solution["verdict"].is_null(), "{name}");
    }
    assert!(result["recommended"].is_null() && unsafe_ones(&result).contains(&"naive"));
    scratch.fail(
        "-r r.json apply bandwidth --dry-run",
        1,
        "which failed verification on isolation; --waive verification gets past this guard alone",
    );
    assert!(
        scratch.succeed("-r r.json summary").stdout.contains("Recommended: none; isolated-bandwidth, at")
    );
}

#[test]
fn starving_rules_out_only_what_throttles_more_and_an_open_test_nothing() {
    let starved = tuned(&holding(&good().tested("isolated-bandwidth", "starved")), "r.json");
    assert!(unsafe_ones(&starved).contains(&"isolation") && !unsafe_ones(&starved).contains(&"naive"));
    let open = tuned(&holding(&good().tested("isolation", "could-not-tell")), "r.json");
    assert!(unsafe_ones(&open).is_empty() && open["solutions"]["isolation"]["verified"].is_null());
}

#[test]
fn weights_that_are_too_even_rule_out_higher_scales_and_too_uneven_ones_do_not() {
    for (ratio, is_too_generous) in [(json!(1.2), true), (json!(2.6), false), (json!(null), false)] {
        let weights = json!({"ratio": {"off": 1.0, "on": ratio}, "passed": false});
        let run = good()
            .unverified()
            .tested("isolation", "protected")
            .with("/result/verifications/0/weights", weights);
        let result = tuned(&holding(&run), "r.json");
        assert!(unsafe_ones(&result).contains(&"isolation"), "{ratio}");
        assert_eq!(unsafe_ones(&result).contains(&"bandwidth"), is_too_generous, "{ratio}");
    }
}

#[test]
fn only_a_later_pass_of_the_same_parameters_overrules_a_failure() {
    for (name, outcome, is_overruled) in [
        ("isolation", "protected", true),
        ("isolation", "could-not-tell", false),
        ("bandwidth", "protected", false),
    ] {
        let result = tuned(&holding(&failed().tested(name, outcome)), "r.json");
        assert_eq!(unsafe_ones(&result).is_empty(), is_overruled, "{name} {outcome}");
    }
}

#[test]
fn a_verification_counts_only_for_the_drive_that_it_ran_on() {
    let on = |run: Run, place: usize, model: &str| {
        let size = run.0["sysinfo"]["sysreqs_report"]["scr_dev_size"].clone();
        let host = json!({"drive": model, "firmware": "F1", "size": size, "filesystem": "xfs", "layers": []});
        tuned(&holding(&run.with(&format!("/result/verifications/{place}/origin/host"), host)), "r.json")
    };
    assert!(!unsafe_ones(&on(failed(), 0, "Acme 1TB")).is_empty());
    let elsewhere = on(failed(), 0, "Brick");
    assert!(unsafe_ones(&elsewhere).is_empty() && elsewhere["verifications"][0]["counts"] == false);
    let passed_elsewhere = on(failed().tested("isolation", "protected"), 1, "Brick");
    assert_eq!(passed_elsewhere["solutions"]["isolation"]["verified"], false);
}

#[test]
fn a_failure_survives_merging_and_solving_again() {
    let (scratch, limit) =
        (holding(&failed()), failed().solution("isolation")["scale_factor"].as_f64().unwrap());
    good().save(&scratch, "copy.json");
    Run::new("Acme 1TB", "F1", 1.001).unverified().save(&scratch, "other.json");
    scratch.succeed("-r m.json merge copy.json r.json other.json");
    scratch.succeed("-r again.json merge m.json copy.json");
    for file in ["m.json", "again.json"] {
        scratch.succeed(&format!("-r {file} solve iocost-tune"));
        let result = tuned(&scratch, file);
        assert!(
            scale(&result, "bandwidth") < 0.86 * limit && unsafe_ones(&result).contains(&"naive"),
            "{result}"
        );
        assert_eq!(result["verifications"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_merge_of_format_1_keeps_the_failure_that_it_only_warned_of() {
    let warning =
        "a.json failed verification on isolation at 30.0% of the merged model; verify the merged solution";
    let scratch = holding(
        &good().with("/result/pool", json!({"runs": ["a"], "firmwares": ["F1"], "warnings": [warning]})),
    );
    scratch.succeed("-r r.json solve iocost-tune");
    assert_eq!(scale(&tuned(&scratch, "r.json"), "isolated-bandwidth"), 0.255);
}

#[test]
fn a_verified_merge_is_not_replaced_unasked() {
    let scratch = database(&[good()]);
    failed().save(&scratch, "r.json");
    for command in ["merge db/0.json", "db lookup db acme"] {
        scratch.succeed("-r m.json merge r.json");
        let before = scratch.bytes("m.json");
        scratch.fail(&format!("-r m.json {command}"), 1, "a verification that would be lost (isolation at");
        assert!(scratch.bytes("m.json") == before);
        assert!(scratch.succeed(&format!("-r m.json --force {command}")).stderr.contains("which failed"));
    }
}

#[test]
fn a_failure_is_filed_even_after_its_run_and_its_parameters_never_go_live() {
    let scratch = holding(&failed());
    good().save(&scratch, "good.json");
    scratch.succeed("db add db good.json r.json");
    scratch.fail("db add db r.json", 1, "duplicate");
    let entry = scratch.json("db build db -o out")["drives"][0].take();
    let limit = failed().solution("isolation")["scale_factor"].as_f64().unwrap();
    let offers = entry["solutions"].as_object().unwrap();
    assert!(
        entry["runs"] == 1 && offers.values().all(|offer| offer["scale_factor"].as_f64().unwrap() < limit)
    );
    let hwdb = String::from_utf8(scratch.bytes("out/90-iocost-tune.hwdb")).unwrap();
    assert!(!hwdb.contains("NAIVE") && hwdb.contains("failed verification"), "{hwdb}");
}
