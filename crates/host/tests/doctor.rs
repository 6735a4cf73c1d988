//! `doctor` on made-up machines.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use isobench_host::doctor::{self, Finding, Status};
use isobench_host::{RequiredResources, Survey, TakeoverPlan};
use isobench_model::profile::Profile;
use isobench_model::rig::RequiredFeatures;
use isobench_model::units::Bytes;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::mounts::Mount;
use isobench_telemetry::stack::Stack;
use isobench_telemetry::swap::Area;

const SOUND: [(&str, &str); 17] = [
    ("proc/self/mounts", "/dev/sda2 / btrfs rw,discard=async 0 0"),
    ("proc/swaps", ""),
    ("proc/pressure/memory", "some avg10=0.00"),
    ("proc/sys/kernel/osrelease", "6.12.9+deb12"),
    ("proc/sys/vm/swappiness", "60"),
    ("sys/kernel/btf/vmlinux", ""),
    ("sys/fs/cgroup/cgroup.controllers", "cpuset cpu io memory"),
    ("sys/fs/cgroup/cgroup.subtree_control", "memory"),
    ("sys/fs/cgroup/io.cost.qos", ""),
    ("sys/fs/cgroup/io.cost.model", ""),
    ("sys/fs/cgroup/io.stat", ""),
    ("sys/block/sda/dev", "8:0"),
    ("sys/block/sda/size", "2000000000"),
    ("sys/block/sda/device/model", "Some SSD"),
    ("sys/block/sda/queue/logical_block_size", "512"),
    ("sys/block/sda/queue/rotational", "0"),
    ("sys/block/sda/sda2/partition", "2"),
];

struct Machine(tempfile::TempDir);

impl Machine {
    /// A file whose text is `-` is left out.
    fn with(changes: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in SOUND.iter().chain(changes) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if *text == "-" { fs::remove_file(path) } else { fs::write(path, text) }.unwrap();
        }
        Self(root)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn survey_from(&self, top: &str) -> Survey {
        let stack = Stack::under(&[self.path(top)]).unwrap();
        Survey {
            root: self.path(""),
            work_dir: "/var/lib/isobench".into(),
            mount: Mount::holding(self.0.path(), Path::new("/var")).ok(),
            free_space: Bytes::gib(500),
            fill: 0.5,
            disk: Ok(stack.disks[0].clone()),
            stack,
            meminfo: Meminfo { total: Bytes::gib(1024), available: Bytes::gib(1000), ..Meminfo::default() },
            swaps: vec![(swap("/dev/sda3", -2), true)],
        }
    }

    fn survey(&self) -> Survey {
        self.survey_from("sys/block/sda/sda2")
    }
}

fn swap(path: &str, priority: i32) -> Area {
    Area { path: path.into(), size: Bytes::gib(32), free: Bytes::gib(32), priority }
}

fn needs() -> RequiredResources {
    RequiredResources::of(&Profile::standard())
}

fn unmet(survey: &Survey) -> Vec<Finding> {
    doctor::examine(survey, &needs()).into_iter().filter(|finding| finding.status != Status::Met).collect()
}

fn assert_only(survey: &Survey, status: Status, words: &str) {
    let found = unmet(survey);
    let says =
        |finding: &Finding| format!("{} {}", finding.reason, finding.fix.as_ref().unwrap()).contains(words);
    assert!(
        matches!(&found[..], [only] if only.status == status && says(only)),
        "expected {words:?}, got {found:?}"
    );
}

#[test]
fn a_sound_machine_meets_everything_however_large_it_is() {
    assert!(unmet(&Machine::with(&[]).survey()).is_empty());
}

