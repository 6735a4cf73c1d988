//! Finds a hibernated system in a filesystem's swap files, and writes nothing.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use isobench_telemetry::pseudo_file::{self, KernelError};
use rustix::mount::MountFlags;

use super::content::{SWAP_HEADER_BYTES, is_hibernation};
use super::{FilesystemKind, Volume, node};

/// BLKROSET, which makes a block device read-only or writable.
const SET_READ_ONLY: libc::Ioctl = 0x125d;
/// Deep enough for `/var/lib/swap/swapfile` in a subvolume of btrfs.
const DEPTH: u32 = 5;
/// No system fits in less, and it spares reading most files.
const LEAST_BYTES: u64 = 16 << 20;

impl Volume {
    /// The swap files that hold a hibernated system. The volume is mounted on `target` meanwhile.
    pub fn hibernation_files(
        &self,
        kind: FilesystemKind,
        target: &Path,
    ) -> Result<Vec<PathBuf>, KernelError> {
        // Even a read-only mount of ext4 deletes orphaned files, unless the device refuses writes.
        self.set_read_only(true)?;
        let found = self
            .mount_with(MountFlags::RDONLY, kind.name(), target, kind.no_replay_options())
            .map(|mounted| find(mounted.path(), Path::new(""), DEPTH));
        self.set_read_only(false).and(found)
    }

    fn set_read_only(&self, is_read_only: bool) -> Result<(), KernelError> {
        let failure = |cause| KernelError::call(format!("set whether {} is read-only", self.name), cause);
        let (device, flag) =
            (File::open(node(&self.name)).map_err(failure)?, libc::c_int::from(is_read_only));
        // SAFETY: the descriptor is open, and this request only reads the int, which outlives it.
        match unsafe { libc::ioctl(device.as_raw_fd(), SET_READ_ONLY, &raw const flag) } {
            0 => Ok(()),
            _ => Err(failure(io::Error::last_os_error())),
        }
    }
}

fn find(root: &Path, folder: &Path, depth: u32) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in pseudo_file::entries(&root.join(folder)) {
        let Ok(kind) = fs::symlink_metadata(&path) else { continue };
        let name = folder.join(path.file_name().unwrap_or_default());
        if kind.is_dir() && depth > 1 {
            found.extend(find(root, &name, depth - 1));
        } else if kind.is_file() && kind.len() >= LEAST_BYTES && holds_hibernation(&path) {
            found.push(name);
        }
    }
    found
}

fn holds_hibernation(path: &Path) -> bool {
    let mut header = [0; SWAP_HEADER_BYTES];
    File::open(path).and_then(|file| file.read_exact_at(&mut header, 0)).is_ok() && is_hibernation(&header)
}
