//! Where processes keep their data, by the files that they have open.
//!
//! No file is touched, since that would hang on a network filesystem whose server is gone.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::block::{DeviceNumber, Disk};
use crate::counters::keyed;
use crate::mounts::{Mount, unescape};
use crate::pseudo_file;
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

    /// What holds each data file that these processes have open. Only root sees another user's.
    /// A file that is only read may be a script, so such files count only where there are no others.
    pub fn of_processes(root: &Path, ids: impl Iterator<Item = u32>) -> Vec<Self> {
        let mut files = OpenFiles::under(root);
        let all = ids.take(MOST_PROCESSES).flat_map(|id| files.all_of(id)).filter(|file| is_data(&file.path));
        let (only_read, others): (Vec<_>, Vec<_>) =
            all.partition(|file| file.use_ == Use::Read && !file.is_direct);
        let mut found: Vec<Rc<Self>> =
            if others.is_empty() { only_read } else { others }.into_iter().map(|file| file.storage).collect();
        found.dedup_by(|one, other| Rc::ptr_eq(one, other));
        found.iter().map(|storage| Self::clone(storage)).collect()
    }

    /// A filesystem that no weight reaches has none.
    pub fn disks(&self) -> &[Disk] {
        if let Self::Disks(stack) = self { &stack.disks } else { &[] }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    /// The file is only appended to, as a log is.
    Append,
    Write,
    Both,
}

pub struct OpenFile {
    path: PathBuf,
    pub storage: Rc<Storage>,
    pub use_: Use,
    /// Whether its IO passes the page cache by, or it is a block device.
    is_direct: bool,
}

/// Follows open files to their storage, and each mount or device only once.
pub struct OpenFiles {
    root: PathBuf,
    mounts: HashMap<u64, Option<Rc<Storage>>>,
    devices: HashMap<u64, Option<Rc<Storage>>>,
}

impl OpenFiles {
    pub fn under(root: &Path) -> Self {
        Self { root: root.to_owned(), mounts: HashMap::new(), devices: HashMap::new() }
    }

    pub fn all_of(&mut self, process: u32) -> Vec<OpenFile> {
        let listed =
            fs::read_dir(self.root.join(format!("proc/{process}/fd"))).into_iter().flatten().flatten();
        listed
            .take(MOST_FILES)
            .filter_map(|entry| self.one(process, entry.file_name().to_str()?.parse().ok()?))
            .collect()
    }

    /// A pipe, a socket or a file in memory is `None`.
    pub fn one(&mut self, process: u32, descriptor: u32) -> Option<OpenFile> {
        let (root, folder) = (&self.root, self.root.join(format!("proc/{process}")));
        let link = folder.join(format!("fd/{descriptor}"));
        let path = fs::read_link(&link).ok().filter(|path| path.is_absolute())?;
        let about = pseudo_file::read(folder.join(format!("fdinfo/{descriptor}"))).ok()?;
        let is_device = path.starts_with("/dev");
        let storage = if is_device {
            let number = fs::metadata(&link).ok().filter(|node| node.file_type().is_block_device())?.rdev();
            self.devices.entry(number).or_insert_with(|| {
                Storage::on(Stack::under(&[DeviceNumber::of(number).sysfs(root)]).ok()?).map(Rc::new)
            })
        } else {
            let id = keyed(&about, "mnt_id")?;
            self.mounts.entry(id).or_insert_with(|| {
                Storage::of_mount(root, &pseudo_file::read(folder.join("mountinfo")).ok()?, id).map(Rc::new)
            })
        };
        let flags = about
            .lines()
            .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok())
            .unwrap_or_default();
        let use_ = match flags & libc::O_ACCMODE {
            libc::O_RDONLY => Use::Read,
            libc::O_WRONLY if flags & libc::O_APPEND != 0 => Use::Append,
            libc::O_WRONLY => Use::Write,
            _ => Use::Both,
        };
        Some(OpenFile {
            path,
            storage: storage.clone()?,
            use_,
            is_direct: is_device || flags & libc::O_DIRECT != 0,
        })
    }
}

fn is_data(path: &Path) -> bool {
    path.is_absolute() && path != Path::new("/") && !NOT_DATA.iter().any(|folder| path.starts_with(folder))
}
