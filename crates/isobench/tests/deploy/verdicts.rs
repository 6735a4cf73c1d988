//! Machines that look protected, or that hide what holds a service back.

use std::fs;

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::common::machine::{BACKUP, DB, Machine};
use crate::with_machine;

const STAT: &str = "sys/block/nvme0n1/stat";

fn stall(machine: &Machine, cgroup: &str, seconds: u64) {
    let line = |kind| format!("{kind} avg10=0.00 avg60=0.00 avg300=0.00 total={seconds}000000");
    machine.set(&format!("{cgroup}/io.pressure"), &["some", "full"].map(line).join("\n")).unwrap();
}

fn without_iocost() -> (Scratch, Machine) {
    let (scratch, machine) = with_machine();
    machine.set("io.cost.qos", "").unwrap();
    (scratch, machine)
}

/// Checks the one mistake, and that the text, `--check` and the metrics agree on `db`'s verdict.
fn assert_verdict(scratch: &Scratch, verdict: &str, kind: &str, words: &str) -> Value {
    let report = scratch.json("status --root m");
    let kinds: Vec<_> = report["mistakes"].as_array().unwrap().iter().map(|each| &each["kind"]).collect();
    let service = &report["services"][0];
    assert!(
        kinds == [kind]
            && service["verdict"] == verdict
            && service["reason"].as_str().unwrap().contains(words),
        "{report:#}"
    );
    let checked = scratch.run("status --root m --check");
    assert!(
        checked.code == Some(1)
            && checked.stdout.contains(&format!("db.service: {}\n", verdict.replace('-', " "))),
        "{checked:?}"
    );
    let series = format!("isobench_service_verdict{{cgroup=\"/{DB}\",verdict=\"{verdict}\"}} 1\n");
    assert!(scratch.succeed("metrics --root m").stdout.contains(&series));
    report
}

fn row<'a>(report: &'a Value, path: &str) -> &'a Value {
    report["disks"][0]["cgroups"].as_array().unwrap().iter().find(|row| row["path"] == path).unwrap()
}

#[test]
fn a_weight_that_nothing_enforces_earns_no_star() {
    let (scratch, _machine) = without_iocost();
    let report = assert_verdict(&scratch, "not-protected", "unenforced", "nothing enforces");
    assert_eq!(row(&report, DB)["protected"], false);
}

#[test]
fn under_bfq_its_own_weights_count() {
    let (scratch, machine) = without_iocost();
    machine.write("sys/block/nvme0n1/queue/scheduler", "none [bfq]").unwrap();
    assert_verdict(&scratch, "not-protected", "unenforced", "nothing enforces");
    for (unit, weight) in [(DB, 900), (BACKUP, 20)] {
        machine.set(&format!("{unit}/io.bfq.weight"), &format!("default {weight}")).unwrap();
    }
    let report = scratch.json("status --root m --check");
    assert_eq!([DB, BACKUP].map(|unit| row(&report, unit)["weight"].clone()), [900, 20]);
    assert_eq!(report["services"][0]["verdict"], "protected");
}

#[test]
fn a_low_weight_counts_only_within_its_slice() {
    let (scratch, machine) = with_machine();
    for (path, ios) in [(DB, 0), ("machine.slice", 500), ("machine.slice/vm.scope", 500)] {
        machine.cgroup(path, 100, 0, ios).unwrap();
    }
    let found = &scratch.json("status --root m")["mistakes"][0];
    assert!(
        found["kind"] == "weight-within-slice"
            && found["text"].as_str().unwrap().ends_with("only within system.slice"),
        "{found}"
    );
}

#[test]
fn a_full_disk_with_budget_to_spare_has_too_high_a_model() {
    let (scratch, machine) = with_machine();
    machine.write(STAT, "9000 0 72000 800000 0 0 0 0 0 99000 800000").unwrap();
    scratch.succeed("status --root m --check");
    machine.set("io.stat", "259:0 rbytes=1 rios=1 cost.vrate=100.00 cost.usage=2000000").unwrap();
    assert_verdict(&scratch, "not-protected", "model-too-high", "2% of iocost's budget");
}

