//! What the IO generator is asked to do, and what it measured.

use serde::{Deserialize, Serialize};

use crate::dist::Direction;
use crate::units::{Bytes, Seconds};

/// On a slow disk, the generator's file ends at what was written in this time, but not before [`LEAST_FILE`].
pub const FILL_TIME: Seconds = Seconds(30.0);
pub const LEAST_FILE: Bytes = Bytes::mib(256);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pattern {
    Sequential,
    Random,
}

/// One run of direct IO on the generator's own file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct IoJob {
    pub direction: Direction,
    pub pattern: Pattern,
    /// The largest size of the file. See [`FILL_TIME`].
    pub file_size: Bytes,
    /// The size of an IO, which is rounded up to a multiple of the disk's logical block size.
    pub block: Bytes,
    /// Threads that submit IO.
    pub jobs: u32,
    /// IOs in flight for each thread.
    pub depth: u32,
    /// The ramp runs first and is not counted, so that a burst allowance is spent.
    pub ramp: Seconds,
    pub duration: Seconds,
    /// The tail runs last and is not counted, so that a job beside this one never has the disk to itself.
    #[serde(default)]
    pub tail: Seconds,
    /// How far along each thread of a sequential job starts, so that a job can go on from another.
    #[serde(default)]
    pub skip: Bytes,
    /// IOs per second for all threads together.
    pub iops_cap: Option<f64>,
}

/// The IOs that completed within a job's duration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IoOutcome {
    /// `io_uring`, or `threads` where that is unavailable.
    pub engine: String,
    /// The block size really used.
    pub block: Bytes,
    pub ios: u64,
    pub elapsed: Seconds,
    /// User and system time of the generator over `elapsed`.
    pub cpu: Seconds,
    /// Latencies run from submission to completion.
    pub latency_p50: Seconds,
    pub latency_p95: Seconds,
}

impl IoOutcome {
    pub fn is_by_io_uring(&self) -> bool {
        self.engine == "io_uring"
    }

    pub fn iops(&self) -> f64 {
        self.ios as f64 / self.elapsed.0
    }

    pub fn bytes_per_second(&self) -> f64 {
        self.iops() * self.block.as_f64()
    }
}

impl IoJob {
    pub fn running_time(&self) -> Seconds {
        Seconds(self.ramp.0 + self.duration.0 + self.tail.0)
    }
}
