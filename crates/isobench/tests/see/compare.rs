use serde_json::{Value, json};

use crate::common::public::{copy_runs, folder};
use crate::common::{FORMAT_1, Scratch, test_data};
use crate::{change_all, save_changed};

/// The second result's finding.
fn finding<'a>(comparison: &'a Value, key: &str) -> &'a Value {
    let metric = comparison["metrics"].as_array().unwrap().iter().find(|metric| metric["key"] == key);
    &metric.unwrap_or_else(|| panic!("no {key} in {comparison}"))["values"][1]["finding"]
}

fn save_with_reads(scratch: &Scratch, name: &str, share: f64) {
    save_changed(scratch, name, &["rrandiops"], |iops| {
        *iops = ((iops.as_f64().unwrap() * share) as u64).into()
    });
}

#[test]
fn only_a_loss_beyond_the_noise_is_a_regression() {
    let scratch = Scratch::with_simulated_tune();
    save_with_reads(&scratch, "alike.json", 0.97);
    save_with_reads(&scratch, "slow.json", 0.6);
    let alike = scratch.json("compare r.json.gz alike.json --fail-on-regression");
    assert_eq!(finding(&alike, "model.rrandiops"), "within-noise");

    let slow = scratch.json("compare r.json.gz slow.json");
    assert_eq!(
        (finding(&slow, "model.rrandiops"), finding(&slow, "model.rbps")),
        (&"worse".into(), &"within-noise".into())
    );
    assert!(slow["regression"] == true && slow["comparable"] == true);
    assert!(scratch.succeed("compare r.json.gz slow.json").stdout.contains("-40% WORSE"));
    scratch.fail("compare r.json.gz alike.json slow.json --fail-on-regression", 1, "slow.json regressed in");
    let mended = scratch.json("compare slow.json r.json.gz --fail-on-regression");
    assert_eq!(finding(&mended, "model.rrandiops"), "better");

    let manual = scratch.succeed("doc compare").stdout;
    let metric = &slow["metrics"][0];
    for object in [&slow, &slow["results"][0], metric, &metric["values"][0]] {
        for key in object.as_object().unwrap().keys() {
            assert!(manual.contains(&format!("`{key}`")), "{key} is not in the manual");
        }
    }
}

#[test]
fn a_check_fails_where_a_regression_could_hide() {
    let scratch = Scratch::with_simulated_tune();
    scratch.copy_in(&test_data(FORMAT_1), "lab.json");
    let unlike = scratch.json("compare r.json.gz lab.json");
    assert!(unlike["comparable"] == false && unlike["regression"] == false);
    assert!(finding(&unlike, "model.rbps").is_null());
    assert!(scratch.succeed("compare r.json.gz lab.json").stdout.contains("emulated, not simulated"));
    scratch.fail("compare r.json.gz lab.json --fail-on-regression", 1, "not comparable");

    isobench_resctl::file::save(&scratch.path("begun.json"), &scratch.jobs("r.json.gz")[..1]).unwrap();
    scratch.fail("compare r.json.gz begun.json --fail-on-regression", 1, "begun.json lacks figures");
}

#[test]
fn bad_usage_is_refused() {
    let scratch = Scratch::with_result();
    scratch.fail("compare r.json.gz", 2, "required");
    scratch.fail("-r r.json.gz compare r.json.gz r.json.gz", 2, "no use for --result");
    scratch.fail(&format!("compare{}", " r.json.gz".repeat(27)), 2, "at most 26");
    scratch.fail("compare r.json.gz absent.json", 1, "absent.json");
}

#[test]
#[ignore = "needs the public results"]
fn public_repeats_agree_and_public_drives_differ() {
    let data = folder("ISOBENCH_DATA");
    let scratch = Scratch::new();
    let compare =
        |drives: &[&str]| scratch.json(&format!("compare {}", copy_runs(&scratch, &data, drives).join(" ")));
    for drive in ["2.2/SHGP31-1000GM-2", "2.2/Samsung_SSD_970_PRO_512GB"] {
        let repeats = compare(&[drive]);
        assert!(repeats["comparable"] == true && repeats["regression"] == false, "{repeats}");
    }
    let drives = compare(&["2.2/Samsung_SSD_980_PRO_1TB", "2.2/Patriot_M.2_P300_1024GB"]);
    assert_eq!(finding(&drives, "model.rrandiops"), "worse");
    assert_eq!(compare(&["2.2/INTEL_SSDPEKKA256G7", "2.1/INTEL_SSDPEKKA256G7"])["comparable"], false);
}