#[test]
fn the_roots_own_io_has_a_row_and_no_weight_reaches_it() {
    let (scratch, machine) = with_machine();
    machine
        .set("io.stat", "259:0 rbytes=4000000000 rios=509000 cost.vrate=100.00 cost.usage=90000000")
        .unwrap();
    let report = assert_verdict(&scratch, "not-protected", "root-io", "ZFS");
    assert_eq!(row(&report, "")["iops"], 5000.0);
    // A disk that splits large IOs counts many more than the cgroups do.
    machine
        .set("io.stat", "259:0 rbytes=36864000 rios=509000 cost.vrate=100.00 cost.usage=90000000")
        .unwrap();
    scratch.succeed("status --root m --check");
}

#[test]
fn a_mirrors_other_leg_is_named() {
    let (scratch, machine) = with_machine();
    for (name, text) in [
        ("dev", "259:1"),
        ("size", "9000"),
        ("device/model", "Other"),
        ("queue/logical_block_size", "512"),
        ("queue/rotational", "0"),
    ] {
        machine.write(&format!("sys/block/nvme1n1/{name}"), text).unwrap();
    }
    machine.set(&format!("{DB}/io.stat"), "259:0 wbytes=9 wios=6000\n259:1 wbytes=9 wios=20").unwrap();
    scratch.succeed("status --root m --check");
    machine.set(&format!("{DB}/io.stat"), "259:0 wbytes=9 wios=6000\n259:1 wbytes=9 wios=6000").unwrap();
    assert_verdict(&scratch, "not-protected", "uncovered-disk", "uses nvme1n1");
    scratch.succeed("status --root m --check -D nvme0n1");
}

#[test]
fn a_service_that_waits_stalls_or_is_at_its_cap_is_not_called_protected() {
    let (scratch, machine) = with_machine();
    machine.cgroup(DB, 500, 0, 74_000).unwrap();
    assert_verdict(&scratch, "not-protected", "starved", "74% of the time");

    machine.cgroup(DB, 500, 0, 6000).unwrap();
    stall(&machine, DB, 70);
    scratch.succeed("status --root m --check");
    machine.cgroup(DB, 500, 0, 300).unwrap();
    stall(&machine, DB, 70);
    assert_verdict(&scratch, "at-risk", "stalled", "70% of the time");

    machine.set("system.slice/io.max", "259:0 rbps=max wbps=max riops=90 wiops=max").unwrap();
    let report = assert_verdict(&scratch, "at-risk", "at-cap", "system.slice has riops=90");
    assert_eq!(report["services"][0]["fix"], "sudo systemctl set-property system.slice IOReadIOPSMax=");
}

#[test]
fn with_nothing_set_up_caps_and_stalls_still_show() {
    let (scratch, machine) = without_iocost();
    machine.cgroup(DB, 100, 0, 6000).unwrap();
    stall(&machine, DB, 70);
    machine.set(&format!("{DB}/io.max"), "259:0 rbps=max wbps=max riops=60 wiops=max").unwrap();
    let text = scratch.succeed("status --root m --check").stdout;
    assert!(
        ["held at its riops", " 70% ", "Nothing is set up"].iter().all(|part| text.contains(part))
            && !text.contains("No mistake"),
        "{text}"
    );
}

#[test]
fn a_slice_waits_as_long_as_its_worst_leaf() {
    let (scratch, machine) = with_machine();
    machine.cgroup("pod.slice", 500, 0, 30_000).unwrap();
    (0..30).for_each(|place| machine.cgroup(&format!("pod.slice/{place}.scope"), 100, 0, 1000).unwrap());
    assert_eq!(row(&scratch.json("status --root m --check"), "pod.slice")["wait"], json!(0.01));
    let series = "isobench_cgroup_wait_seconds_total{device=\"nvme0n1\",cgroup=\"/pod.slice\"} 1\n";
    assert!(scratch.succeed("metrics --root m").stdout.contains(series));
}

#[test]
fn what_cannot_be_read_is_never_taken_for_sound() {
    let (scratch, machine) = with_machine();
    machine.set("io.stat", "7:1 7:0 259:0 rbytes=1 rios=1 cost.vrate=100.00").unwrap();
    assert_eq!(scratch.json("status --root m")["disks"][0]["vrate"], 100.0);

    machine.set(&format!("{DB}/io.stat"), "259:0 rbytes=9 rios=9").unwrap();
    machine.set(&format!("{DB}/io.pressure"), "").unwrap();
    assert_eq!(scratch.json("status --root m")["services"][0]["verdict"], "cannot-tell");

    fs::remove_dir_all(scratch.path("m/sys/block/nvme0n1")).unwrap();
    scratch.fail("status --root m", 1, "no disk can be read");
}
