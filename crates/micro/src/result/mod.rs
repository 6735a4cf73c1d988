//! The result of `isobench micro`, which has a file of its own. Its keys are a promise: see
//! `docs/micro.md`.

mod bench;
mod conditions;
mod figure;

use isobench_model::extension::{Provenance, Warning};
use isobench_model::lab_disk::LabDisk;
use isobench_model::units::{Bytes, Seconds, UnixTime};
use serde::{Deserialize, Serialize};

pub use self::bench::Bench;
pub use self::conditions::{Cache, Conditions, CoreKind};
pub use self::figure::{Estimate, Evidence, Figure, Percentile, Tail, Unit};

/// What the `format` key holds.
pub const FORMAT: &str = "isobench-micro";
/// The layout of a [`MicroResult`].
pub const FORMAT_VERSION: u32 = 1;
/// This version changes only when measurements stop being comparable.
pub const METHOD_VERSION: u32 = 1;
/// The metric of the one entry that a benchmark leaves when it could not run at all.
pub const WHOLE_BENCH: &str = "all";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MicroResult {
    pub format: String,
    pub format_version: u32,
    /// The version of the program that measured the result.
    pub version: String,
    pub started: UnixTime,
    pub duration: Seconds,
    pub origin: MicroOrigin,
    pub conditions: Conditions,
    pub warnings: Vec<Warning>,
    /// The entries, in the order of [`Bench::ALL`].
    pub results: Vec<Entry>,
    pub curves: Vec<Curve>,
}

impl MicroResult {
    pub fn entry(&self, bench: Bench, metric: &str) -> Option<&Entry> {
        self.results.iter().find(|entry| entry.key() == (bench, metric))
    }

    pub fn figure(&self, bench: Bench, metric: &str) -> Option<&Figure> {
        self.entry(bench, metric)?.figure()
    }

    pub fn curve(&self, bench: Bench, metric: &str) -> Option<&Curve> {
        self.curves.iter().find(|curve| curve.key() == (bench, metric))
    }
}

/// Where and how a result was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MicroOrigin {
    pub provenance: Provenance,
    pub lab_disk: Option<LabDisk>,
    pub method_version: u32,
    /// Unoptimised code was timed.
    pub debug_build: bool,
    pub quick: bool,
    pub rounds: u32,
    /// The address that the network benchmarks spoke to, if not loopback's own.
    pub peer: Option<String>,
    /// The size of the files of `file-read` and `file-write`, if one was asked for.
    pub file_size: Option<Bytes>,
}

impl std::fmt::Display for MicroOrigin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let length = if self.quick { "quick " } else { "" };
        write!(f, "{}, {} {length}rounds", self.provenance.name(), self.rounds)?;
        self.lab_disk.iter().try_for_each(|disk| write!(f, ", lab disk {disk}"))?;
        self.peer.iter().try_for_each(|peer| write!(f, ", peer {peer}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub bench: Bench,
    pub metric: String,
    #[serde(flatten)]
    pub outcome: EntryState,
}

impl Entry {
    pub fn measured(bench: Bench, metric: impl Into<String>, figure: Figure) -> Self {
        Self { bench, metric: metric.into(), outcome: EntryState::Measured(Box::new(figure)) }
    }

    pub fn skipped(bench: Bench, metric: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { bench, metric: metric.into(), outcome: EntryState::Skipped { skipped: reason.into() } }
    }

    /// The key is the same in every run that measured the same thing.
    pub fn key(&self) -> (Bench, &str) {
        (self.bench, &self.metric)
    }

    pub fn figure(&self) -> Option<&Figure> {
        match &self.outcome {
            EntryState::Measured(figure) => Some(figure),
            EntryState::Skipped { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "an entry needs either unit, median, interval and samples, or skipped")]
pub enum EntryState {
    Measured(Box<Figure>),
    Skipped { skipped: String },
}

/// One quantity by size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub bench: Bench,
    pub metric: String,
    pub unit: Unit,
    pub by: Across,
    /// The points, by rising size.
    pub points: Vec<Point>,
}

impl Curve {
    pub fn key(&self) -> (Bench, &str) {
        (self.bench, &self.metric)
    }
}

/// What a curve's sizes are of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Across {
    WorkingSet,
    SendSize,
    ReadSize,
    FileSize,
}

impl Across {
    pub fn label(self) -> &'static str {
        match self {
            Self::WorkingSet => "working set",
            Self::SendSize => "send size",
            Self::ReadSize => "read size",
            Self::FileSize => "file size",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub size: Bytes,
    #[serde(flatten)]
    pub estimate: Estimate,
}

impl Point {
    pub fn figure(&self, unit: Unit) -> Figure {
        Figure { size: Some(self.size), ..Figure::new(unit, self.estimate) }
    }
}
