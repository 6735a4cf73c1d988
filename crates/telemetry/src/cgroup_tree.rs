//! The IO counters and settings of every cgroup, in one pass.
//!
//! Each cgroup is read through its open folder. So one that is removed meanwhile is left out, and is never
//! mixed with a later one of its name.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use isobench_model::dist::ReadWrite;
use isobench_model::units::{Bytes, Micros};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, fstat, openat, statat, statfs};

use crate::block::DeviceNumber;
use crate::cgroup::MOUNT_POINT;
use crate::{counters, pseudo_file};

pub const DEFAULT_WEIGHT: u32 = 100;
/// Any user with a cgroup of their own can nest without end. What lies deeper counts in its ancestors.
pub const MAX_DEPTH: usize = 32;
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// Far more than a line for each of a thousand disks.
const MAX_FILE: usize = 1 << 20;

/// Totals of a cgroup and all below it, on one disk.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IoCounters {
    pub bytes: ReadWrite<u64>,
    pub ios: ReadWrite<u64>,
    /// Of iocost's budget, while iocost is on.
    pub usage: Option<Micros>,
    /// These three also need `blkcg_debug_stats`.
    pub wait: Option<Micros>,
    pub in_debt: Option<Micros>,
    pub delayed: Option<Micros>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    /// Its place in the list. The root has none.
    pub parent: Option<usize>,
    /// The kernel gives no two cgroups the same one within a boot.
    pub inode: u64,
    /// `None` where the io controller is off, so that its IO counts as its parent's own.
    pub weight: Option<u32>,
    disk_weights: Vec<(DeviceNumber, u32)>,
    pub memory_low: Option<Bytes>,
    /// The time in which any of its tasks waited for IO, on any disk.
    pub io_pressure: Option<Micros>,
    disks: Vec<(DeviceNumber, IoCounters)>,
}

impl Node {
    pub fn weight_on(&self, disk: DeviceNumber) -> Option<u32> {
        self.disk_weights.iter().find(|(own, _)| *own == disk).map(|(_, weight)| *weight).or(self.weight)
    }

    pub fn counters_on(&self, disk: DeviceNumber) -> Option<IoCounters> {
        self.disks.iter().find(|(own, _)| *own == disk).map(|(_, counters)| *counters)
    }
}

/// The root first, and each cgroup before those below it. Empty where cgroup2 is not mounted.
pub fn read(root: &Path, disks: &[DeviceNumber]) -> Vec<Node> {
    let mount = pseudo_file::under(root, MOUNT_POINT);
    let is_live = statfs(&mount).is_ok_and(|found| found.f_type as u64 == libc::CGROUP2_SUPER_MAGIC as u64);
    let mut walk = Walk { disks, nodes: Vec::new(), text: vec![0; MAX_FILE], is_live };
    let is_unified = ["cgroup.controllers", "cgroup.subtree_control", "io.stat"]
        .iter()
        .any(|name| mount.join(name).exists());
    if let (true, Ok(folder)) = (is_unified, openat(CWD, &mount, FOLDER, Mode::empty())) {
        walk.visit(folder.as_fd(), Node::default(), 0);
    }
    walk.nodes
}

/// Its path from the root, with no slash in front.
pub fn path_of(nodes: &[Node], place: usize) -> String {
    let line = std::iter::successors(Some(&nodes[place]), |node| nodes.get(node.parent?));
    let mut names: Vec<&str> =
        line.filter(|node| node.parent.is_some()).map(|node| node.name.as_str()).collect();
    names.reverse();
    names.join("/")
}

struct Walk<'a> {
    disks: &'a [DeviceNumber],
    nodes: Vec<Node>,
    text: Vec<u8>,
    /// As opposed to a copy, which may lack any file.
    is_live: bool,
}

