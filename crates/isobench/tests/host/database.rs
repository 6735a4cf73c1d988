//! A drive database that knows a guest's disks, and `apply` from it.

use std::fs;
use std::path::Path;
use std::process::Command;

use isobench_model::tune::FASTEST;
use isobench_store as store;
use serde_json::Value;

use crate::guest::Guest;

/// On this machine, in `folder`.
pub fn isobench(folder: &Path, args: &[&str]) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_isobench"));
    let output = command.arg("--json").args(args).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn stored_run() -> Value {
    let text = store::read_text(&crate::data("result-format-1.json.gz")).unwrap();
    let jobs: Vec<Value> = serde_json::from_str(&text).unwrap();
    jobs.into_iter().find(|job| job["spec"]["kind"] == "iocost-tune").unwrap()
}

/// Builds `folder/site` of the stored lab run, as if that were from `system`. Returns its entry.
pub fn build_with(system: Value, folder: &Path) -> Value {
    let mut run = stored_run();
    run["sysinfo"]["sysreqs_report"] = system;
    fs::create_dir(folder.join("db")).unwrap();
    fs::write(folder.join("db/run.json"), format!("[{run}]")).unwrap();
    isobench(folder, &["db", "build", "db", "-o", "site", "--allow-emulated"])["drives"][0].take()
}

/// As [`build_with`], for the guest's NVMe disks.
pub fn build_for(guest: &mut Guest, folder: &Path) -> Value {
    let mut system = stored_run()["sysinfo"]["sysreqs_report"].take();
    system["scr_dev"] = "nvme0n1".into();
    system["scr_dev_model"] = "QEMU NVMe Ctrl".into();
    system["scr_dev_fwrev"] = guest.sh("cat /sys/block/nvme0n1/device/firmware_rev").into();
    system["scr_dev_size"] = (6_u64 << 30).into();
    build_with(system, folder)
}

/// Builds one, and gives the guest its index as `/root/index.json`, and its run in `/root/db`.
pub fn give_index(guest: &mut Guest) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let entry = build_for(guest, folder.path());
    for (ours, theirs) in [("site/index.json", "index.json"), ("db/run.json", "db/run.json")] {
        let text = fs::read_to_string(folder.path().join(ours)).unwrap().replace('\n', "");
        guest.sh(&format!("mkdir -p db; cat >{theirs} <<'TEXT'\n{text}\nTEXT"));
    }
    entry
}

/// On how many disks the kernel has this solution of the entry in force.
pub fn disks_with(guest: &mut Guest, entry: &Value, solution: &str) -> usize {
    let model = entry["solutions"][solution]["model"].as_object().unwrap();
    let shown = guest.sh("cat /sys/fs/cgroup/io.cost.{model,qos}");
    let has_model = |line: &&str| {
        model.iter().all(|(name, value)| line.split(' ').any(|word| word == format!("{name}={value}")))
    };
    let is_on = |line: &&str| shown.contains(&format!("{} enable=1", line.split(' ').next().unwrap()));
    shown.lines().filter(has_model).filter(is_on).count()
}

/// It leaves the guest, which has one NVMe disk, as it found it.
pub fn check_apply_from_an_index(guest: &mut Guest) {
    let entry = give_index(guest);
    assert_eq!(entry["recommended"], FASTEST);
    let apply =
        |guest: &mut Guest, flags| crate::json(guest, &format!("apply --database index.json {flags}"));
    assert!(apply(guest, "")["skipped"].to_string().contains("--allow-emulated"));
    // The guest's root disk has no cap, and so is far faster than the lab's.
    assert!(apply(guest, "--allow-emulated")["skipped"].to_string().contains("--waive speed"));
    for (flags, changed, disks) in [
        ("--allow-emulated --dry-run", true, 0),
        ("--allow-emulated --waive speed", true, 1),
        ("--allow-emulated", false, 1),
        ("--allow-emulated --persist --dry-run", true, 1),
    ] {
        assert_eq!(apply(guest, flags)["changed"], changed, "{flags}");
        assert_eq!(disks_with(guest, &entry, FASTEST), disks, "{flags}");
    }
    let shown = guest.sh("isobench db lookup db -r mine.json; isobench -r mine.json apply --allow-emulated");
    assert!(shown.contains("is already in force"), "{shown}");
    guest.sh("isobench restore");
}
