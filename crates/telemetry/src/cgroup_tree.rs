//! The counters and settings of every cgroup, in one pass.
//!
//! Each cgroup is read through its open folder. So one that is removed meanwhile is left out, and is never
//! mixed with a later one of its name.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use isobench_model::units::Bytes;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, fstat, openat, statat, statfs};

use crate::block::DeviceNumber;
use crate::cgroup::{CgroupCounters, FILES, IO_PRESSURE, IO_STAT, MOUNT_POINT, size};
use crate::{counters, pseudo_file};

pub const DEFAULT_WEIGHT: u32 = 100;
/// Any user with a cgroup of their own can nest without end. Deeper cgroups count in their ancestors.
pub const MAX_DEPTH: usize = 32;
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// The limit in bytes, which is far more than a line for each of a thousand disks.
const MAX_FILE: usize = 1 << 20;

/// Which counters to read. Each file costs about as much time as another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// `io.stat`, and the IO pressure of a cgroup that has used one of the disks.
    Io,
    /// Memory, CPU and all pressure too.
    All,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    /// The parent's index in the list. The root has none.
    pub parent: Option<usize>,
    /// The kernel gives no two cgroups the same inode within a boot.
    pub inode: u64,
    /// The weight is `None` where the io controller is off, and the cgroup's IO then counts as its parent's.
    pub weight: Option<u32>,
    disk_weights: Vec<(DeviceNumber, u32)>,
    bfq_weights: Weights,
    /// The text of `io.max` and `io.latency`, if the cgroup has used a disk.
    limits: String,
    pub memory_low: Option<Bytes>,
    pub counters: CgroupCounters,
}

/// The default weight, and those of single disks.
type Weights = (Option<u32>, Vec<(DeviceNumber, u32)>);

impl Node {
    /// The weight that counts where the disk's scheduler is BFQ.
    pub fn bfq_weight_on(&self, disk: DeviceNumber) -> Option<u32> {
        let (usual, of_disks) = &self.bfq_weights;
        of_disks.iter().find(|(number, _)| *number == disk).map(|(_, weight)| *weight).or(*usual)
    }

    /// Each key of `io.max` and `io.latency` that has a value on this disk.
    pub fn limits_on(&self, disk: DeviceNumber) -> Vec<(&str, u64)> {
        let lines = self.limits.lines().filter_map(|line| line.strip_prefix(&format!("{disk} ")));
        let pairs = lines.flat_map(str::split_ascii_whitespace).filter_map(|word| word.split_once('='));
        pairs.filter_map(|(key, value)| Some((key, value.parse().ok()?))).collect()
    }

    pub fn weight_on(&self, disk: DeviceNumber) -> Option<u32> {
        self.disk_weights
            .iter()
            .find(|(number, _)| *number == disk)
            .map(|(_, weight)| *weight)
            .or(self.weight)
    }
}

/// Lists the root first, and each cgroup before its children. The list is empty if cgroup2 is not mounted.
pub fn read(root: &Path, disks: &[DeviceNumber], scope: Scope) -> Vec<Node> {
    let mount = pseudo_file::under(root, MOUNT_POINT);
    let is_live = statfs(&mount).is_ok_and(|found| found.f_type as u64 == libc::CGROUP2_SUPER_MAGIC as u64);
    let mut walk = Walk { disks, scope, nodes: Vec::new(), text: vec![0; MAX_FILE], is_live };
    let is_unified = ["cgroup.controllers", "cgroup.subtree_control", "io.stat"]
        .iter()
        .any(|name| mount.join(name).exists());
    if let (true, Ok(folder)) = (is_unified, openat(CWD, &mount, FOLDER, Mode::empty())) {
        walk.visit(folder.as_fd(), Node::default(), 0);
    }
    walk.nodes
}

/// A cgroup's path from the root, with no slash in front.
pub fn path_of(nodes: &[Node], index: usize) -> String {
    let line = std::iter::successors(Some(&nodes[index]), |node| nodes.get(node.parent?));
    let mut names: Vec<&str> =
        line.filter(|node| node.parent.is_some()).map(|node| node.name.as_str()).collect();
    names.reverse();
    names.join("/")
}

