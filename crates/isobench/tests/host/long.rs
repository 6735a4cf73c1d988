//! Too long for `make test`; `make test-host` runs them.

use super::*;

#[test]
#[ignore = "needs a guest; make test-host"]
fn an_apply_follows_its_disk_when_twins_change_places() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndBlank);
    guest.swapped = true;
    check_persistence(guest, "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_blank", ".rules");
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn restore_puts_all_back_after_a_kill_at_any_moment() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndBlank);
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
#[ignore = "needs a guest; make test-host"]
fn the_hog_lasts_a_whole_trial_with_the_real_ratio_of_swap_to_memory() {
    let (ref mut guest, _turn) = boot(Disks::RootAndBlank);
    prepare(guest, "btrfs");
    guest.sh(r#"echo '{"cliff": {"min_swap": 0}, "protection": {"tune_seconds": 40}}' >real.json"#);
    // The scale is what `tune` recommends on this disk. Under MGLRU the hog is bounded, so it swaps sooner.
    for (reclaim, file) in [("--no-mglru", "unbounded.json"), ("", "bounded.json")] {
        guest.start(&format!(
            "tune --yes --quick {reclaim} --profile-changes real.json {ON_BLANK} -r {file} --trial-scales 90"
        ));
        let (code, log) = guest.await_end();
        println!("{log}");
        assert!(code == 0 && log.contains("(scale 90%): protected") && !log.contains("died"), "{log}");
        let summary = json(guest, &format!("-r {file} summary"));
        let swap = summary["jobs"][1]["system"]["swap"].as_u64().unwrap();
        assert!(swap < 200 << 20, "{swap}");
    }
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn odd_hosts_are_left_as_they_were() {
    let (ref mut guest, _turn) = boot(Disks::RootAndBlank);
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
    guest.sh("rm -f /mnt/fill.* /mnt/r.*");
    guest.assert_unchanged(&before, "a full disk");

    guest.sh("ln -s /root/hasty.json /mnt/work/bench.json");
    guest.fail(&format!("isobench {job}"), 1, "symbolic link");
    guest.sh("rm /mnt/work/bench.json");

    let log = guest.sh(&format!(
        "unshare --mount sh -c 'mount -t tmpfs none /run/systemd; isobench {job}'; rm /mnt/r.*"
    ));
    assert!(log.contains("in /sys/fs/cgroup/isobench") && !log.contains("isobench.scope"), "{log}");
    guest.assert_unchanged(&before, "a run without systemd");
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn a_probe_that_is_meddled_with_is_measured_again() {
    let (ref mut guest, _turn) = boot(Disks::SlowRoot);
    guest.sh("head -c 50M /dev/urandom >other; sync");
    let meddlers = [
        ("echo $(</sys/block/nvme0n1/dev) enable=1 >/sys/fs/cgroup/io.cost.qos", "rewrote io.cost"),
        ("echo 1 >/sys/fs/cgroup/isobench.scope/balloon/balloon/cgroup.kill", "the balloon died"),
        (
            "until grep -q void /run/output; do dd if=other of=/dev/null bs=1M count=20 iflag=direct; done",
            "other work did .* in system.slice/agent.service",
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
#[ignore = "needs a guest; make test-host"]
fn a_reload_of_systemd_voids_nothing() {
    let (ref mut guest, _turn) = boot(Disks::RootAndBlank);
    prepare(guest, "btrfs");
    guest.start(&format!("tune --yes {HASTY} {ON_BLANK} --trial-scales 60"));
    guest.await_log("running the hog");
    let kept = guest.sh("cd /sys/fs/cgroup/isobench.scope; systemctl daemon-reload; sleep 3; cat memory.low; kill $(</run/pid)");
    assert!(kept == (72 << 20).to_string() && !guest.await_end().1.contains("void"), "{kept}");
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn tune_on_btrfs_spares_a_bystander() {
    let (ref mut guest, _turn) = boot(Disks::RootAndBlank);
    prepare(guest, "btrfs");
    // dd holds the block that it has read for as long as nobody takes it.
    guest.sh(
        "systemd-run --unit bystander sh -c 'dd if=/dev/urandom bs=60M count=1 iflag=fullblock | sleep infinity'
        until (( $(</sys/fs/cgroup/system.slice/bystander.service/memory.current) > 60000000 )); do sleep 1; done",
    );
    let before = guest.snapshot();
    let log = guest.sh(&format!("isobench tune --quick --yes {ON_BLANK}"));
    println!("{log}");
    assert!(log.contains("Use the isolated-bandwidth solution") && before.contains("bystander.service"));
    guest.assert_unchanged(&before, "tuning");
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn a_sweep_on_ext4_loses_no_probe_to_five_power_cuts() {
    let (ref mut guest, _turn) = boot(Disks::SlowRoot);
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
        guest.start("tune --sweep --quick --yes --no-mglru");
        guest.await_log(cue);
        guest.cut_power();
        guest.power_on();
        assert_eq!(finished_probes(guest), finished.to_string(), "after a cut at {cue}");
    }
    let log = guest.sh("isobench tune --quick --yes --no-mglru; [[ ! -e /var/lib/isobench ]]");
    println!("{log}");
    assert!(
        log.contains("An earlier run was cut off") && log.contains("the 4 probes that are already measured")
    );
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn a_search_loses_no_trial_to_five_power_cuts() {
    let (ref mut guest, _turn) = boot(Disks::SlowRoot);
    let count = |guest: &mut Guest, script| guest.run(script).1.parse::<u32>().unwrap();
    let cuts = [
        "measuring wseqiops",
        "wearing the disk in .*running the hog",
        "trial 2 ",
        "confirming .*running the hog",
        "verifying .*peak",
    ];
    let mut finished = 0;
    for cue in cuts {
        guest.start("tune --quick --yes");
        guest.await_log(cue);
        finished += count(guest, "grep -cE '[(]scale .*[)]: (protected|disturbed|starved)' /run/output");
        guest.cut_power();
        guest.power_on();
        let stored = count(guest, "zcat isobench-tune.json.gz 2>/dev/null | grep -c is_confirmation");
        assert!(stored >= finished, "{stored} of {finished} trials after a cut at {cue}");
    }
    assert!(finished >= 2);
    let log = guest.sh("isobench tune --quick --yes; [[ ! -e /var/lib/isobench ]]");
    println!("{log}");
    assert!(log.contains("Use the isolated-bandwidth solution") && !log.contains("trial 1 (scale"), "{log}");
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn the_demo_shows_the_contrast_on_each_filesystem() {
    for filesystem in ["xfs", "ext4", "btrfs"] {
        let (ref mut guest, _turn) = boot(Disks::RootAndBlank);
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
