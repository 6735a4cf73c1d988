//! The `protection` benchmark: how the service fares beside a memory hog.

use serde::{Deserialize, Serialize};

use super::ResourceStat;
use crate::dist::{Dist, LatencyTable, ReadWrite, Reports};
use crate::extension::Extension;
use crate::percentile::{Criterion, Percentile};
use crate::units::{Bytes, Seconds, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProtectionRecord {
    pub scenarios: Vec<ScenarioRecord>,
    #[serde(rename = "isobench", default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Extension>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScenarioRecord {
    MemHog(HogRecord),
    MemHogTune(HogTuneRecord),
}

impl ScenarioRecord {
    pub fn tuning(&self) -> Option<&HogTuneRecord> {
        if let Self::MemHogTune(tuning) = self { Some(tuning) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HogRecord {
    pub period: Span,
    pub base_period: Span,
    pub base_rps: f64,
    pub runs: Vec<HogRun>,
}

/// The window that is scored runs from the first report's time to the last one's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HogRun {
    pub failed: Option<RunFailure>,
    pub first_hog_rep: HogReport,
    pub last_hog_rep: HogReport,
    pub last_hog_mem: Bytes,
}

/// The time planned, the time until the service died, and why it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunFailure(pub Seconds, pub Seconds, pub String);

/// The hog never reads, so the `r` fields stay 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HogReport {
    /// RFC 3339.
    pub timestamp: String,
    pub wbps: Bytes,
    pub rbps: Bytes,
    pub wbytes: Bytes,
    pub rbytes: Bytes,
    pub wdebt: Bytes,
    pub rdebt: Bytes,
    pub wloss: Bytes,
    pub rloss: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HogTuneRecord {
    pub period: Span,
    pub base_period: Span,
    #[serde(default = "HogTuneRecord::default_isol_pct")]
    pub isol_pct: Percentile,
    #[serde(default = "HogTuneRecord::default_isol_thr")]
    pub isol_thr: f64,
    /// The run that passed, or else the last one that ran to its end.
    pub final_run: Option<HogRecord>,
    pub final_size: Option<Bytes>,
}

impl HogTuneRecord {
    fn default_isol_pct() -> Percentile {
        Criterion::default().percentile
    }

    fn default_isol_thr() -> f64 {
        Criterion::default().threshold
    }

    pub fn criterion(&self) -> Criterion {
        Criterion { percentile: self.isol_pct, threshold: self.isol_thr }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProtectionResult {
    pub scenarios: Vec<ScenarioResult>,
    pub combined_mem_hog: Option<HogResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScenarioResult {
    MemHog(HogResult),
    MemHogTune(HogTuneResult),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HogTuneResult {
    pub final_run: Option<HogResult>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HogResult {
    pub base_rps: f64,
    pub base_lat: Seconds,
    pub base_lat_stdev: Seconds,
    pub isol: Dist,
    pub lat_imp: Dist,
    pub work_csv: f64,
    pub fail_ratio: f64,
    pub fail_msgs: Vec<String>,
    pub iolat: ReadWrite<LatencyTable>,
    pub root_rstat: ResourceStat,
    pub work_rstat: ResourceStat,
    pub sys_rstat: ResourceStat,
    pub nr_reports: Reports,
    pub periods: Vec<Span>,
    pub hog_periods: Vec<Span>,
    pub vrate: f64,
    pub vrate_stdev: f64,
    /// These four fields are device time at vrate 100.
    pub io_usage: Seconds,
    pub io_unused: Seconds,
    pub hog_io_usage: Seconds,
    pub hog_io_loss: Seconds,
    pub hog_bytes: Bytes,
    pub hog_lost_bytes: Bytes,
}
