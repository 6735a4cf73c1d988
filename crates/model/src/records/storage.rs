//! The `storage` benchmark: how much memory the disk can stand in for.

use serde::{Deserialize, Serialize};

use super::ResourceStat;
use crate::dist::{LatencyTable, ReadWrite, Reports};
use crate::extension::Extension;
use crate::service::HashdParams;
use crate::sysinfo::MemorySizes;
use crate::units::{Bytes, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StorageRecord {
    pub period: Span,
    /// Each loop's deciding round.
    pub final_mem_probe_periods: Vec<Span>,
    pub base_hashd_knobs: HashdParams,
    pub mem: MemorySizes,
    /// Bytes, one for each loop.
    pub mem_usages: Vec<f64>,
    pub mem_sizes: Vec<f64>,
    #[serde(rename = "isobench", default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Extension>,
}

impl StorageRecord {
    pub const SMALLEST_OF_SHARE: f64 = 0.8;

    /// Where a sweep's search for a protected footprint gives up.
    pub fn smallest_to_protect(&self) -> Bytes {
        self.mem.share.scaled(Self::SMALLEST_OF_SHARE).min(self.base_hashd_knobs.footprint())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StorageResult {
    /// MOF: mean size over mean usage.
    pub mem_offload_factor: f64,
    pub mem_usage: Bytes,
    pub mem_usage_stdev: Bytes,
    pub mem_size: Bytes,
    pub mem_size_stdev: Bytes,
    pub all_rstat: ResourceStat,
    pub final_rstat: ResourceStat,
    pub iolat: ReadWrite<LatencyTable>,
    pub nr_reports: Reports,
}