#[test]
fn each_flaw_is_found_alone_with_its_fix() {
    use Status::{Blocker, Caveat, Fixable};
    let no_v2 = ("sys/fs/cgroup/cgroup.controllers", "-");
    let ext4 = ("proc/self/mounts", "/dev/sda2 / ext4 rw 0 0");
    let mglru = ("sys/kernel/mm/lru_gen/enabled", "0x0007");
    let cases: [(&[(&str, &str)], _, _); 25] = [
        (
            &[no_v2, ("sys/fs/cgroup/memory/tasks", "")],
            Blocker,
            "on cgroup v1, and iocost needs v2 boot with",
        ),
        (&[no_v2, ("sys/fs/cgroup/unified/cgroup.procs", "")], Blocker, "hybrid"),
        (&[("sys/fs/cgroup/cgroup.controllers", "cpuset io")], Blocker, "lacks cpu and memory"),
        (
            &[("sys/fs/cgroup/cgroup.type", "domain"), ("sys/fs/cgroup/io.cost.qos", "-")],
            Blocker,
            "container",
        ),
        (&[("sys/fs/cgroup/io.cost.qos", "-")], Blocker, "CONFIG_BLK_CGROUP_IOCOST"),
        (&[("proc/pressure/memory", "-")], Blocker, "psi=1"),
        (&[("sys/kernel/btf/vmlinux", "-")], Blocker, "CONFIG_DEBUG_INFO_BTF"),
        (&[("proc/sys/kernel/osrelease", "5.15.0-91-generic")], Blocker, "older than 5.16"),
        (&[("proc/sys/kernel/osrelease", "5.14.0-162.6.1.el9_1.x86_64")], Blocker, "--force"),
        (&[("proc/sys/kernel/io_uring_disabled", "2")], Caveat, "io_uring_disabled=1"),
        (&[("sys/block/sda/queue/rotational", "1")], Caveat, "too slow to tune"),
        (
            &[mglru, ("sys/fs/cgroup/db/memory.max", "1000"), ("sys/fs/cgroup/db/memory.current", "990")],
            Blocker,
            "--keep-mglru",
        ),
        (
            &[mglru, ("sys/fs/cgroup/db/memory.max", "max"), ("sys/fs/cgroup/db/memory.current", "990")],
            Fixable,
            "turns it off",
        ),
        (&[("proc/sys/kernel/osrelease", "next-20260101")], Caveat, "does not start with a version"),
        (&[("sys/module/zswap/parameters/enabled", "Y")], Fixable, "swap IO off the disk"),
        (
            &[("sys/kernel/mm/lru_gen/enabled", "0x0007"), ("sys/kernel/mm/lru_gen/min_ttl_ms", "1000")],
            Fixable,
            "min_ttl_ms=1000",
        ),
        (&[("proc/sys/vm/swappiness", "10")], Fixable, "uses 60"),
        (&[("sys/block/sda/queue/scheduler", "none [bfq]")], Fixable, "bfq"),
        (&[("proc/41/comm", "systemd-oomd\n")], Caveat, "systemctl stop systemd-oomd"),
        (&[("sys/fs/cgroup/a/b/io.max", "8:0 wbps=1")], Caveat, "io.max"),
        (&[ext4, ("proc/fs/ext4/sda2/options", "rw\ndata=ordered")], Caveat, "priority inversion"),
        (&[ext4, ("proc/fs/ext4/sda2/options", "rw\ndata=journal")], Blocker, "data=journal"),
        (&[("proc/self/mounts", "/dev/sda2 / xfs rw 0 0")], Caveat, "one log"),
        (&[("proc/self/mounts", "/dev/sda2 / vfat rw 0 0")], Blocker, "vfat"),
        (&[("var/lib/isobench/undo-run.json", "")], Fixable, "isobench restore"),
    ];
    for (changes, status, words) in cases {
        assert_only(&Machine::with(changes).survey(), status, words);
    }
}

#[test]
fn swap_that_is_not_on_the_disk_is_outranked_and_left_on() {
    let machine = Machine::with(&[]);
    let with =
        |other| Survey { swaps: vec![(swap("/dev/sda3", -2), true), (other, false)], ..machine.survey() };
    assert_only(&with(swap("/dev/zram0", 100)), Status::Fixable, "zram is memory");
    assert_only(&with(swap("/dev/sdb1", -2)), Status::Fixable, "another disk");
    assert_only(&with(swap("/dev/zram0", 32767)), Status::Blocker, "highest priority");
    assert!(unmet(&with(swap("/dev/sdb1", -3))).is_empty());
    let changes =
        TakeoverPlan::new(&with(swap("/dev/zram0", 100)), &needs(), None).unwrap().changes.join("\n");
    assert!(
        changes.contains("add a swap file of 24.0G") && changes.contains("controller for cpu and io"),
        "{changes}"
    );
}

#[test]
fn too_little_room_or_memory_blocks() {
    let machine = Machine::with(&[]);
    assert_only(
        &Survey { free_space: Bytes::gib(10), ..machine.survey() },
        Status::Blocker,
        "free 38.3G more",
    );
    let meminfo = Meminfo { total: Bytes::gib(16), available: Bytes::gib(9), ..Meminfo::default() };
    assert_only(&Survey { meminfo, ..machine.survey() }, Status::Blocker, "-M 8");
}

