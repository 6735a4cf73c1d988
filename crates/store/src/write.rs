//! Replacing a file atomically.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::RwLock;

use rustix::fs::{Mode, OFlags};

use crate::FileError;

/// How the name of a file begins while it is being written.
pub const DRAFT_PREFIX: &str = ".isobench-";
/// This lock is held for reading while a draft exists.
pub(crate) static DRAFTING: RwLock<()> = RwLock::new(());
const NEW_FILE_MODE: u32 = 0o644;
const PRIVATE_MODE: u32 = 0o600;

/// Fails now if [`replace`] would fail for want of a folder or of permission.
pub fn check_writable(path: &Path) -> Result<(), FileError> {
    let trial = tempfile::tempfile_in(folder_of(&follow_links(path)));
    trial.map(drop).map_err(|cause| FileError::Write { path: path.to_owned(), cause })
}

/// Who may read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Everybody may, unless the file that it replaces was closed to them.
    Usual,
    /// Only its owner may, who is whoever called sudo.
    Private,
}

impl Access {
    /// What is made from a private file is private too.
    pub fn of_derived(sources: &[&Path]) -> Self {
        let is_private = |source: &&Path| {
            fs::metadata(source).is_ok_and(|file| file.is_file() && file.mode() & 0o044 == 0)
        };
        if sources.iter().any(is_private) { Self::Private } else { Self::Usual }
    }
}

/// Whatever happens, `path` ends up holding either all of the old content or all of the new.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), FileError> {
    replace_at(&follow_links(path), Access::Usual, write)
        .map_err(|cause| FileError::Write { path: path.to_owned(), cause })
}

/// Replaces a file whose name the user did not choose. Unlike in [`replace`], a link there is an error.
pub fn replace_unfollowed(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), FileError> {
    replace_as(path, Access::Usual, write)
}

/// As [`replace_unfollowed`], with this access.
pub fn replace_as(
    path: &Path,
    access: Access,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), FileError> {
    replace_at(path, access, write).map_err(|cause| FileError::Write { path: path.to_owned(), cause })
}

fn replace_at(
    target: &Path,
    access: Access,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let old = fs::symlink_metadata(target).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Renaming over a file needs no permission on it, so its owner's wish is checked here.
    // The old file stays open to the end, or FAT would free its blocks while the disk's folder still names them.
    let open_old = || {
        rustix::fs::open(
            target,
            OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )
    };
    let _old_file = old.is_some().then(open_old).transpose()?;
    let folder = folder_of(target);
    let mut drafts = tempfile::Builder::new();
    let mode = if access == Access::Private { PRIVATE_MODE } else { NEW_FILE_MODE };
    drafts.prefix(DRAFT_PREFIX).permissions(fs::Permissions::from_mode(mode));
    let _drafting = DRAFTING.read();
    let draft = drafts.tempfile_in(folder)?;
    fill(draft.as_file(), old.as_ref().filter(|_| access == Access::Usual), write)?;
    if access == Access::Private {
        // Only root can give a file away, and FAT has no owners.
        let _ = fchown(draft.as_file(), env::var("SUDO_UID").ok().and_then(|id| id.parse().ok()), None);
    }
    let file = draft.persist(target)?;
    // On FAT, only this points the new name at the new blocks.
    file.sync_all()?;
    File::open(folder)?.sync_all()
}

/// Makes it last through a power cut that `path` has come or gone, where its filesystem can. A sync of the whole machine
/// would push a backup's dirty pages at the service's disk, and may never end beside one that goes on writing.
pub fn sync_name(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

fn fill(
    draft: &File,
    old: Option<&fs::Metadata>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if let Some(old) = old {
        // Somebody else's file must not decide who may write to ours.
        let allowed = if old.uid() == draft.metadata()?.uid() { 0o777 } else { NEW_FILE_MODE };
        draft.set_permissions(fs::Permissions::from_mode(old.mode() & allowed))?;
    }
    let mut out = BufWriter::new(draft);
    write(&mut out)?;
    out.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()
}

/// A link counts only if its owner owns the file too, so that none can lead root to another's file.
pub fn follow_links(path: &Path) -> PathBuf {
    let link = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_symlink);
    let target = link.and_then(|link| {
        fs::canonicalize(path)
            .ok()
            .filter(|target| fs::symlink_metadata(target).is_ok_and(|file| file.uid() == link.uid()))
    });
    target.unwrap_or_else(|| path.to_owned())
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("r.json");
        fs::write(&path, "old").unwrap();
        let failed = replace(&path, |out| out.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into())));
        assert!(failed.unwrap_err().to_string().contains("r.json"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_link_is_followed_only_where_the_user_named_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        fs::write(&file, "old").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        assert!(replace_unfollowed(&link, |out| out.write_all(b"planted")).is_err());
        assert_eq!(fs::read_to_string(&file).unwrap(), "old");
        replace(&link, |out| out.write_all(b"new")).unwrap();
        assert!(link.is_symlink() && fs::read_to_string(&file).unwrap() == "new");
    }
}
