//! isobench on a host, which is a Debian guest. Each test names the target that runs it.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

mod containers;
mod control_comparison;
mod controller;
mod database;
mod day_two;
mod deployed;
mod fleet;
mod governor;
#[allow(dead_code, reason = "the benchmark uses the rest")]
mod guest;
mod image;
mod kubernetes;
mod lasting;
mod live_trial;
mod long;
mod names;
mod real_service;
#[allow(dead_code, reason = "the benchmark uses the rest")]
mod services;
mod tour;
mod unlike;
mod why;

use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use guest::{Disks, Guest};
use rand::{RngExt, SeedableRng};
use serde_json::Value;

/// Goes through every kind of step in about a minute.
const HASTY: &str = "--quick --profile-changes hasty.json";
const ON_BLANK: &str = "-d /mnt/work";

static TURN: RwLock<()> = RwLock::new(());

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

fn whole_machine() -> RwLockWriteGuard<'static, ()> {
    TURN.write().unwrap_or_else(PoisonError::into_inner)
}

fn boot_on<Turn>(cpus: u32, disks: Disks, turn: Turn) -> (Guest, Turn) {
    (Guest::boot(disks, cpus, &["hasty.json", "result-format-1.json.gz"].map(data)), turn)
}

/// With two CPUs and the machine to itself, for tests that measure.
fn boot(disks: Disks) -> (Guest, RwLockWriteGuard<'static, ()>) {
    boot_on(2, disks, whole_machine())
}

/// With one CPU, which QEMU's race with the kernel's code patching cannot crash.
fn boot_small(disks: Disks) -> (Guest, RwLockReadGuard<'static, ()>) {
    boot_on(1, disks, TURN.read().unwrap_or_else(PoisonError::into_inner))
}

/// ext4 would otherwise go on writing its inode tables during the run.
fn mkfs(filesystem: &str) -> String {
    format!(
        "mkfs.{filesystem} -q {}",
        if filesystem == "ext4" { "-N 1000 -E lazy_itable_init=0" } else { "" }
    )
}

/// Mounts the blank disk on `/mnt`, and gives it and the kernel settings that a run has to change.
fn prepare(guest: &mut Guest, filesystem: &str) {
    guest.sh(&format!(
        "disk=$(realpath /dev/disk/by-id/nvme-QEMU*_blank); queue=/sys/block/${{disk#/dev/}}/queue
        {} $disk; mount $disk /mnt; udevadm settle
        modprobe bfq; echo bfq >$queue/scheduler; echo 7 >$queue/iosched/slice_idle; echo 100 >$queue/nr_requests
        echo 5000 >$queue/wbt_lat_usec; echo 10 >/proc/sys/vm/swappiness",
        mkfs(filesystem)
    ));
}

fn json(guest: &mut Guest, args: &str) -> Value {
    serde_json::from_str(&guest.sh(&format!("isobench --json {args} 2>/run/errors || cat /run/errors")))
        .unwrap()
}

/// Kills the command alone, and checks that nothing of isobench's outlives it.
fn kill_outright(guest: &mut Guest) {
    guest.sh("kill -KILL $(</run/pid); for _ in {1..120}; do pgrep -r DRS -x isobench || exit 0; sleep 0.5; done; false");
}

#[test]
#[ignore = "needs a guest; make test-systemd"]
fn a_run_asks_first_and_leaves_nothing_however_it_ends() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndBlank);
    prepare(guest, "xfs");
    let before = guest.snapshot();
    let examined = guest.sh(&format!("setpriv --reuid=65534 isobench doctor {ON_BLANK}"));
    assert!(examined.contains("fixable  swap ") && examined.contains("xfs has one log"), "{examined}");
    guest.fail("isobench doctor -d /run/x", 1, "no block device");
    guest.fail(&format!("isobench tune {ON_BLANK}"), 2, "--yes");
    guest.fail(
        &format!("echo n | script -qec 'isobench demo {ON_BLANK}' /dev/null"),
        1,
        "nothing was changed",
    );
    assert!(guest.sh(&format!("isobench tune --dry-run {ON_BLANK}")).contains("add a swap file"));
    guest.assert_unchanged(&before, "asking");

    let job = format!("{HASTY} {ON_BLANK} -r r.json run iocost-params:commit=false");
    guest.sh(&format!("isobench {job}"));
    guest.assert_unchanged(&before, "a whole run");
    let measured = &json(guest, "-r r.json summary")["jobs"][0];
    assert_eq!(measured["origin"]["host"]["filesystem"], "xfs");
    assert!((300..900).contains(&measured["model"]["rrandiops"].as_u64().unwrap()), "{measured}");

    for (signal, code) in [("INT", 130), ("KILL", 137), ("TERM", 143)] {
        guest.start(&format!("{job} storage:passive=none"));
        guest.await_log("sizing at");
        guest.fail("isobench -r other.json run storage", 1, "another isobench");
        if signal == "KILL" {
            // The next run has to put this back.
            kill_outright(guest);
            continue;
        }
        guest.sh(&format!("kill -{signal} $(</run/pid)"));
        assert_eq!(guest.await_end().0, code);
        guest.assert_unchanged(&before, signal);
    }
}

fn check_persistence(guest: &mut Guest, device: &str, kind_of_file: &str) {
    let in_force = |guest: &mut Guest| {
        guest.sh(&format!(
            "number=$(cat /sys/block/$(basename $(realpath {device}))/dev)
            grep -h ctrl=user /sys/fs/cgroup/io.cost.{{model,qos}} | sed \"s/^$number /ours /\"; find /etc/udev | sort"
        ))
    };
    let original = in_force(guest);
    let apply = format!("isobench -r result-format-1.json.gz apply isolation --allow-emulated -D {device}");
    guest.fail(&apply, 1, "--force");
    let shown = guest.sh(&format!("{apply} --force --persist"));
    let applied = in_force(guest);
    assert!(guest.sh(&format!("{apply} --force --persist")).contains("is already in force"));
    let model = shown.lines().find_map(|line| line.strip_prefix("  io.cost.model: ")).unwrap();
    assert!(
        applied.contains(&format!("ours ctrl=user model=linear {model}"))
            && applied.contains("ours enable=1"),
        "{applied}"
    );
    assert!(shown.contains(kind_of_file), "{shown}");

    guest.reboot();
    assert_eq!(in_force(guest), applied);
    guest.sh("isobench restore; [[ ! -e /var/lib/isobench ]]");
    assert_eq!(in_force(guest), original);
    guest.reboot();
    assert_eq!(in_force(guest), original);
}

#[test]
#[ignore = "needs a guest; make test-systemd"]
fn an_apply_persists_through_hwdb_until_restore() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndSata);
    guest.sh("until [[ -e /dev/sda ]]; do sleep 1; done; udevadm settle");
    check_persistence(guest, "/dev/sda", ".hwdb");
    database::check_apply_from_an_index(guest);
}