/// Whether a cgroup is `above`, or lies in it. The root's path is empty.
pub fn lies_in(cgroup: &str, above: &str) -> bool {
    above.is_empty()
        || cgroup.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Each cgroup above this one from the top down, without the root, and then the cgroup itself.
pub fn lineage(cgroup: &str) -> impl Iterator<Item = &str> {
    cgroup.match_indices('/').map(|(end, _)| &cgroup[..end]).chain([cgroup])
}

/// Leaves out what lies within each cgroup that `is_whole`, which has it in its own counters.
pub fn folded(nodes: Vec<Node>, is_whole: impl Fn(&str) -> bool) -> Vec<Node> {
    let (mut kept, mut open) = (Vec::new(), Vec::<Option<usize>>::new());
    for node in nodes {
        let parent = node.parent.map(|parent| open[parent]);
        if parent == Some(None) {
            open.push(None);
            continue;
        }
        kept.push(Node { parent: parent.flatten(), ..node });
        open.push(Some(kept.len() - 1).filter(|index| !is_whole(&path_of(&kept, *index))));
    }
    kept
}

struct Walk<'a> {
    disks: &'a [DeviceNumber],
    scope: Scope,
    nodes: Vec<Node>,
    text: Vec<u8>,
    /// Whether this is the kernel's tree, and not a copy, which may lack any file.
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
        let (files, is_brief): (&[_], _) = match self.scope {
            Scope::Io => (&[IO_STAT, IO_PRESSURE], true),
            Scope::All => (&FILES, false),
        };
        for (name, parse) in files {
            self.file(folder, name).into_iter().for_each(|text| parse(&mut node.counters, text, wanted));
            if is_brief && node.counters.disks.is_empty() {
                break;
            }
        }
        if self.scope == Scope::All {
            let hits = |text| counters::keyed(text, "high")?.checked_add(counters::keyed(text, "max")?);
            node.counters.memory_limit_hits = self.file(folder, c"memory.events.local").and_then(hits);
        }
        if node.weight.is_some() {
            node.bfq_weights = self.file(folder, c"io.bfq.weight").map(weights).unwrap_or_default();
        }
        for name in [c"io.max", c"io.latency"].into_iter().filter(|_| !node.counters.disks.is_empty()) {
            node.limits += self.file(folder, name).unwrap_or_default();
        }
        // A cgroup that is being removed has lost its files, which would read as settings that it lacks.
        if node.parent.is_some() && self.is_gone(folder) {
            return;
        }
        let index = self.nodes.len();
        self.nodes.push(node);
        // A folder without children has two links, and listing its many files would take most of the time.
        if found.st_nlink == 2 || depth == MAX_DEPTH {
            return;
        }
        for name in children(folder) {
            if let Ok(child) = openat(folder, &name, FOLDER | OFlags::NOFOLLOW, Mode::empty()) {
                let node = Node {
                    name: name.to_string_lossy().into_owned(),
                    parent: Some(index),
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

fn weights(text: &str) -> Weights {
    let lines =
        || counters::keyed_lines(text).filter_map(|(key, weight)| Some((key, u32::try_from(weight).ok()?)));
    let disk_weights =
        lines().filter_map(|(key, weight)| Some((DeviceNumber::parse(key)?, weight))).collect();
    (lines().find(|(key, _)| *key == "default").map(|(_, weight)| weight), disk_weights)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DISK: DeviceNumber = DeviceNumber(8, 0);

    #[test]
    fn a_disks_own_weight_overrides_the_default() {
        let (weight, disk_weights) = weights("default 100\n8:0 500\n");
        let node = Node { weight, disk_weights, ..Node::default() };
        assert_eq!([DISK, DeviceNumber(8, 16)].map(|disk| node.weight_on(disk)), [Some(500), Some(100)]);
    }
}
