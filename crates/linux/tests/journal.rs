//! Undoing a journal of format 1 on a made-up machine.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use isobench_linux::journal::{Change, Journal, JournalError, Owner};

const JOURNAL: &str = "var/lib/isobench/undo-run.json";
const QOS: &str = "sys/fs/cgroup/io.cost.qos";

struct Machine(tempfile::TempDir);

impl Machine {
    /// As a killed run left it. `wwids` are those of 8:0 and 8:16.
    fn new(boot_id: &str, wwids: [&str; 2]) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        let files = [
            (JOURNAL, include_str!("data/undo-format-1.json")),
            ("proc/sys/kernel/random/boot_id", boot_id),
            ("proc/sys/vm/swappiness", "60"),
            ("work/scratch/service/data", ""),
            ("etc/a.rules", ""),
            ("sys/fs/cgroup/cgroup.subtree_control", "io memory"),
            ("sys/fs/cgroup/io.stat", ""),
            ("sys/fs/cgroup/io.cost.model", "8:0 ctrl=user rbps=5\n8:16 ctrl=user rbps=5"),
            (QOS, "8:0 enable=1 ctrl=user max=100.00\n8:16 enable=1 ctrl=user max=100.00"),
        ];
        files.iter().for_each(|(name, text)| machine.write(name, text));
        for ((name, number), wwid) in [("sda", "8:0"), ("sdb", "8:16")].into_iter().zip(wwids) {
            let files = [("dev", number), ("wwid", wwid), ("size", "8"), ("device/model", "")];
            let queue = [
                ("queue/logical_block_size", "512"),
                ("queue/rotational", "0"),
                ("queue/scheduler", "[none] bfq"),
            ];
            files
                .iter()
                .chain(&queue)
                .for_each(|(file, text)| machine.write(&format!("sys/block/{name}/{file}"), text));
        }
        for (name, mode) in [("var/lib/isobench", 0o755), (JOURNAL, 0o644), ("work/scratch", 0o700)] {
            machine.chmod(name, mode);
        }
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn undo(&self) -> Result<Vec<String>, JournalError> {
        Journal::lock(self.0.path())?.undo(Owner::Run)
    }
}

#[test]
fn within_one_boot_all_is_put_back_and_no_trace_is_left() {
    let machine = Machine::new("first", ["ours", "other"]);
    machine.undo().unwrap();
    let settings = [
        "proc/sys/vm/swappiness",
        "sys/block/sda/queue/scheduler",
        QOS,
        "sys/fs/cgroup/cgroup.subtree_control",
    ];
    assert_eq!(settings.map(|name| machine.read(name)), ["10", "bfq", "8:0 enable=0 ctrl=auto", "-io"]);
    assert!(["work", "etc/a.rules", "var/lib/isobench"].iter().all(|name| !machine.path(name).exists()));
    assert!(machine.undo().unwrap().is_empty());
}

#[test]
fn after_a_reboot_nothing_reaches_the_disk_that_now_has_the_number() {
    let machine = Machine::new("second", ["other", "ours"]);
    machine.undo().unwrap();
    assert_eq!(machine.read(QOS), "8:16 enable=0 ctrl=auto");
    assert_eq!(machine.read("proc/sys/vm/swappiness"), "60");
    assert!(
        ["sda", "sdb"]
            .iter()
            .all(|disk| machine.read(&format!("sys/block/{disk}/queue/scheduler")) == "[none] bfq")
    );
    assert!(!machine.path("work").exists());

    let machine = Machine::new("first", ["other", "another"]);
    machine.undo().unwrap();
    assert_eq!(machine.read(QOS).matches("enable=1").count(), 2);
}

#[test]
fn after_a_reboot_only_what_udev_has_set_again_is_put_back() {
    let machine = Machine::new("second", ["other", "ours"]);
    machine.write(JOURNAL, include_str!("data/undo-format-2.json"));
    machine.write("sys/fs/cgroup/io.cost.model", "8:16 ctrl=auto rbps=5");
    machine.write(QOS, "8:16 enable=1 ctrl=auto max=10000.00");
    machine.undo().unwrap();
    let settings =
        [QOS, "sys/block/sdb/queue/scheduler", "sys/block/sda/queue/scheduler", "proc/sys/vm/swappiness"];
    assert_eq!(
        settings.map(|name| machine.read(name)),
        ["8:16 enable=0 ctrl=auto", "bfq", "[none] bfq", "60"]
    );
}

