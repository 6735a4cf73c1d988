//! Distributions as the result file holds them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The percentiles of an ordinary [`Dist`].
pub const PERCENTILES: [&str; 11] = ["00", "01", "05", "10", "25", "50", "75", "90", "95", "99", "100"];
/// The percentiles taken of each second's IO latencies.
pub const LATENCY_PERCENTILES: [&str; 14] =
    ["00", "01", "05", "10", "25", "50", "75", "90", "95", "99", "99.9", "99.99", "99.999", "100"];
/// The percentiles taken of each of those over time.
pub const TIME_PERCENTILES: [&str; 12] =
    ["00", "01", "05", "10", "25", "50", "75", "90", "95", "99", "99.9", "100"];

/// Values by percentile, and under `mean` and `stdev`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Dist(pub BTreeMap<String, f64>);

impl Dist {
    pub fn get(&self, key: &str) -> Option<f64> {
        self.0.get(key).copied()
    }

    pub fn mean(&self) -> f64 {
        self.get("mean").unwrap_or(0.0)
    }

    pub fn stdev(&self) -> f64 {
        self.get("stdev").unwrap_or(0.0)
    }
}

/// For each latency percentile, its distribution over time, in seconds.
pub type LatencyTable = BTreeMap<String, Dist>;

/// A pair that the file stores as `[read, write]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReadWrite<T>(pub T, pub T);

impl<T> ReadWrite<T> {
    pub fn from_fn(mut make: impl FnMut(Direction) -> T) -> Self {
        Self(make(Direction::Read), make(Direction::Write))
    }

    pub fn get(&self, direction: Direction) -> &T {
        match direction {
            Direction::Read => &self.0,
            Direction::Write => &self.1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Read,
    Write,
}

/// How many per-second samples were found, and how many were missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reports(pub u64, pub u64);

impl Reports {
    pub fn missing_share(self) -> f64 {
        self.1 as f64 / self.0.saturating_add(self.1).max(1) as f64
    }
}
