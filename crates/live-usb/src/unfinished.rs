//! The note that lies beside a result until it is whole, by which a run is found again after a reboot.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use isobench_linux::volume::Filesystem;
use isobench_store as store;
use isobench_telemetry::block::{Disk, Identity};
use isobench_telemetry::pseudo_file;
use serde::{Deserialize, Serialize};

const ENDING: &str = "unfinished";
const MAX_NAME_LENGTH: usize = 60;

/// Where a run measures. Cloned machines share a filesystem's UUID, so the disk counts too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    model: String,
    disk: Option<Identity>,
    filesystem: [u8; 16],
}

impl Place {
    pub fn of(disk: &Disk, filesystem: &Filesystem) -> Self {
        Self { model: disk.model.clone(), disk: disk.identity.clone(), filesystem: filesystem.uuid }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unfinished {
    /// The note's own name, less its ending.
    #[serde(skip)]
    stem: PathBuf,
    pub place: Place,
    /// While this is set, the run's scratch files may be on the disk.
    pub is_running: bool,
    pub reboots: u32,
}

impl Unfinished {
    /// Starts a note under a name that nothing in `folder` has.
    pub fn new(folder: &Path, place: Place) -> Self {
        let name = file_name(&place.model);
        let taken: Vec<String> = pseudo_file::entries(folder)
            .iter()
            .map(|path| pseudo_file::name_of(path).to_lowercase())
            .collect();
        let is_free =
            |stem: &String| !taken.iter().any(|name| name.starts_with(&(stem.to_lowercase() + ".")));
        let stem = (1..).map(|number| format!("{name}-{number}")).find(is_free).unwrap_or_default();
        Self { stem: folder.join(stem), place, is_running: false, reboots: 0 }
    }

    pub fn all_in(folder: &Path) -> Vec<Self> {
        let read = |path: &Path| -> Result<Self> {
            Ok(Self { stem: path.with_extension(""), ..serde_json::from_str(&store::read_text(path)?)? })
        };
        let complain = |path: &Path, error| {
            isobench_tui::notice(&format!("cannot resume by {}: {error:#}; delete it", path.display()));
        };
        let mut notes = pseudo_file::entries(folder);
        notes.retain(|path| path.extension().is_some_and(|ending| ending == ENDING));
        notes.iter().filter_map(|path| read(path).map_err(|error| complain(path, error)).ok()).collect()
    }

    pub fn name(&self) -> String {
        pseudo_file::name_of(&self.stem)
    }

    pub fn file(&self, ending: &str) -> PathBuf {
        self.stem.with_extension(ending)
    }

    pub fn save(&self) -> Result<()> {
        Ok(store::replace(&self.file(ENDING), |out| Ok(serde_json::to_writer(out, self)?))?)
    }

    pub fn remove(&self) -> Result<()> {
        fs::remove_file(self.file(ENDING))
            .with_context(|| format!("cannot remove {}", self.file(ENDING).display()))
    }
}

/// A drive may call itself anything.
fn file_name(model: &str) -> String {
    let words: Vec<&str> =
        model.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "disk".to_owned() } else { words.join("_").chars().take(MAX_NAME_LENGTH).collect() }
}

#[cfg(test)]
mod tests {
    use crate::unfinished::fs;
    use crate::*;

    #[test]
    fn a_new_run_takes_no_name_that_fat_would_confuse_with_an_old_one() {
        let folder = tempfile::tempdir().unwrap();
        let place = |model: &str| Place { model: model.to_owned(), disk: None, filesystem: [7; 16] };
        fs::write(folder.path().join("MY_SSD_1_0-1.JSON.GZ"), "").unwrap();
        fs::write(folder.path().join("torn.unfinished"), "{").unwrap();
        let run = Unfinished::new(folder.path(), place("../My SSD: 1.0\n"));
        assert_eq!(run.file("json.gz"), folder.path().join("My_SSD_1_0-2.json.gz"));
        assert_eq!(Unfinished::new(folder.path(), place("")).name(), "disk-1");

        run.save().unwrap();
        let found = Unfinished::all_in(folder.path());
        assert_eq!((found.len(), found[0].name(), &found[0].place), (1, run.name(), &run.place));
    }
}
