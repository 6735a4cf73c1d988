//! The undo journal. A change is on disk here before it is made.
//!
//! A run and a deliberate `apply` have a file each, so that ending a run only ever deletes, which
//! works on a full disk. The daemon's file is in memory, so that it never waits for a disk.

mod change;

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use isobench_store as store;
use isobench_store::{FileError, WriteLock};
use isobench_telemetry::{KernelError, pseudo_file};
use serde::{Deserialize, Serialize};

pub use self::change::{Change, DiskRef, SWAP_FILE};
use crate::private;

/// The journal's folder, which is also the default work directory.
pub const STATE_DIR: &str = "/var/lib/isobench";
/// The daemon's journal and its report are here, and go with the boot.
pub const RUN_DIR: &str = "/run/isobench";
/// Format 2 only adds to format 1.
const FORMAT_VERSION: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("another isobench command is changing this machine; wait for it, or stop it with Ctrl-C")]
    Busy,
    #[error("cannot use {path}: {cause}")]
    Unusable { path: PathBuf, cause: io::Error },
    #[error("{path} is not an undo journal ({cause}); restore it from a copy, or undo by hand and delete it")]
    Damaged { path: PathBuf, cause: String },
    #[error("{path} is from a later isobench; upgrade, then run `isobench restore`")]
    Newer { path: PathBuf },
    #[error("not everything could be put back; mend this, then run `isobench restore`:\n  {}", .0.join("\n  "))]
    Incomplete(Vec<String>),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Kernel(#[from] KernelError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A run's changes are undone when it ends, or else by the next run.
    Run,
    /// Applied changes are undone by `restore` alone.
    Apply,
    /// The daemon's changes outlast it, and are undone once it is removed.
    Daemon,
    /// So do those of the daemon's thread that follows containers and pods.
    Follower,
}

#[derive(Serialize, Deserialize)]
struct Content {
    format_version: u32,
    entries: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    boot_id: String,
    change: Change,
}

/// The holder of the journal is the only isobench that changes this machine.
pub struct Journal {
    root: PathBuf,
    _lock: WriteLock,
}

fn folder_of(root: &Path, owner: Owner) -> PathBuf {
    pseudo_file::under(
        root,
        if matches!(owner, Owner::Daemon | Owner::Follower) { RUN_DIR } else { STATE_DIR },
    )
}