impl Walk<'_> {
    fn visit(&mut self, folder: BorrowedFd<'_>, mut node: Node, depth: usize) {
        let Ok(found) = fstat(folder) else { return };
        node.inode = found.st_ino;
        let wanted = self.disks;
        node.memory_low = self.file(folder, c"memory.low").and_then(size);
        if let Some(text) = self.file(folder, c"io.weight") {
            (node.weight, node.disk_weights) = weights(text);
        }
        node.disks = self.file(folder, c"io.stat").map(|text| io_stat(text, wanted)).unwrap_or_default();
        if !node.disks.is_empty() {
            node.io_pressure =
                self.file(folder, c"io.pressure").and_then(counters::pressure).map(|stalled| stalled.some);
        }
        // Files that are missing because it is going would read as settings that it does not have.
        if node.parent.is_some() && self.is_gone(folder) {
            return;
        }
        let place = self.nodes.len();
        self.nodes.push(node);
        // A folder without children has two links, and listing its many files would take most of the time.
        if found.st_nlink == 2 || depth == MAX_DEPTH {
            return;
        }
        for name in children(folder) {
            if let Ok(child) = openat(folder, &name, FOLDER | OFlags::NOFOLLOW, Mode::empty()) {
                let node = Node {
                    name: name.to_string_lossy().into_owned(),
                    parent: Some(place),
                    ..Node::default()
                };
                self.visit(child.as_fd(), node, depth + 1);
            }
        }
    }

    fn is_gone(&self, folder: BorrowedFd<'_>) -> bool {
        self.is_live && statat(folder, c"cgroup.procs", AtFlags::empty()).is_err()
    }

    fn file(&mut self, folder: BorrowedFd<'_>, name: &CStr) -> Option<&str> {
        let file =
            openat(folder, name, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty()).ok()?;
        // The kernel hands such a file over whole, and a second call to find its end would cost a fifth of the time.
        let length = rustix::io::read(file, &mut self.text[..]).ok()?;
        str::from_utf8(&self.text[..length]).ok().filter(|_| length < MAX_FILE)
    }
}

fn children(folder: BorrowedFd<'_>) -> Vec<CString> {
    let listed = Dir::read_from(folder).into_iter().flatten().map_while(Result::ok);
    let folders = listed.filter(|entry| matches!(entry.file_type(), FileType::Directory | FileType::Unknown));
    let mut names: Vec<_> = folders.map(|entry| entry.file_name().to_owned()).collect();
    names.retain(|name| ![c".", c".."].contains(&name.as_c_str()));
    names.sort();
    names
}

fn size(text: &str) -> Option<Bytes> {
    if text.trim() == "max" { Some(Bytes(u64::MAX)) } else { text.trim().parse().ok().map(Bytes) }
}

fn weights(text: &str) -> (Option<u32>, Vec<(DeviceNumber, u32)>) {
    let lines =
        || counters::keyed_lines(text).filter_map(|(key, weight)| Some((key, u32::try_from(weight).ok()?)));
    let of_disks = lines().filter_map(|(key, weight)| Some((DeviceNumber::parse(key)?, weight))).collect();
    (lines().find(|(key, _)| *key == "default").map(|(_, weight)| weight), of_disks)
}

/// By words, since some kernels end no line for a disk without IO.
fn io_stat(text: &str, wanted: &[DeviceNumber]) -> Vec<(DeviceNumber, IoCounters)> {
    let (mut all, mut is_wanted) = (Vec::<(DeviceNumber, IoCounters)>::new(), false);
    for word in text.split_ascii_whitespace() {
        let Some((key, value)) = word.split_once('=') else {
            let disk = DeviceNumber::parse(word).filter(|disk| wanted.contains(disk));
            is_wanted = disk.is_some();
            all.extend(disk.map(|disk| (disk, IoCounters::default())));
            continue;
        };
        let (true, Some((_, counters)), Ok(value)) = (is_wanted, all.last_mut(), value.parse()) else {
            continue;
        };
        match key {
            "rbytes" => counters.bytes.0 = value,
            "wbytes" => counters.bytes.1 = value,
            "rios" => counters.ios.0 = value,
            "wios" => counters.ios.1 = value,
            "cost.usage" => counters.usage = Some(Micros(value)),
            "cost.wait" => counters.wait = Some(Micros(value)),
            "cost.indebt" => counters.in_debt = Some(Micros(value)),
            "cost.indelay" => counters.delayed = Some(Micros(value)),
            _ => {}
        }
    }
    all.shrink_to_fit();
    all
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const DISK: DeviceNumber = DeviceNumber(8, 0);

    #[test]
    fn a_disks_own_weight_overrides_the_default() {
        let (weight, disk_weights) = weights("default 100\n8:0 500\n");
        let node = Node { weight, disk_weights, ..Node::default() };
        assert_eq!([DISK, DeviceNumber(8, 16)].map(|disk| node.weight_on(disk)), [Some(500), Some(100)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_disk_gets_its_own_counters_among_others(other in "(8:16|253:0)( (rbytes|cost.wait|x)=[0-9.]{0,22}){0,3}[ \n]", bytes: u64) {
            let all = io_stat(&format!("{other}8:0 rbytes={bytes} cost.vrate=80.55 cost.usage=7\n{other}"), &[DISK]);
            let own = IoCounters { bytes: ReadWrite(bytes, 0), usage: Some(Micros(7)), ..IoCounters::default() };
            prop_assert_eq!(all, [(DISK, own)]);
        }
    }
}
