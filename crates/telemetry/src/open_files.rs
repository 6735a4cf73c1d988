//! Where processes keep their data, by the files that they have open.
//!
//! No file is touched, since that would hang on a network filesystem whose server is gone.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::block::DeviceNumber;
use crate::counters::keyed;
use crate::mounts::{Mount, unescape};
use crate::pseudo_file::{self, entries, name_of};
use crate::stack::Stack;

/// These hold programs, settings and logs, which do not say where a service's data is.
const NOT_DATA: [&str; 13] = [
    "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/run", "/tmp", "/var/tmp", "/var/log", "/var/run",
    "/proc", "/sys",
];
/// The IO of these filesystems reaches a disk of this machine in the root cgroup's name, or not at all.
const UNREACHABLE: [&str; 12] =
    ["zfs", "nfs", "nfs4", "cifs", "smb3", "ceph", "9p", "virtiofs", "lustre", "afs", "fuse", "fuseblk"];
/// A service's first processes and files show its disks as well as all would.
const MOST_PROCESSES: usize = 64;
const MOST_FILES: usize = 1024;

#[derive(Clone, Debug)]
pub enum Storage {
    Disks(Stack),
    /// No weight reaches the IO of this type of filesystem.
    Unreachable {
        filesystem: String,
        point: PathBuf,
    },
}

impl Storage {
    /// What holds this folder, unless that is memory or the folder is no place for data.
    pub fn of_folder(root: &Path, folder: &Path) -> Option<Self> {
        let is_unreachable = |path: &Path| {
            Mount::holding(root, path)
                .ok()
                .and_then(|mount| Self::unreachable(&mount.filesystem, mount.point))
        };
        is_data(folder).then_some(())?;
        is_unreachable(folder).or_else(|| {
            let folder = fs::canonicalize(folder).ok()?;
            is_unreachable(&folder).or_else(|| Self::on(Stack::holding(root, &folder).ok()?))
        })
    }

    /// One entry for each filesystem or block device that these processes have open. Only root sees another user's.
    /// A file that is only read may be a script, so such files count only where there are no others.
    pub fn of_processes(root: &Path, ids: impl Iterator<Item = String>) -> Vec<Self> {
        let (mut all, mut only_read, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for process in ids.take(MOST_PROCESSES).map(|id| root.join("proc").join(id)) {
            let mounts = pseudo_file::read(process.join("mountinfo")).unwrap_or_default();
            for descriptor in entries(&process.join("fd")).iter().take(MOST_FILES) {
                let Some(file) = fs::read_link(descriptor).ok().filter(|file| is_data(file)) else {
                    continue;
                };
                if file.starts_with("/dev") {
                    let is_new = seen.insert(file.display().to_string());
                    all.extend(is_new.then(|| Self::on(Stack::holding(root, &file).ok()?)).flatten());
                    continue;
                }
                let about =
                    pseudo_file::read(process.join("fdinfo").join(name_of(descriptor))).unwrap_or_default();
                let flags = about
                    .lines()
                    .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
                let is_only_read =
                    flags.is_some_and(|flags| flags & (libc::O_ACCMODE | libc::O_DIRECT) == libc::O_RDONLY);
                let id = keyed(&about, "mnt_id").filter(|id| seen.insert(format!("{id} {is_only_read}")));
                let list = if is_only_read { &mut only_read } else { &mut all };
                list.extend(id.and_then(|id| Self::of_mount(root, &mounts, id)));
            }
        }
        if all.is_empty() { only_read } else { all }
    }

    /// `table` is a process's `mountinfo`.
    fn of_mount(root: &Path, table: &str, id: u64) -> Option<Self> {
        let line = table.lines().find(|line| line.split(' ').next() == Some(&id.to_string()))?;
        let (mount, filesystem) = line.split_once(" - ")?;
        let ([_, _, number, _, point, ..], [kind, source, ..]) =
            (&mount.split(' ').collect::<Vec<_>>()[..], &filesystem.split(' ').collect::<Vec<_>>()[..])
        else {
            return None;
        };
        Self::unreachable(kind, unescape(point).into()).or_else(|| {
            Self::on(
                Stack::of_filesystem(root, DeviceNumber::parse(number)?, kind, unescape(source).as_ref())
                    .ok()?,
            )
        })
    }

    fn on(stack: Stack) -> Option<Self> {
        (!stack.disks.is_empty()).then_some(Self::Disks(stack))
    }

    fn unreachable(filesystem: &str, point: PathBuf) -> Option<Self> {
        UNREACHABLE
            .contains(&filesystem.split('.').next()?)
            .then(|| Self::Unreachable { filesystem: filesystem.to_owned(), point })
    }
}

fn is_data(path: &Path) -> bool {
    path.is_absolute() && path != Path::new("/") && !NOT_DATA.iter().any(|folder| path.starts_with(folder))
}
