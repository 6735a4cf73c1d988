//! `db add`.

use std::fs;
use std::path::Path;
use std::process::Command;

use isobench_store as store;
use serde_json::{Value, json};

use crate::common::Scratch;
use crate::support::{Run, files_in, items, public_database, text};

fn filed_as(answer: &Value) -> &str {
    text(&answer["added"][0]["path"])
}

#[test]
fn a_run_is_filed_once_under_its_version_model_and_digest() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("checkout/database")).unwrap();
    let run = Run::new("Acme M.2 1TB", "F1", 1.0).by_resctl_bench("2.2.6 x86_64");
    run.save(&scratch, "a.json");
    let answer = scratch.json("db add checkout a.json");
    let path = filed_as(&answer);
    let digest =
        String::from_utf8(Command::new("md5sum").arg(scratch.path(path)).output().unwrap().stdout).unwrap();
    assert_eq!(path, format!("checkout/database/2.2/Acme_M.2_1TB/result-{}.json.gz", &digest[..32]));
    assert_eq!(
        filed_as(&scratch.json(&format!("db add other {path}"))),
        path.replace("checkout/database", "other")
    );

    run.with("/spec/id", "again").save(&scratch, "b.json");
    Run::new("Acme M.2 1TB", "F1", 1.1).save(&scratch, "c.json");
    scratch.fail("db add checkout b.json c.json c.json", 1, "2 refused, 1 filed");
    scratch.fail(
        "db add checkout/database b.json",
        1,
        &format!("duplicate: the database has this run in {}", &path[18..]),
    );
    assert_eq!(files_in(&scratch.path("checkout")).len(), 2);
}

#[test]
fn what_would_mislead_is_refused_with_the_reason() {
    let (scratch, run) = (Scratch::with_result(), || Run::new("Acme", "F1", 1.0));
    let cases = [
        (run().with("/record/isobench/origin/provenance", "simulated"), "was simulated"),
        (Run::new("QEMU NVMe Ctrl", "7.2", 1.0).by_resctl_bench("2.2.6"), "was emulated"),
        (run().with("/record/isobench/origin/profile/name", "quick"), "--quick"),
        (run().with("/result", Value::Null), "unfinished"),
        (run().with("/sysinfo/sysreqs_missed", json!({"Swap": []})), "missed requirements (Swap)"),
        (run().with("/record/isobench/format_version", 99), "upgrade"),
        (run().with("/result/data", json!({})), "no points"),
        (Run::new(" ", "F1", 1.0), "no model name"),
        (Run::new(&"x".repeat(5000), "F1", 1.0), "over 128 characters"),
    ];
    for (run, reason) in cases {
        run.save(&scratch, "a.json");
        scratch.fail("db add db a.json", 1, reason);
    }
    scratch.write("a.json", json!([run().0, Run::new("Other", "F1", 1.1).0]).to_string());
    scratch.fail("db add db a.json", 1, "several drives");
    scratch.write("a.json", "[{");
    scratch.fail("db add db a.json", 1, "a.json is cut short");
    scratch.fail("db add db r.json.gz", 1, "was emulated");
    assert!(files_in(&scratch.path("db")).is_empty());

    let answer = scratch.json("db add db r.json.gz --allow-emulated");
    assert_eq!(scratch.jobs(filed_as(&answer)).len(), scratch.jobs("r.json.gz").len());
    scratch.succeed(&format!("-r {} study iocost-qos", filed_as(&answer)));
}

#[test]
fn nothing_that_names_a_machine_is_stored() {
    let scratch = Scratch::new();
    let warnings = json!([
        {"kind": "retried", "text": "no room in /home/secret/work today"},
        {"kind": "kernel-changed", "text": "it began on 6.1.0-secret"},
    ]);
    let places = ["/host", "/spec/id", "/spec/by", "/sysinfo/hostname", "/record/serial", "/result/note"];
    let run = (places.into_iter().fold(Run::new("Acme", "F1", 1.0), |run, place| run.with(place, "secret")))
        .with_system("scr_dev_serial", "secret")
        .with_system("kernel_version", "6.1.0-27-secret")
        .with("/sysinfo/bench_version", "0.1.0 secret isobench")
        .with("/result/verifications/0/kernel", "6.1.0-secret")
        .with("/record/isobench/origin/machine", "secret")
        .with("/record/isobench/warnings", warnings);
    run.save(&scratch, "secret.json");
    scratch.succeed("-r secret-merge.json merge secret.json");
    for (number, name) in ["secret.json", "secret-merge.json"].into_iter().enumerate() {
        let answer = scratch.json(&format!("db add db{number} {name}"));
        let stored = store::read_text(&scratch.path(filed_as(&answer))).unwrap();
        assert_eq!(stored.lines().find(|line| line.contains("secret")), None);
        for kept in ["\"6.1.0-27\"", "no room in [path] today", "\"0.1.0 isobench\""] {
            assert!(stored.contains(kept), "{kept}");
        }
    }
}

