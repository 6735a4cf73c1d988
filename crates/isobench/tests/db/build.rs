//! `db build`: what is merged, and what is written.

use std::fs;

use serde_json::Value;

use crate::support::{Run, database, files_in, items, text};

fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| text(&item[key])).collect()
}

#[test]
fn the_best_method_on_hardware_speaks_for_a_drive() {
    let run = |speed| Run::new("Acme", "F1", speed);
    let scratch = database(&[
        run(1.0),
        run(1.1).by_resctl_bench("2.2.6"),
        run(1.2).by_resctl_bench("2.1.2"),
        run(1.3).with("/record/isobench/origin/provenance", "emulated"),
        run(1.21).by_resctl_bench("2.1.2"),
    ]);
    let winners = [("isobench method 3", 1), ("resctl-bench 2.2", 1), ("resctl-bench 2.1", 2)];
    for (number, (method, runs)) in winners.into_iter().enumerate() {
        let index = scratch.json("db build db -o out");
        assert_eq!(column(&index["drives"], "method"), [method]);
        assert_eq!(column(&index["drives"], "provenance"), ["hardware"]);
        assert_eq!(index["drives"][0]["runs"], runs);
        assert_eq!(index["sources"][0]["fate"], "kept");
        fs::remove_file(scratch.path(&format!("db/{number}.json"))).unwrap();
    }
}