/// `r.json.gz` with a `protection` job whose isolation has these percentiles: the 1st, 5th and 10th.
fn save_with_isolation(scratch: &Scratch, name: &str, lows: [f64; 3], mean: f64, stdev: f64) {
    let [p01, p05, p10] = lows;
    save_changed(scratch, name, &["combined_mem_hog"], |hog| {
        if !hog.is_null() {
            hog["isol"] = json!({"01": p01, "05": p05, "10": p10, "mean": mean, "stdev": stdev});
        }
    });
}

#[test]
fn a_fall_in_the_worst_seconds_fails_the_gate_however_noisy_the_candidate_is() {
    let scratch = Scratch::with_result();
    save_with_isolation(&scratch, "a.json", [0.93, 0.96, 0.97], 0.99, 0.017);
    save_with_isolation(&scratch, "b.json", [0.43, 0.70, 0.79], 0.94, 0.136);
    let fall = scratch.json("compare a.json b.json");
    assert_eq!(["protection.isol-05", "protection.protected"].map(|key| finding(&fall, key)), ["worse"; 2]);
    assert!(finding(&fall, "protection.isol") == "inconclusive" && fall["outcome"] == "regression", "{fall}");
    scratch.fail("compare a.json b.json --fail-on-regression", 1, "b.json regressed in: protection isol-05");

    scratch.fail("compare a.json b.json --fail-on-regression --figures protection.isol", 1, "inconclusive");
    let unsure = scratch.json("compare a.json b.json --figures protection.isol");
    assert!(unsure["outcome"] == "inconclusive" && unsure["regression"] == false);
    scratch.succeed("compare a.json b.json --fail-on-regression --figures model");
    scratch.succeed(
        "compare a.json b.json --fail-on-regression --figures isol,isol-05 --tolerance 6%,isol-05=30%",
    );
    scratch.fail("compare a.json b.json --fail-on-regression --tolerance 90%", 1, "protection protected");
    scratch.fail("compare a.json b.json --figures modle", 2, "no figure \"modle\"");
    scratch.fail("compare a.json b.json --tolerance 10", 2, "such as 10%");
}

#[test]
fn it_shows_stored_warnings_and_says_when_it_compares_hosts() {
    let scratch = Scratch::with_result();
    let mut jobs = scratch.read_json("r.json.gz");
    jobs[0]["record"]["isobench"]["warnings"] = json!([{"kind": "drift", "text": "the model drifted"}]);
    change_all(&mut jobs, "nr_cpus", &|cpus| *cpus = json!(64));
    scratch.write("big.json", jobs.to_string());
    let shown = scratch.succeed("compare r.json.gz big.json").stdout;
    assert!(
        shown.contains("the model drifted") && shown.contains("compares hosts (CPU count) and not drives"),
        "{shown}"
    );
}

#[test]
fn drives_have_names_and_the_best_one_is_not_called_worse() {
    let scratch = Scratch::with_simulated_tune();
    for (name, reads, writes) in [("Fast", 2.0, 0.5), ("Slow", 0.5, 1.0)] {
        let mut jobs = scratch.read_json("r.json.gz");
        for (key, factor) in
            [("rbps", reads), ("rseqiops", reads), ("rrandiops", reads), ("wseqiops", writes)]
        {
            change_all(&mut jobs, key, &|value| *value = json!((value.as_f64().unwrap() * factor) as u64));
        }
        change_all(&mut jobs, "scr_dev_model", &|model| *model = json!(name));
        scratch.write(&format!("{name}.json"), jobs.to_string());
    }
    scratch.succeed("compare r.json.gz Slow.json Fast.json -o c.html");
    let page = String::from_utf8(scratch.bytes("c.html")).unwrap();
    for part in [
        ">Fast does best",
        ">Fast is better than simulated made-up drive in",
        ">Slow is worse than simulated made-up drive in",
    ] {
        assert!(page.contains(part), "{part}");
    }
}