#[test]
fn neither_a_model_name_nor_a_link_leads_out_of_the_database() {
    let scratch = Scratch::new();
    let outside = scratch.path("outside").to_string_lossy().into_owned();
    for (number, model) in ["../../outside", "..", ".", &outside, "a\0\n/b"].into_iter().enumerate() {
        Run::new(model, "../x", 1.0 + number as f64).save(&scratch, "a.json");
        let path = scratch.path(filed_as(&scratch.json("db add db a.json"))).canonicalize().unwrap();
        assert_eq!(path.ancestors().nth(3).unwrap(), scratch.path("db").canonicalize().unwrap());
    }
    scratch.succeed("db build db -o out");
    assert!(files_in(&scratch.path("out")).keys().all(|path| path.iter().count() <= 2));
    assert!(!Path::new(&outside).exists());

    fs::create_dir(&outside).unwrap();
    std::os::unix::fs::symlink(&outside, scratch.path("db/0.1/Acme")).unwrap();
    Run::new("Acme", "F1", 0.5).save(&scratch, "a.json");
    scratch.fail("db add db a.json", 1, "is a link");
    assert!(files_in(Path::new(&outside)).is_empty());
}

/// Whether `stored` has every key and number of `submitted`.
fn keeps(stored: &Value, submitted: &Value) -> bool {
    match submitted {
        Value::Object(fields) => {
            fields.iter().all(|(key, field)| stored.get(key).is_some_and(|kept| keeps(kept, field)))
        }
        Value::Array(list) => list.iter().enumerate().all(|(place, item)| keeps(&stored[place], item)),
        Value::String(_) => stored.is_string(),
        _ => stored == submitted,
    }
}

#[test]
#[ignore = "needs the public results"]
fn a_public_run_is_stored_with_all_its_figures() {
    let scratch = public_database();
    let folder = "db/2.2/INTEL_SSDPEKKA256G7";
    let name =
        files_in(&scratch.path(folder)).into_keys().find(|name| name.extension().unwrap() == "gz").unwrap();
    let submitted = format!("{folder}/{}", name.display());
    let answer = scratch.json(&format!("db add new {submitted}"));
    assert!(filed_as(&answer).starts_with("new/2.2/INTEL_SSDPEKKA256G7/"));
    let stored = scratch.read_json(filed_as(&answer));
    assert!(items(&stored).len() == 3 && keeps(&stored, &scratch.read_json(&submitted)));
    scratch.fail(
        "db add new db/2.1/INTEL_SSDPEKKA256G7/merged-results.json.gz",
        1,
        "refer to different models",
    );
}

#[test]
fn a_merge_of_runs_that_disagree_is_filed_only_once_it_is_verified() {
    let (scratch, run) = (Scratch::new(), Run::new("Acme", "F1", 1.0));
    let wbps = run.0["result"]["base_model"]["wbps"].as_u64().unwrap();
    run.clone().with("/result/base_model/wbps", wbps / 2).save(&scratch, "a.json");
    run.save(&scratch, "b.json");
    scratch.succeed("-r merged.json merge a.json b.json");
    scratch.fail("db add db merged.json", 1, "verify --back-off");

    let (mut merged, mut passed) =
        (scratch.read_json("merged.json"), run.0["result"]["verifications"][0].clone());
    let solution = merged[1]["result"]["solutions"]["isolated-bandwidth"].clone();
    for (is_this_solution, code) in [(false, 1), (true, 0)] {
        if is_this_solution {
            passed["params"] = json!({"model": solution["model"], "qos": solution["qos"]});
        }
        merged[1]["result"]["verifications"] = json!([passed]);
        scratch.write("merged.json", merged.to_string());
        assert_eq!(scratch.run("db add db merged.json").code, Some(code));
    }
}
