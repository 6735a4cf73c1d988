//! A disk's partitions and what they hold, for a machine on which nothing is mounted yet.

mod content;
mod swap_files;

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use isobench_model::units::Bytes;
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file::{self, KernelError};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

pub use self::content::{Content, Filesystem, FilesystemKind};
use crate::program::run;

const SECTOR: u64 = 512;
/// BLKRRPART, which has the kernel read a disk's partition table again.
const REREAD_PARTITIONS: libc::Ioctl = 0x125f;

/// A partition, or a disk that has none.
#[derive(Clone, Debug)]
pub struct Volume {
    /// The kernel's name, such as `sda2`.
    pub name: String,
    pub size: Bytes,
    pub content: Content,
}

impl Volume {
    /// Lists a disk's volumes by partition number. It reads superblocks, and writes nothing.
    pub fn all_on(disk: &Disk) -> Vec<Self> {
        let whole = Self::read(&disk.name, disk.size);
        let mut partitions: Vec<(u32, Self)> = pseudo_file::entries(&disk.number.sysfs(Path::new("/")))
            .iter()
            .filter_map(|path| {
                let number = pseudo_file::read_number(path.join("partition")).ok()?;
                let sectors: u64 = pseudo_file::read_number(path.join("size")).ok()?;
                Some((number, Self::read(&pseudo_file::name_of(path), Bytes(sectors.saturating_mul(SECTOR)))))
            })
            .collect();
        // Half of a mirror shows the mirror's partitions, and writing to one would split the two.
        if partitions.is_empty() || whole.content == Content::RaidMember {
            return vec![whole];
        }
        partitions.sort_by_key(|(number, _)| *number);
        partitions.into_iter().map(|(_, volume)| volume).collect()
    }

    fn read(name: &str, size: Bytes) -> Self {
        let content = read_content(&node(name), size).unwrap_or(Content::Other("unreadable"));
        Self { name: name.to_owned(), size, content }
    }

    pub fn mount(&self, kind: &str, target: &Path, options: &CStr) -> Result<Mounted, KernelError> {
        self.mount_with(MountFlags::empty(), kind, target, options)
    }

    fn mount_with(
        &self,
        access: MountFlags,
        kind: &str,
        target: &Path,
        options: &CStr,
    ) -> Result<Mounted, KernelError> {
        let flags =
            access | MountFlags::NOATIME | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        let purpose = if access.contains(MountFlags::RDONLY) { "reading" } else { "writing" };
        fs::create_dir_all(target)
            .and_then(|()| Ok(mount(node(&self.name), target, kind, flags, options)?))
            .map_err(|cause| KernelError::call(format!("mount {} for {purpose}", self.name), cause))?;
        Ok(Mounted(target.to_owned()))
    }
}

fn node(name: &str) -> PathBuf {
    Path::new("/dev").join(name)
}

fn read_content(path: &Path, size: Bytes) -> io::Result<Content> {
    let (file, length) = (File::open(path)?, content::END_BYTES.min(size.0));
    let (mut head, mut tail) = (vec![0; length as usize], vec![0; length as usize]);
    file.read_exact_at(&mut head, 0)?;
    file.read_exact_at(&mut tail, size.0 - length)?;
    Ok(Content::of(&head, &tail, size))
}

/// A mounted volume, which is unmounted on drop.
pub struct Mounted(PathBuf);

impl Mounted {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn free_space(&self) -> Bytes {
        rustix::fs::statvfs(&self.0).map_or(Bytes(0), |fs| Bytes(fs.f_bavail.saturating_mul(fs.f_frsize)))
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        rustix::fs::sync();
        let _ = unmount(&self.0, UnmountFlags::empty());
    }
}

/// Destroys all that `disk` holds, and leaves one empty btrfs on the whole of it.
pub fn erase(disk: &Disk) -> Result<Volume, KernelError> {
    let path = node(&disk.name);
    run("mkfs.btrfs", &["--force", "--quiet", "--metadata", "single", &path.to_string_lossy()])?;
    let device = File::open(&path).map_err(|cause| KernelError::Read { path, cause })?;
    // SAFETY: the descriptor is open, and this request takes no argument.
    if unsafe { libc::ioctl(device.as_raw_fd(), REREAD_PARTITIONS) } != 0 {
        let action = format!("drop the old partitions of {}", disk.name);
        return Err(KernelError::call(action, io::Error::last_os_error()));
    }
    Ok(Volume::read(&disk.name, disk.size))
}

#[cfg(test)]
mod tests;
