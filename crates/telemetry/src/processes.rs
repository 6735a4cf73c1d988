//! The machine's processes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use isobench_model::units::Bytes;

use crate::counters::keyed;
use crate::pseudo_file::{entries, name_of, read};

fn all(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(&root.join("proc")).into_iter().filter(|path| name_of(path).parse::<u32>().is_ok())
}

/// The names of all processes, as the kernel truncates them.
pub fn names(root: &Path) -> Vec<String> {
    all(root).filter_map(|process| read(process.join("comm")).ok()).collect()
}

/// A process's command line. One that has ended has none.
pub fn arguments(root: &Path, process: u32) -> Vec<String> {
    let line = read(root.join(format!("proc/{process}/cmdline"))).unwrap_or_default();
    line.split_terminator('\0').map(str::to_owned).collect()
}

/// The cgroup of the process at a folder such as `/proc/self`, without a slash in front.
pub fn cgroup_of(process: &Path) -> Option<String> {
    read(process.join("cgroup")).ok()?.lines().find_map(|line| line.strip_prefix("0::/")).map(str::to_owned)
}

/// What the processes of each cgroup, and their ended children, have read and written on any disk. Unlike
/// `io.stat`, this needs no IO controller there.
pub fn io_by_cgroup(root: &Path) -> BTreeMap<String, Bytes> {
    let mut totals = BTreeMap::<String, Bytes>::new();
    for process in all(root) {
        let Some((cgroup, counters)) = cgroup_of(&process).zip(read(process.join("io")).ok()) else {
            continue;
        };
        totals.entry(cgroup).or_default().0 +=
            ["read_bytes", "write_bytes"].iter().filter_map(|key| keyed(&counters, key)).sum::<u64>();
    }
    totals
}
