//! Parameters that are known to be bad reach no disk, by any way.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

#[path = "../common/mod.rs"]
mod common;
mod identity;
mod mutations;
mod solving;
mod submissions;
#[path = "../db/support.rs"]
mod support;
mod values;
mod verifications;

use common::Scratch;
use serde_json::Value;
use support::Run;

/// Of a drive on hardware, solved and not yet verified.
fn good() -> Run {
    Run::new("Acme 1TB", "F1", 1.0).unverified()
}

/// With it as `r.json`.
fn holding(run: &Run) -> Scratch {
    let scratch = Scratch::new();
    run.save(&scratch, "r.json");
    scratch
}

/// The figures of a file's tuning result.
fn tuned(scratch: &Scratch, file: &str) -> Value {
    scratch.json(&format!("-r {file} summary iocost-tune"))["jobs"][0].take()
}

fn scale(tuned: &Value, name: &str) -> f64 {
    tuned["solutions"][name]["scale"].as_f64().unwrap_or_else(|| panic!("no {name} in {tuned}"))
}
