//! The generator's file. It gets its name only once it is full, so a file of that name and a
//! fitting size can be reused, and reading it never meets a hole.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use isobench_model::dist::Direction;
use isobench_model::io_job::{FILL_TIME, LEAST_FILE};
use isobench_model::units::Bytes;
use rustix::fs::{FallocateFlags, IFlags};

use super::buffers::Buffers;
use super::{FILE_NAME, IogenError};

const PARTIAL_NAME: &str = "iogen.dat.partial";
const FILL_CHUNK: Bytes = Bytes::mib(8);
/// The space that is left free for the filesystem's own records.
const SPARE_SPACE: Bytes = Bytes::mib(16);

pub struct DataFile {
    pub file: File,
    pub size: Bytes,
    path: PathBuf,
}

impl DataFile {
    pub fn open_or_create(dir: &Path, size: Bytes, alignment: usize) -> Result<Self, IogenError> {
        let path = dir.join(FILE_NAME);
        // Looking before opening keeps a device of this name from being opened at all.
        let fits = |found: Metadata| {
            (size.min(LEAST_FILE)..=size).contains(&Bytes(found.len())) && found.blocks() * 512 >= found.len()
        };
        if inspect(&path)?.is_some_and(fits) {
            return Self::open(path, false);
        }
        remove(dir)?;
        check_space(dir, size)?;

        let partial = dir.join(PARTIAL_NAME);
        let made = Self::open(partial.clone(), true).and_then(|data| {
            let size = data.fill(size, alignment, FILL_TIME.duration())?;
            fs::rename(&partial, &path).map_err(failed("rename", &partial))?;
            // The commit would otherwise fall into the measurement.
            File::open(dir).and_then(|dir| dir.sync_all()).map_err(failed("sync", dir))?;
            Ok(Self { file: data.file, size, path })
        });
        if made.is_err() {
            // The first error is the one worth reporting.
            let _ = remove_ours(&partial);
        }
        made
    }

    /// Opens a whole disk for reading alone, so no job can harm it.
    pub fn open_device(path: &Path, size: Bytes) -> Result<Self, IogenError> {
        let file = OpenOptions::new().read(true).custom_flags(libc::O_DIRECT).open(path);
        Ok(Self { file: file.map_err(failed("open", path))?, size, path: path.to_owned() })
    }

    /// Turns the result of one IO into an error unless it moved all that was `wanted`.
    pub fn check(&self, offset: u64, wanted: usize, result: io::Result<usize>) -> Result<(), IogenError> {
        match result {
            Ok(moved) if moved == wanted => Ok(()),
            Ok(moved) => Err(IogenError::ShortIo { path: self.path.clone(), offset, moved, wanted }),
            Err(cause) => Err(IogenError::FailedIo { path: self.path.clone(), offset, cause }),
        }
    }

    fn open(path: PathBuf, create: bool) -> Result<Self, IogenError> {
        let flags = libc::O_DIRECT | libc::O_NOFOLLOW | libc::O_NOATIME | libc::O_NOCTTY;
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(create).mode(0o600).custom_flags(flags);
        let file = options.open(&path).map_err(|cause| match cause.raw_os_error() {
            Some(libc::EINVAL) => IogenError::NoDirectIo(path.clone()),
            _ => failed("open", &path)(cause),
        })?;
        let found = file.metadata().map_err(failed("inspect", &path))?;
        if !is_ours(&found) {
            return Err(IogenError::NotOurs(path));
        }
        Ok(Self { file, size: Bytes(found.len()), path })
    }

    /// Returns the size that the file reached.
    fn fill(&self, mut size: Bytes, alignment: usize, time: Duration) -> Result<Bytes, IogenError> {
        // Overwriting in place and lying in one piece are both wishes that a filesystem may refuse.
        // A lack of space shows in the writes.
        if let Ok(flags) = rustix::fs::ioctl_getflags(&self.file) {
            let _ = rustix::fs::ioctl_setflags(&self.file, (flags | IFlags::NOCOW) - IFlags::COMPRESSED);
        }
        let _ = rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, size.0);

        let chunk = FILL_CHUNK.min(size).0 as usize;
        let mut buffer = Buffers::new(1, chunk, alignment, Direction::Write)?;
        let start = Instant::now();
        for offset in (0..size.0).step_by(chunk) {
            if offset >= LEAST_FILE.0 && start.elapsed() >= time {
                size = Bytes(offset);
                self.file.set_len(offset).map_err(failed("shorten", &self.path))?;
                break;
            }
            let length = (size.0 - offset).min(chunk as u64) as usize;
            self.file.write_all_at(&buffer.bytes(0)[..length], offset).map_err(failed("fill", &self.path))?;
            buffer.randomize(0);
        }
        self.file.sync_all().map_err(failed("sync", &self.path)).map(|()| size)
    }
}

pub fn remove(dir: &Path) -> Result<(), IogenError> {
    [PARTIAL_NAME, FILE_NAME].into_iter().try_for_each(|name| remove_ours(&dir.join(name)))
}

fn remove_ours(path: &Path) -> Result<(), IogenError> {
    match inspect(path)? {
        Some(_) => fs::remove_file(path).map_err(failed("remove", path)),
        None => Ok(()),
    }
}

/// Returns `None` if nothing has this name, and an error if something that is not ours has it.
fn inspect(path: &Path) -> Result<Option<Metadata>, IogenError> {
    match fs::symlink_metadata(path) {
        Ok(found) if is_ours(&found) => Ok(Some(found)),
        Ok(_) => Err(IogenError::NotOurs(path.to_owned())),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(failed("inspect", path)(cause)),
    }
}

/// With a second link, writing would change a file of another name.
fn is_ours(found: &Metadata) -> bool {
    found.is_file() && found.nlink() == 1 && found.uid() == rustix::process::geteuid().as_raw()
}

fn check_space(dir: &Path, size: Bytes) -> Result<(), IogenError> {
    let free_space = || {
        let stats = rustix::fs::statvfs(dir).map_err(|errno| failed("inspect", dir)(errno.into()))?;
        Ok(Bytes(stats.f_bavail.saturating_mul(stats.f_frsize)))
    };
    let needed = size + SPARE_SPACE;
    if free_space()? >= needed {
        return Ok(());
    }
    // btrfs frees the space of a file just removed only at its next commit.
    File::open(dir).and_then(|dir| Ok(rustix::fs::syncfs(dir)?)).map_err(failed("sync", dir))?;
    match free_space()? {
        free if free >= needed => Ok(()),
        free => Err(IogenError::NoSpace { dir: dir.to_owned(), needed, free }),
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> IogenError {
    move |cause| IogenError::File { action, path: path.to_owned(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs direct IO and io_uring"]
    fn a_slow_disk_gets_a_shorter_file_which_is_then_reused() {
        let dir = tempfile::tempdir().unwrap();
        let (wanted, data) = (Bytes::gib(1), DataFile::open(dir.path().join(FILE_NAME), true).unwrap());
        assert_eq!(data.fill(wanted, 4096, Duration::ZERO).unwrap(), LEAST_FILE);
        assert_eq!(DataFile::open_or_create(dir.path(), wanted, 4096).unwrap().size, LEAST_FILE);
    }
}
