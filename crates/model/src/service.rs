//! The settings of the request service.

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Seconds};

/// The share of the footprint that is page cache; the rest is heap.
pub const FILE_SHARE: f64 = 0.25;

/// What sizing finds, under the result file's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HashdParams {
    pub hash_size: Bytes,
    pub rps_max: u32,
    /// The range that was searched.
    pub mem_size: Bytes,
    /// The footprint as a share of `mem_size`.
    pub mem_frac: f64,
    pub chunk_pages: u32,
    pub fake_cpu_load: bool,
}

impl HashdParams {
    pub fn footprint(&self) -> Bytes {
        self.mem_size.scaled(self.mem_frac)
    }
}

/// The settings that are fixed for the life of one service process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceConfig {
    pub max_footprint: Bytes,
    /// Mean bytes read from files by a request. It touches 2.3 times as much heap.
    pub hash_size: Bytes,
    pub chunk_pages: u32,
    /// The rate of full load, which scales the footprint and the log lines.
    pub rps_max: u32,
    pub fake_cpu_load: bool,
    /// The share of a request's bytes that its thread holds a buffer for, under fake CPU load.
    pub buffer_share: f64,
    /// Mean sleep of a request.
    pub sleep: Seconds,
    /// Mean sleep that stands in for hashing under fake CPU load.
    pub fake_hash_time: Seconds,
    /// The target for the 95th percentile of request latency.
    pub latency_target: Seconds,
    pub data_file_size: Bytes,
    pub log_bps: Bytes,
    /// How much of the log is kept.
    pub log_size: Bytes,
    /// A warm service keeps its heap when shrinking, and begins each new setting with the threads that it needs.
    pub warm: bool,
}

/// What can change while the service runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceLoad {
    pub footprint: Bytes,
    /// The request rate. `None` is as fast as the latency target allows, with accesses spread evenly: the CPU
    /// calibration.
    pub rps: Option<f64>,
}