#[test]
fn a_planted_link_is_not_followed_and_the_rest_is_still_undone() {
    let machine = Machine::new("first", ["ours", "other"]);
    fs::rename(machine.path("work/scratch"), machine.path("precious")).unwrap();
    symlink(machine.path("precious"), machine.path("work/scratch")).unwrap();
    assert!(matches!(machine.undo(), Err(JournalError::Incomplete(_))));
    assert!(machine.path("precious/service/data").exists() && machine.read("proc/sys/vm/swappiness") == "10");
    let left = machine.read(JOURNAL);
    assert!(left.contains("work/scratch") && !left.contains("swappiness"), "{left}");
}

#[test]
fn a_scratch_folder_that_is_absent_counts_as_removed_only_while_its_filesystem_is_mounted() {
    const MOUNTS: &str = "proc/self/mounts";
    for scratch in ["mnt/work/scratch", "mnt/scratch"] {
        let machine = Machine::new("first", ["ours", "other"]);
        fs::create_dir(machine.path("mnt")).unwrap();
        let record = || {
            let change = Change::Scratch { path: format!("/{scratch}").into(), mount: Some("/mnt".into()) };
            Journal::lock(machine.0.path()).unwrap().record(Owner::Run, &[change]).unwrap();
        };
        record();
        machine.write(MOUNTS, "/dev/sdb / ext4 rw 0 0");
        assert!(machine.undo().unwrap_err().to_string().contains("mount it"), "{scratch}");
        machine.write(MOUNTS, "/dev/sdb / ext4 rw 0 0\n/dev/sda /mnt xfs rw 0 0");
        machine.undo().unwrap();
        assert!(!machine.path(JOURNAL).exists());

        // The message's other way out, for a disk that is gone.
        record();
        machine.write(MOUNTS, "/dev/sdb / ext4 rw 0 0");
        fs::create_dir_all(machine.path(scratch)).unwrap();
        machine.chmod(scratch, 0o755);
        machine.undo().unwrap();
        assert!(!machine.path(scratch).exists());
    }
}

#[test]
fn a_journal_that_cannot_be_trusted_or_read_changes_nothing() {
    let spoilers: [(fn(&Machine), _); 4] = [
        (|machine| machine.chmod(JOURNAL, 0o666), "others can write"),
        (|machine| machine.chmod("var/lib/isobench", 0o777), "others can write"),
        (|machine| machine.write(JOURNAL, "{\"format_version\": 3}"), "later isobench"),
        (|machine| machine.write(JOURNAL, "{\"format_ver"), "not an undo journal"),
    ];
    for (spoil, cause) in spoilers {
        let machine = Machine::new("first", ["ours", "other"]);
        spoil(&machine);
        assert!(machine.undo().unwrap_err().to_string().contains(cause));
        assert!(machine.path(JOURNAL).exists() && machine.read("proc/sys/vm/swappiness") == "60");
    }
}

#[test]
fn one_command_at_a_time_and_a_run_leaves_an_apply_alone() {
    let machine = Machine::new("first", ["ours", "other"]);
    machine.write("etc/b.rules", "");
    let journal = Journal::lock(machine.0.path()).unwrap();
    assert!(matches!(machine.undo(), Err(JournalError::Busy)));
    journal.record(Owner::Apply, &[Change::File { path: "/etc/b.rules".into() }]).unwrap();
    journal.undo(Owner::Run).unwrap();
    assert!(machine.path("etc/b.rules").exists());
    assert_eq!(journal.undo(Owner::Apply).unwrap(), ["removed /etc/b.rules"]);
}

#[test]
#[ignore = "needs systemd-hwdb"]
fn undoing_keeps_the_hwdb_entries_that_somebody_added_since() {
    for has_own_entry in [false, true] {
        let machine = Machine::new("second", ["one", "two"]);
        machine.write("etc/udev/hwdb.bin", "with /etc/udev/hwdb.d/99-isobench-ours.hwdb");
        if has_own_entry {
            machine.write("etc/udev/hwdb.d/90-mine.hwdb", "mine:*\n MINE=kept\n");
        }
        machine.undo().unwrap();
        let index = fs::read(machine.path("etc/udev/hwdb.bin")).ok();
        assert_eq!(
            index.map(|index| String::from_utf8_lossy(&index).contains("MINE")),
            has_own_entry.then_some(true)
        );
    }
}