fn file_of(root: &Path, owner: Owner) -> PathBuf {
    folder_of(root, owner).join(match owner {
        Owner::Run => "undo-run.json",
        Owner::Apply => "undo-apply.json",
        Owner::Daemon => "undo-daemon.json",
        Owner::Follower => "undo-follower.json",
    })
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> JournalError {
    move |cause| JournalError::Unusable { path: path.to_owned(), cause }
}

impl Journal {
    /// `root` is `/` outside tests.
    pub fn lock(root: &Path) -> Result<Self, JournalError> {
        let dir = pseudo_file::under(root, STATE_DIR);
        private::exists(&dir).map_err(unusable(&dir))?;
        Self::holding(root, &dir)
    }

    /// Each of the daemon's journals has a lock of its own, since it runs beside other commands.
    pub fn lock_for_daemon(root: &Path, owner: Owner) -> Result<Self, JournalError> {
        let dir = folder_of(root, owner);
        DirBuilder::new().mode(0o755).recursive(true).create(&dir).map_err(unusable(&dir))?;
        Self::holding(root, &file_of(root, owner))
    }

    fn holding(root: &Path, path: &Path) -> Result<Self, JournalError> {
        match WriteLock::take(path) {
            Err(FileError::Busy { .. }) => Err(JournalError::Busy),
            lock => Ok(Self { root: root.to_owned(), _lock: lock? }),
        }
    }

    /// Whether there is anything to undo. It needs neither the lock nor root.
    pub fn is_pending(root: &Path, owner: Owner) -> bool {
        fs::symlink_metadata(file_of(root, owner)).is_ok()
    }

    /// What this owner has done, oldest first, each with whether that was in this boot. It needs
    /// neither the lock nor root.
    pub fn entries(root: &Path, owner: Owner) -> Result<Vec<(Change, bool)>, JournalError> {
        let boot_id = boot_id(root).unwrap_or_default();
        Ok(read(root, owner)?.into_iter().map(|entry| (entry.change, entry.boot_id == boot_id)).collect())
    }

    /// Returns once the entries would survive a power cut. They are undone last to first.
    pub fn record(&self, owner: Owner, changes: &[Change]) -> Result<(), JournalError> {
        let (mut entries, boot_id) = (read(&self.root, owner)?, boot_id(&self.root)?);
        entries
            .extend(changes.iter().map(|change| Entry { boot_id: boot_id.clone(), change: change.clone() }));
        let dir = folder_of(&self.root, owner);
        let made = DirBuilder::new().mode(0o755).recursive(true).create(&dir);
        made.and_then(|()| File::open(dir.join(".."))?.sync_all()).map_err(unusable(&dir))?;
        self.write(owner, entries).inspect_err(|_| self.tidy(owner))
    }

    /// Puts these entries in place of all earlier ones, so that a daemon's journal does not grow as cgroups come and go.
    pub fn replace(&self, owner: Owner, changes: impl Iterator<Item = Change>) -> Result<(), JournalError> {
        let boot_id = boot_id(&self.root)?;
        self.write(owner, changes.map(|change| Entry { boot_id: boot_id.clone(), change }).collect())
    }

    /// Returns a line for each thing put back. What fails stays in the journal, and the rest goes on.
    pub fn undo(&self, owner: Owner) -> Result<Vec<String>, JournalError> {
        let (boot_id, path) = (boot_id(&self.root)?, file_of(&self.root, owner));
        let (mut done, mut problems, mut left) = (Vec::new(), Vec::new(), Vec::new());
        for entry in read(&self.root, owner)?.into_iter().rev() {
            match entry.change.undo(&self.root, entry.boot_id == boot_id) {
                Ok(line) => {
                    done.extend(line);
                    // A power cut could otherwise keep the journal's deletion, and lose this one.
                    if let Some(made) = entry.change.made_path() {
                        store::sync_name(&pseudo_file::under(&self.root, made));
                    }
                    // These have to be undone again once the files that are left have gone.
                    let follows_files = matches!(
                        entry.change,
                        Change::Folder { .. }
                            | Change::Reload { .. }
                            | Change::HwdbIndex { .. }
                            | Change::Limit { .. }
                    );
                    if follows_files && !left.is_empty() {
                        left.insert(0, entry);
                    }
                }
                Err(error) => {
                    problems.push(error.to_string());
                    left.insert(0, entry);
                }
            }
        }
        if !left.is_empty() {
            // If this fails too, the whole journal stays, and undoing twice does no harm.
            let _ = self.write(owner, left);
            return Err(JournalError::Incomplete(problems));
        }
        if Self::is_pending(&self.root, owner) {
            fs::remove_file(&path).map_err(unusable(&path))?;
        }
        self.tidy(owner);
        Ok(done)
    }

    /// Removes drafts that a killed command left, and then the folder if nothing else is in it.
    fn tidy(&self, owner: Owner) {
        let dir = folder_of(&self.root, owner);
        change::remove_drafts(&dir);
        let _ = fs::remove_dir(dir);
    }

    fn write(&self, owner: Owner, entries: Vec<Entry>) -> Result<(), JournalError> {
        let content = Content { format_version: FORMAT_VERSION, entries };
        Ok(store::replace_unfollowed(&file_of(&self.root, owner), |out| {
            Ok(serde_json::to_writer_pretty(out, &content)?)
        })?)
    }
}

pub fn boot_id(root: &Path) -> Result<String, KernelError> {
    pseudo_file::read(root.join("proc/sys/kernel/random/boot_id"))
}

fn read(root: &Path, owner: Owner) -> Result<Vec<Entry>, JournalError> {
    let path = file_of(root, owner);
    if !private::exists(&path).map_err(unusable(&path))? {
        return Ok(Vec::new());
    }
    let damaged = |error| JournalError::Damaged { path: path.clone(), cause: store::brief(&error) };
    let value: serde_json::Value = serde_json::from_str(&store::read_text(&path)?).map_err(damaged)?;
    if value["format_version"].as_u64() > Some(FORMAT_VERSION.into()) {
        return Err(JournalError::Newer { path });
    }
    Ok(Content::deserialize(value).map_err(damaged)?.entries)
}
