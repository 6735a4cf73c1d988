//! A monitor on a tree of plain files that stands for the kernel's.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;

use isobench_model::dist::ReadWrite;

use isobench_model::units::{Bytes, Micros};
use isobench_telemetry::Monitor;
use isobench_telemetry::block::DeviceNumber;
use isobench_telemetry::cgroup_tree::{self, Scope};

const DISK: DeviceNumber = DeviceNumber(8, 16);

fn write(root: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = root.join(name.replace("DB", "sys/fs/cgroup/system.slice/db.service"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn machine() -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    write(
        root.path(),
        &[
            ("proc/meminfo", "MemTotal: 8 kB"),
            ("proc/vmstat", "pswpout 5"),
            ("sys/dev/block/8:16/stat", "10 0 0 0 20"),
            ("DB/cpu.stat", "usage_usec 100"),
            ("DB/memory.current", "4096\n"),
            ("DB/memory.swap.current", "garbage"),
            ("DB/io.stat", "8:0 rbytes=7\n8:16 rbytes=1000"),
            ("DB/io.pressure", "some avg10=0.00 total=50\nfull avg10=1.50 total=40"),
        ],
    );
    root
}

#[test]
fn usage_is_the_growth_on_the_named_disk_and_what_is_absent_is_none() {
    let root = machine();
    let mut monitor = Monitor::open(root.path(), DISK, &["system.slice/db.service".as_ref()]).unwrap();
    let first = monitor.read().unwrap();
    write(
        root.path(),
        &[
            ("sys/dev/block/8:16/stat", "13 0 0 0 27"),
            ("DB/cpu.stat", "usage_usec 350"),
            ("DB/io.stat", "8:0 rbytes=9999\n8:16 rbytes=1500"),
            ("DB/io.pressure", "some avg10=0.00 total=80\nfull avg10=2.50 total=45"),
        ],
    );
    let usage = monitor.read().unwrap().since(&first);
    let service = &usage.cgroups[0];
    assert_eq!((usage.disk_ios, usage.io_latency), (Some(ReadWrite(3, 7)), None));
    assert_eq!((service.cpu, service.memory), (Some(Micros(250)), Some(Bytes(4096))));
    assert_eq!(service.io_on(DISK).unwrap().bytes.0, 500);
    assert_eq!(
        service.io_pressure.map(|stall| (stall.some, stall.full, stall.full_avg10)),
        Some((Micros(30), Micros(5), 2.5))
    );
    assert_eq!((service.cpu_system, service.swap, service.memory_pressure), (None, None, None));
}

#[test]
fn a_cgroup_that_is_not_there_is_named() {
    let error = Monitor::open(machine().path(), DISK, &["web.service".as_ref()]).err().unwrap();
    assert!(error.to_string().contains("web.service"), "{error}");
}

#[test]
fn a_walk_of_the_tree_reads_what_a_monitor_does() {
    let root = machine();
    write(root.path(), &[("sys/fs/cgroup/io.stat", ""), ("DB/memory.stat", "anon 8192")]);
    let mut monitor = Monitor::open(root.path(), DISK, &["system.slice/db.service".as_ref()]).unwrap();
    let [all, io] = [Scope::All, Scope::Io]
        .map(|scope| cgroup_tree::read(root.path(), &[DISK], scope).remove(2).counters);
    assert_eq!(all, monitor.read().unwrap().cgroups[0]);
    assert_eq!((io.io_on(DISK), io.io_pressure, io.memory), (all.io_on(DISK), all.io_pressure, None));
}
