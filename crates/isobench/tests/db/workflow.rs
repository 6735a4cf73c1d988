//! The script that a database's GitHub workflow runs on a pull request.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::common::Scratch;
use crate::support::{Run, files_in, text};

/// Whether it passed, and all that it printed.
fn check(scratch: &Scratch) -> (bool, String) {
    let script =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../contrib/database/.github/scripts/check-submission");
    let programs = Path::new(env!("CARGO_BIN_EXE_isobench")).parent().unwrap();
    let output = (Command::new(script).args(["base", "proposed", "reports"]).current_dir(scratch.path("")))
        .env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()))
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// With one run in both checkouts.
fn checkouts() -> Scratch {
    let scratch = Scratch::new();
    Run::new("Acme", "F1", 1.0).save(&scratch, "old.json");
    scratch.succeed("db add base/database old.json");
    scratch.succeed("db add proposed/database old.json");
    scratch
}

#[test]
fn a_filed_run_passes_and_gets_its_reports() {
    let scratch = checkouts();
    Run::new("$(touch x) `id`", "F1", 1.1).save(&scratch, "new.json");
    scratch.succeed("db add proposed new.json");
    let before = files_in(&scratch.path("base"));
    let (passed, shown) = check(&scratch);
    assert!(passed && shown.contains("    $(touch x) `id`  F1  isolated-bandwidth at"), "{shown}");
    assert!(scratch.path("reports/index.html").exists() && files_in(&scratch.path("base")) == before);

    fs::remove_dir_all(scratch.path("base/database")).unwrap();
    assert!(check(&scratch).0, "the first submission to an empty repository");
}

#[test]
fn a_run_that_db_add_did_not_file_or_would_refuse_fails() {
    let scratch = checkouts();
    let fails_with = |words: &str| {
        let (passed, shown) = check(&scratch);
        assert!(!passed && shown.contains(words), "{shown}");
    };
    let raw = "proposed/database/0.1/Acme/-a b\n.json";
    Run::new("Acme", "F1", 1.1).with("/host", "mine").save(&scratch, raw);
    fails_with("not as `isobench db add` files it");
    Run::new("Acme", "F1", 1.0).save(&scratch, raw);
    fails_with("duplicate");
    fs::remove_file(scratch.path(raw)).unwrap();

    Run::new("Acme", "F1", 1.1)
        .with("/record/isobench/origin/provenance", "emulated")
        .save(&scratch, "new.json");
    let answer = scratch.json("db add proposed new.json --allow-emulated");
    fails_with("was emulated");
    let filed = scratch.path(text(&answer["added"][0]["path"]));
    fs::remove_file(&filed).unwrap();
    std::os::unix::fs::symlink(scratch.path("new.json"), filed).unwrap();
    fails_with("not a regular file");
}
