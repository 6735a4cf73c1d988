//! What the sampler records each second.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::dist::ReadWrite;
pub use crate::groups::{CgroupSample, Group, Groups, SomeFull};
use crate::io_latency::IoHistogram;

use crate::load::Requests;
use crate::scenario::Name;
use crate::units::{Bytes, Micros, Seconds, UnixTime};

/// The percentiles in [`ServiceSample::latency`].
pub const REQUEST_PERCENTILES: [f64; 14] =
    [0.0, 1.0, 5.0, 10.0, 16.0, 50.0, 84.0, 90.0, 95.0, 99.0, 99.9, 99.99, 99.999, 100.0];
const P95: usize = 8;

/// A second with no completion counts as this many latency targets.
pub const STALL_PENALTY: f64 = 10.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The last second that the sample covers.
    pub at: UnixTime,
    /// The time since the sample before: about 1 unless seconds were missed.
    pub elapsed: Seconds,
    /// The service has a sample only while it is alive.
    pub service: Option<ServiceSample>,
    /// The hog has a sample only while it is alive.
    pub hog: Option<HogSample>,
    /// The time for which a user's service was blocked in the kernel, by samples of its threads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked: Option<Micros>,
    /// The requests of `try`'s service, while it has its load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requests: Option<Requests>,
    /// The bytes that each other living workload has moved since it started.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub progress: BTreeMap<Name, Bytes>,
    /// The vrate in percent, or `None` while iocost is off.
    #[serde(with = "crate::absent")]
    pub vrate: Option<f64>,
    pub io_latency: ReadWrite<IoHistogram>,
    /// Completions by the disk's own statistics, to check `io_latency` against.
    pub disk_ios: ReadWrite<u64>,
    #[serde(flatten)]
    pub groups: Groups,
    /// The values of [`crate::kernel_stats::VMSTAT`], in order.
    pub vmstat: Vec<Option<u64>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deaths: Vec<Death>,
    /// What else happened that makes these seconds worthless, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disturbances: Vec<String>,
    /// Outside IO names other people's cgroups, and so is never stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside: Option<OutsideIo>,
}

/// What the cgroups beside isobench's did on the disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutsideIo {
    /// The bytes written, or `None` where programs may run in the root cgroup, and so pass for the kernel.
    pub written: Option<Bytes>,
    /// The cgroup that read and wrote most, and how much.
    pub busiest: Option<(String, Bytes)>,
}

impl Sample {
    /// Requests completed per second; 0 for a service that is stalled or gone.
    pub fn rps(&self) -> f64 {
        self.per_second(self.service.as_ref().map_or(0, |service| service.completions) as f64)
    }

    /// The 95th percentile of request latency, with a stall scored against `target`.
    pub fn request_p95(&self, target: Seconds) -> Seconds {
        self.service.as_ref().and_then(ServiceSample::p95).unwrap_or(Seconds(STALL_PENALTY * target.0))
    }

    pub fn per_second(&self, amount: f64) -> f64 {
        if self.elapsed.0 > 0.0 { amount / self.elapsed.0 } else { 0.0 }
    }

    pub fn death_of(&self, workload: &Name) -> Option<&Death> {
        self.deaths.iter().find(|death| death.workload == *workload)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceSample {
    pub completions: u64,
    /// The latencies at [`REQUEST_PERCENTILES`], or none if nothing completed.
    pub latency: Vec<Micros>,
    pub footprint: Bytes,
    pub in_flight: u32,
    pub threads: u32,
    pub concurrency: f32,
    pub concurrency_cap: f32,
    /// The share of the footprint that requests reach at the present load.
    pub load_scale: f32,
}

impl ServiceSample {
    pub fn p95(&self) -> Option<Seconds> {
        self.latency.get(P95).map(|p95| p95.seconds())
    }
}

/// Totals since the hog started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HogSample {
    pub written: Bytes,
    /// The bytes that are behind schedule, and still to be written.
    pub debt: Bytes,
    /// The bytes that fell too far behind schedule, and were given up.
    pub lost: Bytes,
}

/// A workload that ended without being asked to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Death {
    pub workload: Name,
    pub cause: String,
    /// A kill by the watchdog is an outcome of the measurement rather than an accident.
    #[serde(default)]
    pub by_watchdog: bool,
}
