//! One writer for each result file.
//!
//! The file itself cannot carry the lock, as it is replaced at each save and may not exist yet. So a
//! hidden file beside it does. One that a killed command has left holds no lock, and is used again.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::{FlockOperation, Mode, OFlags, flock};

use crate::FileError;
use crate::write::{DRAFT_PREFIX, DRAFTING, folder_of, follow_links};

static HELD: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn held() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Prepares for a signal to end the process: finishes the files that are being written, begins no
/// other, and removes its lock files.
pub fn wind_up() {
    std::mem::forget(DRAFTING.write());
    std::mem::take(&mut *held()).iter().for_each(|path| _ = fs::remove_file(path));
}

/// The lock is held until it is dropped or the process ends.
#[derive(Debug)]
pub struct WriteLock {
    path: PathBuf,
    _file: File,
}

impl WriteLock {
    /// Take the lock before reading a file that will be written back.
    pub fn take(path: &Path) -> Result<Self, FileError> {
        let (target, mut checksum) = (follow_links(path), flate2::Crc::new());
        // The name itself may be too long to add to.
        checksum.update(target.file_name().unwrap_or_default().as_bytes());
        Self::at(folder_of(&target).join(format!("{DRAFT_PREFIX}{:08x}.lock", checksum.sum()))).map_err(
            |cause| match cause.kind() {
                io::ErrorKind::WouldBlock => FileError::Busy { path: path.to_owned() },
                _ => FileError::Write { path: path.to_owned(), cause },
            },
        )
    }

    fn at(path: PathBuf) -> io::Result<Self> {
        let flags = OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        // NFS locks only a file that is open for writing, but another user's can only be read.
        let open = |access| rustix::fs::open(&path, flags | access, Mode::from(0o644));
        let file = File::from(open(OFlags::RDWR).or_else(|_| open(OFlags::RDONLY))?);
        flock(&file, FlockOperation::NonBlockingLockExclusive)?;
        // The lock file's last holder may have removed it between the opening and the locking.
        let is_named =
            fs::symlink_metadata(&path).ok().map(|named| named.ino()) == Some(file.metadata()?.ino());
        if !is_named {
            return Self::at(path);
        }
        held().insert(path.clone());
        Ok(Self { path, _file: file })
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        if held().remove(&self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn one_file_has_one_writer_under_any_of_its_names() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link, other] = ["r.json", "link.json", "other.json"].map(|name| folder.path().join(name));
        let held = WriteLock::take(&file).unwrap();

        std::fs::write(&file, "[]").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        for name in [&file, &link] {
            assert!(matches!(WriteLock::take(name), Err(FileError::Busy { .. })));
        }
        WriteLock::take(&other).unwrap();
        drop(held);
        WriteLock::take(&link).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
