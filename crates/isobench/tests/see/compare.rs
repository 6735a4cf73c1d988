use serde_json::Value;

use crate::common::public::{copy_runs, folder};
use crate::common::{FORMAT_1, Scratch, test_data};
use crate::save_changed;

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
    scratch.fail("-r r.json.gz compare r.json.gz r.json.gz", 2, "not with -r");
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