#[test]
fn a_bad_file_is_reported_and_skipped_and_a_checkouts_others_are_passed_over() {
    let scratch = database(&[]);
    let good = Run::new("Acme", "F1", 1.0);
    for name in ["database/2.2/Misnamed/result-1.json.gz", "database/.old/a.json", "tools/b.json"] {
        good.save(&scratch, &format!("checkout/{name}"));
    }
    for name in ["result-1.json.metadata", "result-2.json..metadata", "notes.md", "result-3.json.gz"] {
        scratch.write(&format!("checkout/database/2.2/Misnamed/{name}"), r#"{"issue": 1}"#);
    }
    Run::new("Acme", "F1", 2.0)
        .with("/record/isobench/origin/profile/name", "quick")
        .save(&scratch, "checkout/database/quick.json");
    let outcome = scratch.succeed("db build checkout -o out");
    assert!(
        outcome.stderr.contains("skipped 2.2/Misnamed/result-3.json.gz: it is not a result file"),
        "{outcome:?}"
    );
    let index = scratch.read_json("out/index.json");
    assert_eq!(column(&index["sources"], "fate"), ["kept", "rejected", "rejected"]);
    assert_eq!(column(&index["drives"], "model"), ["Acme"]);

    scratch.fail("db build absent -o none", 1, "cannot read the database absent");
    fs::remove_file(scratch.path("checkout/database/2.2/Misnamed/result-1.json.gz")).unwrap();
    scratch.fail("db build checkout -o none", 1, "no usable result");
    assert!(!scratch.path("none").exists());
}

#[test]
fn the_same_input_gives_the_same_bytes_wherever_it_lies() {
    let runs = [Run::new("Acme", "F1", 1.0), Run::new("Acme", "F1", 1.1), Run::new("Other", "F2", 0.5)];
    let [one, other] = [(); 2].map(|()| database(&runs));
    one.write("db/bad.json", "[");
    other.write("db/bad.json", "[");
    one.succeed("db build db -o out");
    fs::rename(other.path("db"), other.path("moved")).unwrap();
    // An earlier build leaves no trace, even from within the database.
    Run::new("Gone", "F3", 2.0).save(&other, "moved/gone.json");
    other.succeed("db build moved -o moved/site");
    fs::remove_file(other.path("moved/gone.json")).unwrap();
    other.succeed("db build ./moved/ -o moved/site");
    assert!(files_in(&one.path("out")) == files_in(&other.path("moved/site")));
}

#[test]
fn only_an_earlier_build_is_replaced() {
    let scratch = database(&[Run::new("Acme", "F1", 1.0)]);
    fs::create_dir(scratch.path("www")).unwrap();
    scratch.write("www/index.html", "mine");
    scratch.fail("db build db -o www", 1, "--force");
    assert_eq!(scratch.bytes("www/index.html"), b"mine");
    scratch.succeed("db build db -o www --force");
    scratch.fail("db build db -o db", 1, "the database itself");
}

#[test]
fn a_drive_that_nothing_protects_is_flagged() {
    let scratch = database(&[Run::new("Acme", "F1", 1.0), Run::new("Acme", "F2", 1.1).unprotected()]);
    let shown = scratch.succeed("db build db -o out").stdout;
    assert!(
        shown.contains("Acme  F1  isolated-bandwidth at")
            && shown.contains("Acme  F2  NO PROTECTING SOLUTION"),
        "{shown}"
    );
    let index = scratch.read_json("out/index.json");
    let [good, bad] = items(&index["drives"]) else { panic!("{index}") };
    assert!(good["protects"] == true && good["recommended"] == "isolated-bandwidth");
    assert!(
        bad["protects"] == false && bad["recommended"].is_null() && bad["solutions"]["isolation"].is_null()
    );
}

#[test]
fn a_scale_that_failed_on_a_kernel_is_not_published() {
    let passed = Run::new("Acme", "F1", 1.0);
    let tried = passed.0["result"]["verifications"][0]["scale_factor"].as_f64().unwrap();
    let failed = passed
        .clone()
        .with("/result/verifications/0/isolation/passed", false)
        .with("/result/verifications/0/isolation/outcome", "disturbed");
    let published = |runs: &[Run]| {
        let drive = database(runs).json("db build db -o out")["drives"][0].take();
        (
            drive["solutions"]["isolated-bandwidth"]["scale_factor"].as_f64().unwrap(),
            drive["warnings"].to_string(),
        )
    };
    assert_eq!(published(&[passed]).0, tried);
    let (scale, warnings) = published(&[failed, Run::new("Acme", "F1", 1.01)]);
    assert!(
        scale < 0.86 * tried && warnings.contains("failed verification on isolation"),
        "{scale} {warnings}"
    );
}

#[test]
fn a_build_that_was_cut_off_is_no_run_and_no_obstacle() {
    let scratch = database(&[Run::new("Acme", "F1", 1.0), Run::new("Acme", "F1", 1.1)]);
    let whole = scratch.json("db build db -o db/site");
    fs::remove_file(scratch.path("db/site/index.json")).unwrap();
    assert_eq!(scratch.json("db build db -o out"), whole);
    assert_eq!(scratch.json("db build db -o db/site"), whole);
    for name in ["index.json", "index.html", "90-iocost-tune.hwdb", ".built-by-isobench"] {
        fs::remove_file(scratch.path(&format!("db/site/{name}"))).unwrap();
    }
    assert_eq!(scratch.json("db build db -o db/site"), whole);
}

#[test]
fn a_sweep_of_two_probes_that_passed_is_too_few_points_and_no_verdict_on_the_drive() {
    let mut run = Run::new("Acme", "F1", 1.0).unverified();
    for series in run.0["result"]["data"].as_object_mut().unwrap().values_mut() {
        series["data"].as_array_mut().unwrap().truncate(2);
        series["outliers"] = serde_json::json!([]);
    }
    let scratch = database(&[run]);
    let shown = scratch.succeed("db build db -o out").stdout
        + &String::from_utf8(scratch.bytes("out/index.html")).unwrap();
    assert!(shown.matches("too few points").count() >= 2, "{shown}");
    assert!(!shown.to_lowercase().contains("no protecting solution"), "{shown}");
}

#[test]
fn a_build_keeps_only_what_is_sure_enough_and_only_the_chosen_solution() {
    let scratch = database(&[Run::new("Acme 1", "F1", 1.0), Run::new("Brick 2", "F1", 1.0)]);
    let index = scratch.json("db build db -o out --solution acme=isolation --allow-doubtful");
    assert_eq!(column(&index["drives"], "recommended"), ["isolation", "isolated-bandwidth"]);
    let hwdb = String::from_utf8(scratch.bytes("out/90-iocost-tune.hwdb")).unwrap();
    assert!(hwdb.contains("IOCOST_SOLUTIONS=isolation\n") && hwdb.matches("IOCOST_MODEL_NAIVE").count() == 1);
    let saved = scratch.json(&format!("-r out/drives/{}.json.gz summary", text(&index["drives"][0]["id"])));
    assert_eq!(saved["jobs"][1]["recommended"], "isolation");

    let verdicts = |index: &Value| -> Vec<String> {
        let offers = index["drives"][1]["solutions"].as_object().unwrap().values();
        offers.map(|offer| offer["verdict"].to_string()).collect()
    };
    let (all, solid) =
        (verdicts(&index), verdicts(&scratch.json("db build db -o out --least-verdict Solid")));
    assert!(
        solid.len() < all.len() && solid.iter().all(|verdict| verdict == "\"solid\""),
        "{all:?} {solid:?}"
    );
    assert_eq!(solid.len(), all.iter().filter(|verdict| *verdict == "\"solid\"").count());
    scratch.fail("db build db -o out --solution isolatoin", 1, "safe solution \"isolatoin\"");
}
