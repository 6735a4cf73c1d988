//! One writer for each result file.
//!
//! The file itself cannot carry the lock, as it is replaced at each save and may not exist yet. A
//! lock file would outlive a killed command. So the lock is on one byte of the folder, chosen by
//! the file's name. A folder takes only shared locks: a writer takes one, then looks for another's.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use std::{io, process, thread};

use crate::FileError;
use crate::write::{folder_of, follow_links};

/// Two commands that start together see each other and both step back, for different times.
const ATTEMPTS: u32 = 4;

/// Held until it is dropped or the process ends.
#[derive(Debug)]
pub struct WriteLock {
    _folder: File,
}

impl WriteLock {
    /// Take it before reading a file that will be written back.
    pub fn take(path: &Path) -> Result<Self, FileError> {
        let target = follow_links(path);
        let mut checksum = flate2::Crc::new();
        checksum.update(target.file_name().unwrap_or_default().as_bytes());
        for attempt in 1..=ATTEMPTS {
            let folder = File::open(folder_of(&target))
                .map_err(|cause| FileError::Write { path: path.to_owned(), cause })?;
            // A filesystem without locks is still worth writing to.
            if claim(&folder, checksum.sum() >> 1).unwrap_or(true) {
                return Ok(Self { _folder: folder });
            }
            drop(folder);
            thread::sleep(Duration::from_millis(u64::from(attempt * (1 + process::id() % 7))));
        }
        Err(FileError::Busy { path: path.to_owned() })
    }
}

/// Whether nobody else has claimed `byte`.
fn claim(folder: &File, byte: u32) -> io::Result<bool> {
    let control = |command, kind: libc::c_int| {
        // SAFETY: `flock` is plain integers, for which zero is valid.
        let mut range: libc::flock = unsafe { std::mem::zeroed() };
        (range.l_type, range.l_start, range.l_len) = (kind as _, byte as _, 1);
        // SAFETY: the descriptor is open, and both commands take a pointer to one `flock`.
        match unsafe { libc::fcntl(folder.as_raw_fd(), command, &raw mut range) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(libc::c_int::from(range.l_type)),
        }
    };
    control(libc::F_OFD_SETLK, libc::F_RDLCK)?;
    Ok(control(libc::F_OFD_GETLK, libc::F_WRLCK)? == libc::F_UNLCK)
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
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        std::fs::write(&file, "[]").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        for name in [&file, &link] {
            assert!(matches!(WriteLock::take(name), Err(FileError::Busy { .. })));
        }
        WriteLock::take(&other).unwrap();
        drop(held);
        WriteLock::take(&link).unwrap();
    }
}
