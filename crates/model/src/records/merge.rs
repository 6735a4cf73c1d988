//! The `merge-info` job, which says what went into the merged jobs after it. Its result is `true`.

use serde::{Deserialize, Serialize};

use crate::spec::Kind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeRecord {
    /// One entry for each merged job, in order.
    pub merges: Vec<MergeEntry>,
    /// resctl-bench's files have no verdicts.
    #[serde(default)]
    pub verdicts: Vec<SourceFate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeEntry {
    pub mid: MergeId,
    pub srcs: Vec<MergeSource>,
    pub rejects: Vec<(MergeSource, String)>,
    /// The groups that lost to this one.
    pub dropped: Vec<MergeEntry>,
}

/// What the runs of one group have in common, as far as resctl-bench looks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeId {
    pub kind: Kind,
    pub id: Option<String>,
    /// `major.minor` of the benchmark, its agent and its service.
    pub versions: Option<[String; 3]>,
    #[serde(with = "crate::absent")]
    pub mem_profile: Option<u32>,
    pub storage_model: Option<String>,
    /// The firmware, or `None` where its versions were pooled, as they always were in 2.1.
    pub storage_fwver: Option<String>,
    /// The sweep's properties.
    pub classifier: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeSource {
    pub file: String,
    pub kind: Kind,
    pub id: Option<String>,
}

/// What became of one source, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceFate {
    pub file: String,
    pub id: Option<String>,
    pub fate: Fate,
    pub reason: String,
    /// The index in `merges` of the job that a kept source went into.
    pub group: Option<usize>,
    /// The factor by which a kept source's vrates were multiplied.
    pub vrate_factor: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Kept,
    /// The source is sound, but a duplicate or not comparable with those kept.
    Dropped,
    /// The source is not to be trusted.
    Rejected,
}

impl Fate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Dropped => "dropped",
            Self::Rejected => "rejected",
        }
    }
}

impl SourceFate {
    pub fn new(source: &MergeSource, fate: Fate, reason: impl Into<String>) -> Self {
        let (file, id) = (source.file.clone(), source.id.clone());
        Self { file, id, fate, reason: reason.into(), group: None, vrate_factor: None }
    }
}

impl MergeRecord {
    /// The stored verdicts, or else what resctl-bench's entries tell.
    pub fn all_verdicts(&self) -> Vec<SourceFate> {
        if !self.verdicts.is_empty() {
            return self.verdicts.clone();
        }
        let mut verdicts = Vec::new();
        for (group, entry) in self.merges.iter().enumerate() {
            let kept = |source| SourceFate::new(source, Fate::Kept, "its scales are as measured");
            verdicts
                .extend(entry.srcs.iter().map(|source| SourceFate { group: Some(group), ..kept(source) }));
            let losers = entry.dropped.iter().flat_map(|loser| &loser.srcs);
            verdicts
                .extend(losers.map(|source| SourceFate::new(source, Fate::Dropped, "in a smaller group")));
            let rejects = [entry].into_iter().chain(&entry.dropped).flat_map(|entry| &entry.rejects);
            verdicts.extend(rejects.map(|(source, reason)| SourceFate::new(source, Fate::Rejected, reason)));
        }
        verdicts
    }
}

/// What a merged `iocost-tune` result was made of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    /// A digest of each run's model and samples, by which a later merge knows it again.
    pub runs: Vec<String>,
    pub firmwares: Vec<String>,
    pub warnings: Vec<String>,
    /// A merge of format 1 stores its failures only as warnings, from which they are read.
    #[serde(skip)]
    pub failures: Vec<PooledFailure>,
}

/// A verification of one of the runs that found its scale too generous.
#[derive(Clone, Debug, PartialEq)]
pub struct PooledFailure {
    pub scale: f64,
    pub checks: String,
}
