//! isobench on a host, which is a Debian guest. `make test` runs the short tests, and `make test-host`
//! also those marked `ignore`.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

mod controller;
mod database;
mod fleet;
mod guest;
mod names;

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

/// `None` if guests are not to be run.
fn take_turn<Turn>(wait: impl FnOnce() -> Turn) -> Option<Turn> {
    if std::env::var_os("ISOBENCH_GUEST_TESTS").is_none() {
        eprintln!("skipped: ISOBENCH_GUEST_TESTS is not set");
        return None;
    }
    Some(wait())
}

fn whole_machine() -> Option<RwLockWriteGuard<'static, ()>> {
    take_turn(|| TURN.write().unwrap_or_else(PoisonError::into_inner))
}

fn boot_on<Turn>(cpus: u32, disks: Disks, turn: Turn) -> (Guest, Turn) {
    (Guest::boot(disks, cpus, &["hasty.json", "result-format-1.json.gz"].map(data)), turn)
}

/// With two CPUs and the machine to itself, for tests that measure.
fn boot(disks: Disks) -> Option<(Guest, RwLockWriteGuard<'static, ()>)> {
    Some(boot_on(2, disks, whole_machine()?))
}

/// With one CPU, which QEMU's race with the kernel's code patching cannot crash.
fn boot_small(disks: Disks) -> Option<(Guest, RwLockReadGuard<'static, ()>)> {
    Some(boot_on(1, disks, take_turn(|| TURN.read().unwrap_or_else(PoisonError::into_inner))?))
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
fn a_run_asks_first_and_leaves_nothing_however_it_ends() {
    let Some((ref mut guest, _turn)) = boot_small(Disks::RootAndBlank) else { return };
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
fn an_apply_persists_through_hwdb_until_restore() {
    let Some((ref mut guest, _turn)) = boot_small(Disks::Root) else { return };
    check_persistence(guest, "/dev/nvme0n1", ".hwdb");
    database::check_apply_from_an_index(guest);
}

#[test]
#[ignore = "make test-host"]
fn an_apply_follows_its_disk_when_twins_change_places() {
    let Some((ref mut guest, _turn)) = boot_small(Disks::RootAndBlank) else { return };
    guest.swapped = true;
    check_persistence(guest, "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_blank", ".rules");
}

#[test]
#[ignore = "make test-host"]
fn restore_puts_all_back_after_a_kill_at_any_moment() {
    let Some((ref mut guest, _turn)) = boot(Disks::RootAndBlank) else { return };
    prepare(guest, "btrfs");
    let job = format!("{HASTY} {ON_BLANK} -r r.json run iocost-params:commit=false storage:apply");
    guest.sh(&format!("isobench {job}"));
    let (before, mut random) = (guest.snapshot(), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1));
    for _ in 0..20 {
        // Squared, so that many fall within the first seconds, when most is changed.
        let moment = Duration::from_secs(45).mul_f64(random.random::<f64>().powi(2));
        guest.start(&format!("{job} protection::scenario=mem-hog"));
        std::thread::sleep(moment);
        kill_outright(guest);
        guest.sh("isobench restore");
        guest.assert_unchanged(&before, &format!("a kill at {moment:?}"));
    }
}

#[test]
#[ignore = "make test-host"]
fn the_hog_lasts_a_whole_trial_with_the_real_ratio_of_swap_to_memory() {
    let Some((ref mut guest, _turn)) = boot(Disks::RootAndBlank) else { return };
    prepare(guest, "btrfs");
    guest.sh(r#"echo '{"cliff": {"min_swap": 0}, "protection": {"tune_seconds": 40}}' >real.json"#);
    guest.start(&format!("tune --quick --profile-changes real.json {ON_BLANK} -r r.json --trial-scales 60"));
    let (code, log) = guest.await_end();
    println!("{log}");
    assert!(code == 0 && log.contains("(scale 60%): protected") && !log.contains("died"), "{log}");
    let swap = json(guest, "-r r.json summary")["jobs"][1]["system"]["swap"].as_u64().unwrap();
    assert!(swap < 200 << 20, "{swap}");
}

#[test]
#[ignore = "make test-host"]
fn odd_hosts_are_left_as_they_were() {
    let Some((ref mut guest, _turn)) = boot(Disks::RootAndBlank) else { return };
    guest.sh(
        "modprobe dm-mod; dmsetup create volume --uuid LVM-test --table \"0 12000000 linear $(realpath /dev/disk/by-id/nvme-QEMU*_blank) 0\"
        mkfs.ext4 -q -m 0 -N 1000 -E lazy_itable_init=0 /dev/mapper/volume; mount /dev/mapper/volume /mnt; mkdir /mnt/work
        modprobe zram; echo 1G >/sys/block/zram0/disksize; mkswap /dev/zram0; swapon -p 100 /dev/zram0
        isobench -r result-format-1.json.gz apply --allow-emulated --force -D /dev/mapper/volume",
    );
    let examined = guest.sh(&format!("isobench doctor {ON_BLANK}"));
    assert!(examined.contains("LVM") && examined.contains("zram is memory"), "{examined}");
    let (before, job) =
        (guest.snapshot(), format!("{HASTY} {ON_BLANK} -r /mnt/r.json run iocost-params:commit=false"));

    guest.start(&format!("{job} storage"));
    guest.await_log("measuring wbps");
    guest.run(
        "for size in 1G 64M 1M 4K; do while fallocate -l $size $(mktemp /mnt/fill.XXXXXX); do :; done; done",
    );
    let (code, log) = guest.await_end();
    assert!(code == 1 && log.contains("No space left"), "{log}");
    guest.sh("rm -f /mnt/fill.* /mnt/r.json");
    guest.assert_unchanged(&before, "a full disk");

    guest.sh("ln -s /root/hasty.json /mnt/work/bench.json");
    guest.fail(&format!("isobench {job}"), 1, "symbolic link");
    guest.sh("rm /mnt/work/bench.json");

    let log = guest.sh(&format!(
        "unshare --mount sh -c 'mount -t tmpfs none /run/systemd; isobench {job}'; rm /mnt/r.json"
    ));
    assert!(log.contains("in /sys/fs/cgroup/isobench") && !log.contains("isobench.scope"), "{log}");
    guest.assert_unchanged(&before, "a run without systemd");
}

#[test]
#[ignore = "make test-host"]
fn a_probe_that_is_meddled_with_is_measured_again() {
    let Some((ref mut guest, _turn)) = boot(Disks::SlowRoot) else { return };
    guest.sh("head -c 50M /dev/urandom >other; sync");
    let meddlers = [
        ("echo $(</sys/block/nvme0n1/dev) enable=1 >/sys/fs/cgroup/io.cost.qos", "rewrote io.cost"),
        ("echo 1 >/sys/fs/cgroup/isobench.scope/balloon/balloon/cgroup.kill", "the balloon died"),
        (
            "until grep -q void /run/output; do dd if=other of=/dev/null bs=1M count=20 iflag=direct; done",
            "other work did",
        ),
    ];
    for (meddler, cause) in meddlers {
        guest.start("--quick -r r.json run storage:passive=none");
        guest.await_log("sizing at");
        guest.sh(&format!("timeout 60 bash -c '{meddler}'"));
        guest.await_log(&format!("void and was tried again, since .*{cause}"));
        guest.sh("kill $(</run/pid)");
        guest.await_end();
    }
}

#[test]
#[ignore = "make test-host"]
fn tune_on_btrfs_spares_a_bystander() {
    let Some((ref mut guest, _turn)) = boot(Disks::RootAndBlank) else { return };
    prepare(guest, "btrfs");
    // dd holds the block that it has read for as long as nobody takes it.
    guest.sh(
        "systemd-run --unit bystander sh -c 'dd if=/dev/urandom bs=60M count=1 iflag=fullblock | sleep infinity'
        until (( $(</sys/fs/cgroup/system.slice/bystander.service/memory.current) > 60000000 )); do sleep 1; done",
    );
    let before = guest.snapshot();
    let log = guest.sh(&format!("isobench tune --quick --yes {ON_BLANK}"));
    println!("{log}");
    assert!(log.contains("Recommended: isolated-bandwidth") && before.contains("bystander.service"));
    guest.assert_unchanged(&before, "tuning");
}

#[test]
#[ignore = "make test-host"]
fn a_sweep_on_ext4_loses_no_probe_to_five_power_cuts() {
    let Some((ref mut guest, _turn)) = boot(Disks::SlowRoot) else { return };
    let finished_probes = |guest: &mut Guest| {
        guest.sh("isobench -r isobench-tune.json.gz summary >/dev/null 2>&1; zcat isobench-tune.json.gz | grep -c '\"ovr\"' || true")
    };
    let cuts = [
        ("probe 1 .*sizing", 0),
        ("probe 2 .*setting up", 1),
        ("probe 3 .*sizing", 2),
        ("probe 3 .*running the hog", 2),
        ("probe 5 ", 4),
    ];
    for (cue, finished) in cuts {
        guest.start("tune --sweep --quick --yes");
        guest.await_log(cue);
        guest.cut_power();
        guest.power_on();
        assert_eq!(finished_probes(guest), finished.to_string(), "after a cut at {cue}");
    }
    let log = guest.sh("isobench tune --quick --yes; [[ ! -e /var/lib/isobench ]]");
    println!("{log}");
    assert!(
        log.contains("An earlier run was cut off") && log.contains("the 4 probes that are already measured")
    );
}

#[test]
#[ignore = "make test-host"]
fn the_demo_shows_the_contrast_on_each_filesystem() {
    for filesystem in ["xfs", "ext4", "btrfs"] {
        let Some((ref mut guest, _turn)) = boot(Disks::RootAndBlank) else { return };
        guest.sh(&format!(
            "disk=$(realpath /dev/disk/by-id/nvme-QEMU*_blank); {} $disk; mount $disk /mnt",
            mkfs(filesystem)
        ));
        let shown = json(guest, &format!("demo --yes {ON_BLANK}"));
        let [off, on] =
            [2, 3].map(|job| 100.0 * shown["jobs"][job]["mem_hog"]["isol"]["mean"].as_f64().unwrap());
        println!("{filesystem} (emulated): mean isolation {off:.1}% with iocost off, {on:.1}% with it on");
        println!("{}\n{}", shown["jobs"][2]["warnings"], shown["jobs"][3]["warnings"]);
        assert!(on > off + 15.0, "{shown:#}");
    }
}
