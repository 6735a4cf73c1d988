//! Parameters that come with no measurement of isolation: a bare model, pasted lines, or an hwdb file.

mod hwdb_file;
mod lines;
mod values;
mod words;

use serde::Serialize;

use crate::hwdb;
use crate::iocost::{IocostParams, Model, Setting};
use crate::sysinfo::Drive;

/// The name of the one solution that a bare model gives.
pub const MODEL_ONLY: &str = "model";

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ImportError {
    pub line: usize,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    ModelResult,
    Lines,
    Hwdb,
    /// Parameters that were read from the kernel.
    Live,
}

/// What the source says of the disks that a set is for.
#[derive(Clone, Debug, PartialEq)]
pub enum DiskMatch {
    Unnamed,
    /// `MAJOR:MINOR`, on the machine and in the boot that the lines come from.
    Number(String),
    /// An hwdb entry's match lines.
    Names(Vec<String>),
}

/// The parameters for one disk, or one kind of disk.
#[derive(Clone, Debug, PartialEq)]
pub struct ParameterSet {
    pub disk_match: DiskMatch,
    /// The solutions, with the preferred one first. There is at least one.
    pub solutions: Vec<(String, IocostParams)>,
    /// What was filled in or left out while the set was read.
    pub notes: Vec<String>,
    /// The setting of lines that leave the model to the kernel. Their solution then shows the kernel's model of an SSD.
    pub automatic: Option<Setting>,
}

impl Form {
    /// Recognises pasted lines and hwdb files. Any other text, such as a result's, gives `None`.
    pub fn of(text: &str) -> Option<Self> {
        let start: String = text.split_whitespace().take(2).collect();
        if start.starts_with("[{") || start.starts_with("{\"") || start.starts_with("[]") {
            None
        } else if text.contains("IOCOST_MODEL_") || text.contains("IOCOST_SOLUTIONS") {
            Some(Self::Hwdb)
        } else {
            let is_assigned = |key: &&str| {
                text.match_indices(key).any(|(at, _)| text[at + key.len()..].trim_start().starts_with('='))
            };
            (text.contains("io.cost.") || ["bps", "iops", "pct", "lat", "enable"].iter().any(is_assigned))
                .then_some(Self::Lines)
        }
    }

    /// Returns at least one set.
    pub fn read(self, text: &str) -> Result<Vec<ParameterSet>, ImportError> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if self == Self::Hwdb { hwdb_file::read(&text) } else { lines::read(&text) }
    }

    pub fn disclaimer(self) -> &'static str {
        match self {
            Self::ModelResult => {
                "a model alone promises no isolation: it is the disk's peak speed, at which a neighbour may still hurt"
            }
            Self::Lines => {
                "io.cost lines alone promise no isolation: nothing in them shows that they fit this disk, or protect on it"
            }
            Self::Hwdb => {
                "an hwdb entry promises no isolation here: it holds none of the measurements behind it"
            }
            Self::Live => "what is in force promises no isolation until it is tested",
        }
    }
}

impl ParameterSet {
    pub fn lone(disk_match: DiskMatch, name: &str, params: IocostParams) -> Self {
        Self { disk_match, solutions: vec![(name.to_owned(), params)], notes: Vec::new(), automatic: None }
    }

    /// The drive's own speed, which an hwdb entry has as its `naive` solution.
    pub fn unscaled(&self) -> Option<Model> {
        self.solutions.iter().find(|(name, _)| name == "naive").map(|(_, params)| params.model)
    }

    /// Whether the set's match lines select `drive`, or `None` if the set names no drives.
    pub fn is_named_for(&self, drive: &Drive) -> Option<bool> {
        if let DiskMatch::Names(lines) = &self.disk_match { Some(hwdb::selects(lines, drive)) } else { None }
    }
}

impl std::fmt::Display for DiskMatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unnamed => f.write_str("a disk that is not named"),
            Self::Number(number) => write!(f, "the disk {number}"),
            Self::Names(lines) => match lines.first().map(|line| hwdb::patterns_of(line).ok_or(line)) {
                Some(Ok((model, "*"))) => write!(f, "a {model:?}"),
                Some(Ok((model, firmware))) => write!(f, "a {model:?} with firmware {firmware:?}"),
                other => {
                    write!(f, "the disks that match {}", other.and_then(Result::err).map_or("", |line| line))
                }
            },
        }
    }
}
