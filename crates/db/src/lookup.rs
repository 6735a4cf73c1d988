//! Finds the entry for a disk or for a typed name.

use std::path::{Path, PathBuf};

use isobench_analysis::tune::Solve;
use isobench_model::hwdb;
use isobench_model::imported::Form;

use isobench_model::job::Job;
use isobench_model::sysinfo::Drive;

use isobench_resctl::file;
use serde::Serialize;

use crate::catalog::Catalog;
use crate::index::{DriveEntry, Index};
use crate::layout::{INDEX_FILE, is_output};

use crate::words::{folded, has_words};
use crate::{DbError, hwdb_index};

/// A database, or a build of one.
pub struct Directory {
    pub index: Index,
    results: Results,
}

enum Results {
    Built(PathBuf),
    Merged(Catalog),
    Hwdb(PathBuf),
}

pub enum Query<'a> {
    Disk(&'a Drive),
    Named { model: &'a str, firmware: Option<&'a str> },
}

#[derive(Serialize)]
pub struct Answer<'a> {
    /// A typed name has no device.
    pub device: Option<String>,
    pub model: String,
    pub firmware: Option<String>,
    pub entry: Option<&'a DriveEntry>,
    /// Why there is no entry, or how it may fit badly.
    pub notes: Vec<String>,
}

impl Directory {
    /// `path` may also be an hwdb file or a build's index, which alone is enough for all but [`Self::jobs_of`].
    pub fn open(path: &Path, solve: Solve) -> Result<Self, DbError> {
        let index = if is_output(path) { path.join(INDEX_FILE) } else { path.to_owned() };
        if index.exists() && !index.is_dir() {
            let text = isobench_store::read_text(&index)?;
            if Form::of(&text) == Some(Form::Hwdb) {
                let sets = Form::Hwdb
                    .read(&text)
                    .map_err(|cause| DbError::BadHwdb { path: index.clone(), cause })?;
                return Ok(Self { index: hwdb_index::index(&sets), results: Results::Hwdb(index) });
            }
            return Ok(Self {
                index: Index::parse(&index, &text)?,
                results: Results::Built(index.with_file_name("")),
            });
        }
        let catalog = Catalog::read(path, solve, None)?;
        Ok(Self { index: catalog.index(), results: Results::Merged(catalog) })
    }

    pub fn is_built(&self) -> bool {
        matches!(self.results, Results::Built(_))
    }

    /// The merged result behind an entry.
    pub fn jobs_of(&self, entry: &DriveEntry) -> Result<Vec<Job>, DbError> {
        Ok(match &self.results {
            Results::Built(folder) => file::load(&folder.join(entry.result_file()))?,
            Results::Hwdb(path) => return Err(DbError::NoResults(path.clone())),
            Results::Merged(catalog) => {
                let merged = catalog.drives.iter().filter(|drive| drive.entry.id == entry.id);
                merged.flat_map(|drive| drive.jobs.clone()).collect()
            }
        })
    }

    /// One answer, or for a name without a firmware one for each that is known. A name that no model has
    /// finds those that have its words.
    pub fn find(&self, query: &Query<'_>, any_firmware: bool) -> Vec<Answer<'_>> {
        let mut same_model: Vec<&DriveEntry> =
            self.index.drives.iter().filter(|entry| query.is_model(entry)).collect();
        if let (Query::Named { model, .. }, []) = (query, &same_model[..]) {
            same_model.extend(self.index.drives.iter().filter(|entry| has_words(&entry.model, model)));
        }
        same_model.sort_by_key(|entry| entry.rank);
        let mut exact: Vec<&DriveEntry> =
            same_model.iter().copied().filter(|entry| query.is_firmware(entry)).collect();
        if matches!(query, Query::Disk(_)) {
            exact.truncate(1);
        }
        let others =
            || same_model.iter().map(|entry| format!("{:?}", entry.firmware)).collect::<Vec<_>>().join(", ");
        // Where a name may be cut, only the firmware tells an 860 EVO from an 860 QVO.
        match same_model.iter().find(|entry| !entry.drive.model_may_be_cut()) {
            _ if !exact.is_empty() => {
                exact.into_iter().map(|entry| query.answer(Some(entry), None)).collect()
            }
            Some(best) if any_firmware => {
                vec![query.answer(Some(best), Some("this entry is for another firmware".to_owned()))]
            }
            Some(_) => {
                let note =
                    format!("it was measured only with firmware {}; --any-firmware takes that", others());
                vec![query.answer(None, Some(note))]
            }
            None => vec![query.answer(None, Some(self.advice(query)))],
        }
    }

    fn advice(&self, query: &Query<'_>) -> String {
        let model = match query {
            Query::Disk(disk) if !disk.has_name() => return "it has no model name to look up".to_owned(),
            Query::Disk(disk) if !disk.name_identifies() => {
                return "it is a virtual or cloud disk, whose name does not tell its speed; `isobench tune` measures it"
                    .to_owned();
            }
            _ => query.model(),
        };
        let is_near = |entry: &&DriveEntry| has_words(&entry.model, model) || has_words(model, &entry.model);
        let mut near: Vec<String> =
            self.index.drives.iter().filter(is_near).map(|entry| format!("{:?}", entry.model)).collect();
        near.dedup();
        match near.is_empty() {
            true => "it is not in the database; `isobench tune` measures it".to_owned(),
            false => format!("it is not in the database, which has {}", near.join(", ")),
        }
    }
}

impl Query<'_> {
    fn model(&self) -> &str {
        match self {
            Self::Disk(disk) => disk.model(),
            Self::Named { model, .. } => model,
        }
    }

    fn is_model(&self, entry: &DriveEntry) -> bool {
        match self {
            Self::Disk(disk) if !entry.hwdb_lines.is_empty() => hwdb::selects(&entry.hwdb_lines, disk),
            Self::Disk(disk) => entry.drive.is_same_model(disk),
            Self::Named { model, .. }
                if !entry.hwdb_lines.is_empty() && hwdb::matches(&entry.model, model) =>
            {
                true
            }
            Self::Named { model, .. } => {
                entry.drive.spellings().iter().any(|names| folded(&names.model) == folded(model))
            }
        }
    }

    fn is_firmware(&self, entry: &DriveEntry) -> bool {
        match self {
            Self::Disk(disk) => !entry.hwdb_lines.is_empty() || entry.drive.covers_firmware_of(disk),
            Self::Named { firmware, .. } => firmware.is_none_or(|typed| {
                folded(typed) == folded(&entry.firmware)
                    || (!entry.hwdb_lines.is_empty() && hwdb::matches(&entry.firmware, typed))
            }),
        }
    }

    fn answer<'a>(&self, entry: Option<&'a DriveEntry>, note: Option<String>) -> Answer<'a> {
        let (disk, firmware) = match self {
            Self::Disk(disk) => (Some(*disk), Some(disk.firmware())),
            Self::Named { firmware, .. } => (None, *firmware),
        };
        let odd = entry
            .zip(disk)
            .filter(|(entry, disk)| entry.hwdb_lines.is_empty() && entry.drive.differs_in_size(disk));
        let odd = odd.map(|(entry, disk)| {
            format!("the drive measured held {}, and this one {}", entry.drive.size, disk.size)
        });
        Answer {
            device: disk.map(|disk| disk.device.clone()),
            model: self.model().to_owned(),
            firmware: firmware.map(str::to_owned),
            entry,
            notes: note.into_iter().chain(odd).collect(),
        }
    }
}