#[test]
fn the_disk_is_found_beneath_lvm_luks_md_and_partitions() {
    let machine = Machine::with(&[
        ("sys/block/dm-1/dm/uuid", "LVM-abc"),
        ("sys/block/dm-0/dm/uuid", "CRYPT-LUKS2-abc"),
        ("sys/block/md0/md/level", "raid1"),
        ("sys/block/md0/md0p1/partition", "1"),
    ]);
    for (upper, lower) in [("dm-1", "dm-0"), ("dm-0", "md0/md0p1"), ("md0", "sda/sda2")] {
        let slaves = machine.path("sys/block").join(upper).join("slaves");
        fs::create_dir(&slaves).unwrap();
        symlink(machine.path("sys/block").join(lower), slaves.join("lower")).unwrap();
    }
    let survey = machine.survey_from("sys/block/dm-1");
    assert_eq!(survey.storage().unwrap().to_string(), "btrfs on LVM on LUKS on md raid1");
    assert_eq!(survey.disk.as_ref().unwrap().name, "sda");
    assert!(
        matches!(&unmet(&survey)[..], all @ [_, _, _] if all.iter().all(|finding| finding.reason.contains("cannot attach")))
    );
}

#[test]
fn a_lone_model_needs_no_swap_no_btf_and_only_its_own_file() {
    let machine = Machine::with(&[
        ("sys/kernel/btf/vmlinux", "-"),
        ("proc/pressure/memory", "-"),
        ("proc/swaps", "-"),
        ("sys/kernel/mm/lru_gen/enabled", "0x0007"),
    ]);
    let meminfo = Meminfo { total: Bytes::gib(16), available: Bytes::gib(1), ..Meminfo::default() };
    let survey = Survey { free_space: Bytes::gib(17), swaps: Vec::new(), meminfo, ..machine.survey() };
    let needs = RequiredResources::only_for(
        &Profile::standard(),
        RequiredFeatures { model: true, ..RequiredFeatures::default() },
    );
    assert!(doctor::examine(&survey, &needs).iter().all(|finding| finding.status == Status::Met));
    let changes = TakeoverPlan::new(&survey, &needs, None).unwrap().changes.join("\n");
    assert!(["swap", "lru_gen", "hog"].iter().all(|word| !changes.contains(word)), "{changes}");
}

#[test]
fn a_large_machine_frees_no_more_at_a_time_than_a_small_one() {
    let machine = Machine::with(&[("proc/sys/vm/watermark_scale_factor", "450")]);
    for (gib, factor) in [(15, 10), (64, 3), (1024, 1)] {
        let survey =
            Survey { meminfo: Meminfo { total: Bytes::gib(gib), ..Meminfo::default() }, ..machine.survey() };
        let changes = TakeoverPlan::new(&survey, &needs(), None).unwrap().changes.join("\n");
        assert!(changes.contains(&format!("watermark_scale_factor to {factor} (now 450)")), "{changes}");
    }
}

#[test]
fn a_slot_that_is_slower_than_its_drive_gets_a_warning() {
    let in_slot = |speed, lanes| {
        Machine::with(&[
            ("sys/pci/max_link_speed", "16.0 GT/s PCIe"),
            ("sys/pci/max_link_width", "4"),
            ("sys/pci/current_link_speed", speed),
            ("sys/pci/current_link_width", lanes),
            ("sys/pci/nvme0n1/dev", "259:0"),
            ("sys/pci/nvme0n1/size", "2000000000"),
            ("sys/pci/nvme0n1/queue/logical_block_size", "512"),
            ("sys/pci/nvme0n1/queue/rotational", "0"),
        ])
    };
    for (speed, lanes, words) in
        [("8.0 GT/s PCIe", "4", "8 GT/s x4, and the drive can do 16 GT/s x4"), ("16.0 GT/s PCIe", "2", "x2")]
    {
        assert_only(&in_slot(speed, lanes).survey_from("sys/pci/nvme0n1"), Status::Caveat, words);
    }
    for speed in ["16.0 GT/s PCIe", "Unknown"] {
        assert!(unmet(&in_slot(speed, "4").survey_from("sys/pci/nvme0n1")).is_empty());
    }
}

#[test]
fn a_btrfs_that_keeps_two_copies_can_have_no_swap_file() {
    let machine = Machine::with(&[
        ("sys/fs/btrfs/a/devices/sda2", ""),
        ("sys/fs/btrfs/a/allocation/data/dup/total_bytes", ""),
    ]);
    assert!(unmet(&machine.survey()).is_empty());
    assert_only(&Survey { swaps: Vec::new(), ..machine.survey() }, Status::Blocker, "data profile is dup");
}
