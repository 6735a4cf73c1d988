//! The bootable stick. The tests that boot it are for `make test-image`.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

#[path = "../common/mod.rs"]
mod common;
mod machine;

use std::process::Command;

use common::Scratch;
use machine::{AFTERWARDS, Machine};

fn sh(scratch: &Scratch, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-euc", &format!("PATH=$PATH:/usr/sbin:/sbin\n{script}")]).current_dir(scratch.path(""));
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A stick, and two disks that each hold an ext4 partition with somebody's letter on it.
fn prepare() -> Scratch {
    let scratch = Scratch::new();
    scratch.succeed("image --quick --serial -o stick");
    sh(
        &scratch,
        "mkdir home; echo 'Dear reader' >home/letter
        for disk in nvme sata; do
            truncate -s 6200M $disk
            printf 'label: gpt\nstart=2048,size=6G\n' | sfdisk --quiet $disk
            mke2fs -q -t ext4 -L home -N 1000 -E offset=1048576,lazy_itable_init=0 -d home $disk 6G
        done",
    );
    scratch
}

/// Copies the stick's results out, and returns their names.
fn results(scratch: &Scratch) -> Vec<String> {
    sh(scratch, "rm -rf results; mcopy -s -i stick@@1M ::results .; ls results")
        .lines()
        .map(str::to_owned)
        .collect()
}

fn last_written(scratch: &Scratch, disk: &str) -> std::time::SystemTime {
    scratch.path(disk).metadata().unwrap().modified().unwrap()
}

#[test]
fn it_writes_over_no_file_or_device_and_runs_nowhere_else() {
    let scratch = Scratch::new();
    scratch.write("old.img", "results");
    scratch.fail("image -o old.img", 1, "--force");
    scratch.fail("image -o . --force", 1, "not a regular file");
    scratch.fail("image -o absent/new.img", 1, "absent/new.img");
    scratch.fail("image --lab", 2, "no use for --lab");
    scratch.fail("stick 1", 1, "only on a stick");
    assert_eq!(scratch.bytes("old.img"), b"results");
}

#[test]
#[ignore = "make test-image"]
fn a_full_stick_or_a_wrong_name_leaves_every_disk_untouched() {
    let scratch = prepare();
    let before = ["nvme", "sata"].map(|disk| last_written(&scratch, disk));
    sh(&scratch, "truncate -s 110M film; mcopy -i stick@@1M film ::");
    let mut machine = Machine::boot(&scratch, 1);
    assert!(machine.read_until(AFTERWARDS).contains("a result needs 32"));
    machine.switch_off();

    sh(&scratch, "mdel -i stick@@1M ::film");
    let mut machine = Machine::boot(&scratch, 1);
    for answer in ["yes", "", "nvme0n1p1"] {
        let menu = machine.choose("ERASE all of nvme0n1");
        assert_eq!((menu.matches("ERASE").count(), menu.matches("ext4 \"home\"").count()), (2, 2), "{menu}");
        machine.read_until("Type nvme0n1 to erase it");
        machine.enter(answer);
        assert!(machine.read_until(AFTERWARDS).contains("nothing was erased"));
        machine.enter("");
    }
    machine.read_until("Type a number");
    machine.switch_off();
    assert_eq!(["nvme", "sata"].map(|disk| last_written(&scratch, disk)), before);
}

#[test]
#[ignore = "make test-image"]
fn a_system_that_is_hibernated_to_a_swap_file_leaves_every_disk_untouched() {
    let scratch = prepare();
    sh(
        &scratch,
        r"mkdir -p root/var/swap; cd root/var/swap; head -c 16M /dev/zero | tr '\0' x | tee awake >asleep
        printf S1SUSPEND | dd of=asleep bs=1 seek=4086 conv=notrunc status=none
        printf SWAPSPACE2 | dd of=awake bs=1 seek=4086 conv=notrunc status=none
        cd ../../..; rm sata; truncate -s 400M btrfs xfs ext4; truncate -s 1300M sata
        mkfs.btrfs -q --rootdir root btrfs
        printf 'none\n0 0\nd--755 0 0\nasleep ---600 0 0 root/var/swap/asleep\n$\n' >proto; mkfs.xfs -q -p proto xfs
        mke2fs -q -t ext4 -d root ext4; debugfs -w -R 'feature needs_recovery' ext4
        printf 'label: gpt\nsize=400M\nsize=400M\nsize=400M\n' | sfdisk --quiet sata
        cat btrfs xfs ext4 | dd of=sata bs=1M seek=1 iflag=fullblock conv=notrunc,sparse status=none",
    );
    let before = ["nvme", "sata"].map(|disk| last_written(&scratch, disk));
    let mut machine = Machine::boot(&scratch, 1);
    machine.choose("free space of nvme0n1p1");
    let refusal = machine.read_until(AFTERWARDS);
    assert!(refusal.matches("asleep\" on sd").count() == 3 && !refusal.contains("awake"), "{refusal}");
    machine.switch_off();
    assert_eq!(["nvme", "sata"].map(|disk| last_written(&scratch, disk)), before);
}

#[test]
#[ignore = "make test-image"]
fn a_run_in_free_space_outlives_a_power_cut_and_keeps_the_files() {
    let scratch = prepare();
    scratch.copy_in(&common::test_data("hasty.json"), "hasty.json");
    sh(
        &scratch,
        "echo --quick -v --profile-changes hasty.json >options.txt; mcopy -o -i stick@@1M *.txt *.json ::",
    );
    let untouched = last_written(&scratch, "sata");
    let mut machine = Machine::boot(&scratch, 1);
    machine.choose("free space of nvme0n1p1");
    machine.read_until("trial 2 ");
    drop(machine);
    // Mounted still, so the dirty bit is set, but no file may be torn.
    let check = sh(&scratch, "dd if=stick of=fat bs=1M skip=1 status=none; fsck.fat -n fat || true");
    assert!(check.contains("Dirty bit") && !check.contains("/results"), "{check}");

    let mut machine = Machine::boot(&scratch, 1);
    let log = machine.read_until("confirming ");
    assert!(log.contains("was cut off") && log.contains("already measured") && !log.contains("trial 1 "));
    machine.press_ctrl_c();
    assert!(machine.read_until(AFTERWARDS).contains("is unfinished"));
    machine.enter("");
    machine.choose("go on with QEMU_NVMe_Ctrl-1");
    assert!(machine.read_until(AFTERWARDS).contains("Finished."));
    machine.switch_off();

    let names =
        ["html", "json.gz", "log", "pdf", "runlog"].map(|ending| format!("QEMU_NVMe_Ctrl-1.{ending}"));
    assert_eq!(results(&scratch), names);
    let disk = "'nvme?offset=1048576'";
    let left =
        sh(&scratch, &format!("e2fsck -fn {disk}; debugfs -R ls {disk}; debugfs -R 'cat letter' {disk}"));
    assert!(left.contains("Dear reader") && !left.contains("isobench"), "{left}");
    assert_eq!(last_written(&scratch, "sata"), untouched);
}

#[test]
#[ignore = "make test-image"]
fn an_erased_disk_gets_a_whole_quick_tune() {
    let scratch = prepare();
    let untouched = last_written(&scratch, "nvme");
    let mut machine = Machine::boot(&scratch, 2);
    let menu = machine.choose("ERASE all of sd");
    let name = &menu[menu.find("ERASE all of sd").unwrap()..]["ERASE all of ".len()..][..3];
    assert!(machine.read_until("to erase it").contains("QEMU HARDDISK"));
    machine.enter(name);
    let log = machine.read_until(AFTERWARDS);
    assert!(log.contains("Finished.") && !log.contains("/init"), "{log}");
    machine.enter("");
    assert!(machine.read_until("Type a number").contains(&format!("free space of {name};")));
    machine.switch_off();

    assert_eq!(results(&scratch).len(), 5);
    let summary = scratch.json("-r results/QEMU_HARDDISK-1.json.gz summary");
    let tuned = summary["jobs"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&tuned["origin"]["provenance"], &tuned["origin"]["host"]["filesystem"]),
        (&"emulated".into(), &"btrfs".into())
    );
    assert!(tuned["points"].as_u64().unwrap() >= 3 && tuned["solutions"]["isolation"].is_object(), "{tuned}");
    assert!(
        String::from_utf8(scratch.bytes("results/QEMU_HARDDISK-1.html")).unwrap().contains("QEMU HARDDISK")
    );
    assert_eq!(last_written(&scratch, "nvme"), untouched);
}
