//! Follows a file down to the disks that hold it, by device number.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::block::{DeviceNumber, Disk};
use crate::mounts::Mount;
use crate::pseudo_file::{self, KernelError, entries, name_of};

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Layer {
    #[display("LVM")]
    Lvm,
    #[display("LUKS")]
    Luks,
    /// Any other device-mapper target.
    #[display("device-mapper")]
    Mapper,
    /// An md array with its level, such as `raid1`.
    #[display("md {_0}")]
    Md(String),
}

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// The kernel's name of the device that the filesystem is on, such as `dm-0`.
    pub top: String,
    /// The layers are listed from the top down.
    pub layers: Vec<Layer>,
    /// A filesystem that has no block device has no disks.
    pub disks: Vec<Disk>,
}

impl Stack {
    /// The stack under a device node, or else under the filesystem that holds `path`, which must be free of links.
    pub fn holding(root: &Path, path: &Path) -> Result<Self, KernelError> {
        let file = fs::metadata(path).map_err(|cause| KernelError::Read { path: path.to_owned(), cause })?;
        if file.file_type().is_block_device() {
            return Self::under(&[DeviceNumber::of(file.rdev()).sysfs(root)]);
        }
        let mount = Mount::holding(root, path)?;
        Self::of_filesystem(root, DeviceNumber::of(file.dev()), &mount.filesystem, &mount.source)
    }

    /// The stack under a filesystem of this device number and type, which was mounted from `source`.
    pub fn of_filesystem(
        root: &Path,
        number: DeviceNumber,
        kind: &str,
        source: &Path,
    ) -> Result<Self, KernelError> {
        let tops = match number.sysfs(root) {
            // A file on btrfs shows a device number that no disk has.
            _ if kind == "btrfs" => btrfs_members(root, source),
            top if top.exists() => vec![top],
            _ => Vec::new(),
        };
        Self::under(&tops)
    }

    /// The stack under the block devices that have these sysfs directories.
    pub fn under(tops: &[PathBuf]) -> Result<Self, KernelError> {
        let top = tops.first().and_then(|top| fs::canonicalize(top).ok()).unwrap_or_default();
        let mut stack = Self { top: name_of(&top), ..Self::default() };
        tops.iter().try_for_each(|top| stack.descend(top))?;
        Ok(stack)
    }

    pub fn is_on(&self, disk: &Disk) -> bool {
        self.disks.iter().any(|member| member.number == disk.number)
    }

    fn descend(&mut self, device: &Path) -> Result<(), KernelError> {
        let whole = if device.join("partition").exists() { device.join("..") } else { device.to_owned() };
        let layer =
            match (pseudo_file::read(whole.join("dm/uuid")), pseudo_file::read(whole.join("md/level"))) {
                (Ok(uuid), _) if uuid.starts_with("LVM-") => Layer::Lvm,
                (Ok(uuid), _) if uuid.starts_with("CRYPT-") => Layer::Luks,
                (Ok(_), _) => Layer::Mapper,
                (_, Ok(level)) => Layer::Md(level),
                _ => {
                    let disk = Disk::at(&whole)?;
                    if !self.is_on(&disk) {
                        self.disks.push(disk);
                    }
                    return Ok(());
                }
            };
        if !self.layers.contains(&layer) {
            self.layers.push(layer);
        }
        entries(&whole.join("slaves")).iter().try_for_each(|lower| self.descend(lower))
    }
}

/// The devices of the btrfs on `source`. If that is no node, as with `/dev/root`, there must be only one btrfs.
fn btrfs_members(root: &Path, source: &Path) -> Vec<PathBuf> {
    let number = fs::metadata(source).ok().map(|node| DeviceNumber::of(node.rdev()).to_string());
    let is_source = |member: &PathBuf| pseudo_file::read(member.join("dev")).ok() == number;
    let mut filesystems: Vec<_> =
        entries(&root.join("sys/fs/btrfs")).iter().map(|fs| entries(&fs.join("devices"))).collect();
    filesystems.retain(|members| !members.is_empty() && (number.is_none() || members.iter().any(is_source)));
    if filesystems.len() == 1 { filesystems.remove(0) } else { Vec::new() }
}
