//! What isobench adds to a record, under the `isobench` key that resctl-bench ignores.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::baseline::Baseline;
use crate::io_job::{IoJob, IoOutcome};
use crate::lab_disk::LabDisk;
use crate::profile::Profile;
pub use crate::provenance::Provenance;
use crate::sample::Sample;
use crate::search::Search;

use crate::units::{Bytes, Seconds, Span};

/// The layout of an [`Extension`].
pub const FORMAT_VERSION: u32 = 2;
/// This version changes only when measurements stop being comparable.
pub const METHOD_VERSION: u32 = 3;
/// While dm-crypt's work queues are on, no scale protects under LUKS.
pub const LUKS_CURE: &str = "turn dm-crypt's work queues off: cryptsetup refresh --persistent --perf-no_read_workqueue \
                             --perf-no_write_workqueue NAME";
/// This version string keeps our runs from being pooled with resctl-bench's.
pub const BENCH_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " isobench");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extension {
    pub format_version: u32,
    pub origin: Origin,
    pub warnings: Vec<Warning>,
    /// Only an `iocost-params` job has a baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// Only an `iocost-qos` job that chose its own vrates has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adaptive: Option<AdaptiveSweep>,
    /// Only an `iocost-qos` job that searched for the cliff has this. Such a job has no probes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// The footprints that were tried, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<Trial>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub io_runs: Vec<IoRun>,
    /// The samples, in time order. An `iocost-qos` job keeps them in each probe's `stor` and `prot`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
}

impl Extension {
    pub fn new(origin: Origin) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            origin,
            warnings: Vec::new(),
            baseline: None,
            adaptive: None,
            search: None,
            trials: Vec::new(),
            io_runs: Vec::new(),
            samples: Vec::new(),
        }
    }
}

/// The times cover all of `tune`, over every command that added to the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdaptiveSweep {
    pub budget: Seconds,
    /// The time spent on the sweep or the search alone.
    pub spent: Seconds,
    /// Earlier releases could split a sweep among machines, and named each part so: `1/2`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<String>,
}

/// Where and how a job was measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub provenance: Provenance,
    pub lab_disk: Option<LabDisk>,
    /// A run in the lab has no host storage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostStorage>,
    pub method_version: u32,
    pub profile: Profile,
}

/// What a host's run was measured on. It holds nothing that names one machine or one drive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostStorage {
    pub drive: String,
    pub firmware: String,
    pub size: Bytes,
    pub filesystem: String,
    /// ext4's `ordered`, `writeback`, `journal` or `none`.
    pub journal_mode: Option<String>,
    /// The layers between the filesystem and the disk, from the top down.
    pub layers: Vec<String>,
}

impl fmt::Display for HostStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.filesystem)?;
        self.journal_mode.iter().try_for_each(|mode| write!(f, " (journal: {mode})"))?;
        self.layers.iter().try_for_each(|layer| write!(f, " on {layer}"))
    }
}

impl Origin {
    /// Whether this release can add to a job with this origin.
    pub fn has_current_method(&self) -> bool {
        self.method_version == METHOD_VERSION
    }

    /// Whether the disk's speed was provisioned, as far as its kind tells.
    pub fn has_capped_disk(&self) -> bool {
        matches!(self.provenance, Provenance::Virtual | Provenance::Emulated)
            && self.lab_disk.is_none_or(|disk| disk.preset.is_none())
    }

    /// Whether jobs of the two origins may share one file, and use each other's parameters.
    pub fn is_comparable_with(&self, other: &Self) -> bool {
        let key = |origin: &Self| {
            (
                origin.provenance.kind_of_run(),
                origin.lab_disk,
                origin.method_version,
                origin.profile.essentials(),
            )
        };
        key(self) == key(other) && self.host == other.host
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, profile {}", self.provenance.name(), self.profile.name.to_string().escape_debug())?;
        self.lab_disk.map_or(Ok(()), |disk| write!(f, ", lab disk {disk}"))
    }
}

/// A doubt about a measurement. The text says what to try.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub kind: WarningKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WarningKind {
    CpuBound,
    MissedSamples,
    LatencyCount,
    MissedRequirement,
    Retried,
    ProbeFailed,
    SearchLimit,
    VrateNotReached,
    KernelChanged,
    ModelsDisagree,
    /// Something about the host that bears on the figures.
    Caveat,
    Throttled,
    SlowEngine,
    /// The IO generator was the limit, so the model is too low.
    GeneratorBound,
    Unsteady,
    NonLinear,
    Drift,
    /// A kind from a later release.
    #[serde(other)]
    Other,
}

/// One footprint that a search tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub period: Span,
    pub footprint: Bytes,
    pub passed: bool,
    pub finding: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IoRun {
    pub job: IoJob,
    pub outcome: IoOutcome,
}
