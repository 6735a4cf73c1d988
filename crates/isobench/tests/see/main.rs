//! `report` and `compare`.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

#[path = "../common/mod.rs"]
mod common;
mod compare;
mod files;
mod page;
#[path = "../db/support.rs"]
mod support;

use serde_json::Value;

const HOSTILE_MODEL: &str = r#"<UNKNOWN> & "x" </script><img src=x onerror=alert(1)>) Tj"#;

/// Changes each value that has this key, at any depth.
fn change_all(value: &mut Value, wanted: &str, change: &impl Fn(&mut Value)) {
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        if key == wanted { change(field) } else { change_all(field, wanted, change) }
    }
    value.as_array_mut().into_iter().flatten().for_each(|item| change_all(item, wanted, change));
}

/// Saves `r.json.gz` as `name`, with these keys changed.
fn save_changed(scratch: &common::Scratch, name: &str, keys: &[&str], change: impl Fn(&mut Value)) {
    let mut jobs = scratch.read_json("r.json.gz");
    keys.iter().for_each(|key| change_all(&mut jobs, key, &change));
    scratch.write(name, jobs.to_string());
}

fn save_hostile(scratch: &common::Scratch, name: &str) {
    let keys = ["scr_dev_model", "scr_dev_fwrev", "kernel_version"];
    save_changed(scratch, name, &keys, |text| *text = HOSTILE_MODEL.into());
}
