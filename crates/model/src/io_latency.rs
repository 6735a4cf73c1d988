//! Device completion latencies as a histogram.
//!
//! Buckets are 10 µs wide below 1 ms, 1 ms wide below 100 ms and 100 ms wide up to 10 s. The last
//! one takes everything longer. A value is its bucket's midpoint, so it is off by at most half a
//! width.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::units::Seconds;

/// Buckets 0..100 are 10 µs wide, 100..199 start at 1 ms and 199..298 start at 100 ms.
pub const BUCKETS: usize = 298;

pub fn bucket_of(nanos: u64) -> usize {
    match nanos {
        0..1_000_000 => (nanos / 10_000) as usize,
        1_000_000..100_000_000 => 99 + (nanos / 1_000_000) as usize,
        _ => 198 + (nanos / 100_000_000).min(99) as usize,
    }
}

fn midpoint(bucket: u16) -> Seconds {
    let index = f64::from(bucket) + 0.5;
    Seconds(match bucket {
        0..100 => index / 1e5,
        100..199 => (index - 99.0) / 1e3,
        _ => (index - 198.0) / 10.0,
    })
}

/// The non-empty buckets in rising order, as `[bucket, count]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IoHistogram(pub Vec<(u16, u64)>);

impl IoHistogram {
    /// `counts` holds one count for each bucket.
    pub fn from_counts(counts: impl IntoIterator<Item = u64>) -> Self {
        Self((0..).zip(counts).filter(|(_, count)| *count > 0).collect())
    }

    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut counts = BTreeMap::<u16, u64>::new();
        for (bucket, count) in parts.into_iter().flat_map(|part| &part.0) {
            let total = counts.entry(*bucket).or_default();
            *total = total.saturating_add(*count);
        }
        Self(counts.into_iter().collect())
    }

    pub fn count(&self) -> u64 {
        self.0.iter().fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }

    /// The latency at `percent` by nearest rank, or `None` if there was no IO.
    pub fn percentile(&self, percent: f64) -> Option<Seconds> {
        let rank = (percent / 100.0 * self.count() as f64).ceil() as u64;
        let mut seen = 0u64;
        let (bucket, _) = self.0.iter().find(|(_, count)| {
            seen = seen.saturating_add(*count);
            seen >= rank
        })?;
        Some(midpoint(*bucket))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_reads_back_as_its_bucket_midpoint() {
        let cases = [
            (0, 5e-6),
            (999_999, 995e-6),
            (1_000_000, 1.5e-3),
            (99_999_999, 99.5e-3),
            (100_000_000, 0.15),
            (u64::MAX, 9.95),
        ];
        for (nanos, expected) in cases {
            assert!(bucket_of(nanos) < BUCKETS);
            assert!((midpoint(bucket_of(nanos) as u16).0 - expected).abs() < 1e-12, "{nanos}");
        }
    }

    #[test]
    fn percentiles_go_by_rank() {
        let histogram = IoHistogram(vec![(1, 90), (100, 10)]);
        assert_eq!(histogram.percentile(0.0), Some(Seconds(15e-6)));
        assert_eq!(histogram.percentile(90.0), Some(Seconds(15e-6)));
        assert_eq!(histogram.percentile(95.0), Some(Seconds(1.5e-3)));
        assert_eq!(IoHistogram::default().percentile(50.0), None);
    }
}
