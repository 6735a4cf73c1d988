//! A solution claims no more certainty than it has, and says what it is worth.

use isobench_jobs::Approach;
use isobench_sim::Drive;
use serde_json::{Value, json};

use crate::common::Scratch;
use crate::{good, holding, scale, tuned};

#[test]
fn a_clamp_is_not_certainty_and_naive_has_none() {
    let scratch = Scratch::new();
    for (approach, limit, shift) in
        [(Approach::Sweep, "scale-min", 3.0), (Approach::Search, "scale-max", -15.0)]
    {
        scratch.simulate("r.json", &Drive::made_up(50.0), approach, 1);
        let free = tuned(&scratch, "r.json");
        assert!(
            free["solutions"]["naive"]["verdict"].is_null()
                && free["solutions"]["naive"]["scale_interval"].is_null()
        );
        let found = scale(&free, "isolation");
        scratch.succeed(&format!("-r r.json solve iocost-tune:{limit}={}%", (100.0 * found + shift).round()));
        let clamped = tuned(&scratch, "r.json")["solutions"]["isolation"].take();
        let [low, high] = [0, 1].map(|end| clamped["scale_interval"][end].as_f64().unwrap());
        assert!(clamped["verdict"] == "clamped" && low < found && found < high, "{limit}: {clamped}");
    }
    let stored = good().with("/result/solutions/naive/verdict", "solid");
    assert!(tuned(&holding(&stored), "r.json")["solutions"]["naive"]["verdict"].is_null());
}

#[test]
fn a_limit_without_its_percent_sign_gets_a_notice_of_both_readings() {
    let scratch = holding(&good());
    let said = scratch.succeed("-r r.json solve iocost-tune:scale-max=80").stderr;
    assert!(said.contains("8000%") && said.contains("scale-max=80%"), "{said}");
    assert_eq!(scratch.succeed("-r r.json solve iocost-tune:scale-max=1.25").stderr, "");
}

#[test]
fn a_sweep_with_no_probe_up_to_full_speed_says_so() {
    let mut run = good();
    for series in run.0["result"]["data"].as_object_mut().unwrap().values_mut() {
        for list in ["data", "outliers"] {
            let move_up = |point: &mut Value| point["x"] = json!(104.0 + point["x"].as_f64().unwrap() / 4.0);
            series[list].as_array_mut().unwrap().iter_mut().for_each(move_up);
        }
    }
    let shown = holding(&run).succeed("-r r.json solve iocost-tune").stdout;
    assert!(
        shown.contains("Recommended: none; no probe at or under 100%") && !shown.contains("widen"),
        "{shown}"
    );
}

#[test]
fn an_answer_stands_beside_iocost_off_and_its_worst_cost_even_after_a_merge() {
    let scratch = Scratch::new();
    for approach in [Approach::Search, Approach::Sweep] {
        scratch.simulate("r.json", &Drive::made_up(50.0), approach, 1);
        let mut jobs = scratch.read_json("r.json");
        // As an earlier release stored it, and as on a disk with separate caps.
        jobs[2]["result"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| key != "iocost_off" && key != "model_checks");
        jobs[0]["record"]["isobench"]["baseline"]["checks"] =
            json!([{"load": "random 16 KiB reads", "ratio": 2.5}]);
        scratch.write("r.json", jobs.to_string());
        scratch.succeed("-r m.json merge --force r.json");
        for file in ["r.json", "m.json"] {
            let result = tuned(&scratch, file);
            let worth = &result["worth"];
            let scale = result["solutions"]["isolated-bandwidth"]["read_scale"].as_f64().unwrap();
            assert!(
                worth["off"]["footprint"].as_u64() < worth["on"]["footprint"].as_u64()
                    && worth["off"]["isol"].as_f64().unwrap() < 0.9,
                "{worth}"
            );
            assert!(worth["on"]["footprint"].as_u64().unwrap() > 12 << 30, "{worth}");
            assert!((worth["cost"].as_f64().unwrap() - (1.0 - scale / 2.5)).abs() < 1e-6, "{worth}");
            assert_eq!(worth["cost_load"], "random 16 KiB reads");
            assert!(
                scratch
                    .succeed(&format!("-r {file} summary"))
                    .stdout
                    .contains("\nRecommended: isolated-bandwidth, at")
            );
        }
    }
}
