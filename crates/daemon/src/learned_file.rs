//! The file in which what was learned outlasts a reboot.

use std::path::Path;

use isobench_deploy::daemon::learned_path;
use isobench_deploy::{Adaptive, DeployError};
use isobench_governor::Learned;
use isobench_linux::journal::{self, DiskRef};
use isobench_model::units::Bytes;
use isobench_store::{self as store, FileError};
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file::under;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;
/// The file keeps this many disks, of which some may be absent.
const MOST_DISKS: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedFile {
    format_version: u32,
    disks: Vec<Entry>,
}

/// A hypervisor may give another disk the same serial number, so the model and the size have to match too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    disk: DiskRef,
    model: String,
    size: Bytes,
    /// A disk's number names it only in this boot.
    boot_id: String,
    learned: Learned,
}

#[derive(Deserialize)]
struct Head {
    format_version: u32,
}

impl Default for LearnedFile {
    fn default() -> Self {
        Self { format_version: FORMAT_VERSION, disks: Vec::new() }
    }
}

impl Entry {
    fn is_for(&self, disk: &Disk, disks: &[Disk], boot_id: &str) -> bool {
        self.disk.find_in(disks, self.boot_id == boot_id).is_some_and(|found| found.number == disk.number)
    }
}

impl LearnedFile {
    pub fn load(root: &Path) -> Result<Self, FileError> {
        let path = under(root, learned_path());
        if !path.exists() {
            return Ok(Self::default());
        }
        let text = store::read_text(&path)?;
        match (serde_json::from_str::<Self>(&text), serde_json::from_str(&text)) {
            (_, Ok(Head { format_version: version })) if version > FORMAT_VERSION => {
                Err(FileError::NewerFormat { path, version })
            }
            (Ok(file), _) if file.disks.iter().all(|entry| entry.learned.is_sound()) => Ok(file),
            (Ok(_), _) => {
                Err(FileError::Damaged { path, cause: "it has a figure that no disk can show".to_owned() })
            }
            (Err(error), _) => Err(FileError::Damaged { path, cause: store::brief(&error) }),
        }
    }

    pub(crate) fn save(&self, root: &Path) -> Result<(), DeployError> {
        Ok(store::replace_unfollowed(&under(root, learned_path()), |out| {
            Ok(serde_json::to_writer_pretty(out, self)?)
        })?)
    }

    /// What is known of one of the `disks`. New starting parameters overrule what was learned from others.
    pub fn of(&self, root: &Path, disk: &Disk, disks: &[Disk], adaptive: Adaptive) -> Learned {
        let boot_id = journal::boot_id(root).unwrap_or_default();
        let found = self.disks.iter().find(|entry| {
            entry.is_for(disk, disks, &boot_id)
                && (&entry.model, entry.size) == (&disk.model, disk.size)
                && adaptive.start.is_none_or(|start| entry.learned.start() == Some(start))
        });
        found.map_or_else(|| Learned::starting_from(adaptive.start), |entry| entry.learned.clone())
    }

    pub(crate) fn note(&mut self, root: &Path, disk: &Disk, disks: &[Disk], learned: &Learned) {
        let boot_id = journal::boot_id(root).unwrap_or_default();
        self.disks.retain(|entry| !entry.is_for(disk, disks, &boot_id));
        let (model, learned) = (disk.model.clone(), learned.clone());
        self.disks.insert(0, Entry { disk: DiskRef::of(disk), model, size: disk.size, boot_id, learned });
        self.disks.truncate(MOST_DISKS);
    }
}
