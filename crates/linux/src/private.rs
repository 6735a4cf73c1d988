//! Files and folders that root can trust: its own, not links, and not writable by others.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Whether `path` exists. Fails if it does and someone else could have put it there or changed it.
pub fn exists(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => check(&found?).map(|()| true),
    }
}

fn check(found: &Metadata) -> io::Result<()> {
    let flaw = if found.is_symlink() {
        "it is a symbolic link"
    } else if ![0, rustix::process::geteuid().as_raw()].contains(&found.uid()) {
        "it belongs to another user"
    } else if found.mode() & WRITABLE_BY_OTHERS != 0 {
        "others can write to it"
    } else {
        return Ok(());
    };
    Err(io::Error::other(format!("{flaw}, so isobench does not trust it; look at it, and remove it")))
}

/// A new folder for its owner alone. Working through the handle is safe even if others can rename it.
pub fn make_folder(path: &Path) -> io::Result<File> {
    DirBuilder::new().mode(0o700).create(path)?;
    open_folder(path)
}

pub fn open_folder(path: &Path) -> io::Result<File> {
    let folder = File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path)?;
    check(&folder.metadata()?).map(|()| folder)
}

/// A name for an open file or folder that no renaming can redirect.
pub fn path_of(folder: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), folder.as_raw_fd()).into()
}
