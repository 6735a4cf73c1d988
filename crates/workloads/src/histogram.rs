//! Request latencies, counted without locks in memory that another process can read.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use isobench_model::request_latency::{BUCKETS, Latencies, bucket_of};
use isobench_model::units::Micros;

/// Counts since the workload started. They wrap.
#[repr(transparent)]
pub(crate) struct LatencyCounts([AtomicU32; BUCKETS]);

impl LatencyCounts {
    pub fn record(&self, latency: Micros) {
        self.0[bucket_of(latency)].fetch_add(1, Relaxed);
    }
}

/// One reader's view: the requests that completed between its last two looks.
pub struct LatencyWindow {
    totals: Vec<u32>,
    pub(crate) recent: Latencies,
}

impl Default for LatencyWindow {
    fn default() -> Self {
        Self { totals: vec![0; BUCKETS], recent: Latencies::default() }
    }
}

impl LatencyWindow {
    pub(crate) fn advance(&mut self, counts: &LatencyCounts) {
        self.recent = Latencies::default();
        for (bucket, (seen, total)) in self.totals.iter_mut().zip(&counts.0).enumerate() {
            let total = total.load(Relaxed);
            if total != *seen {
                self.recent.add_to(bucket, total.wrapping_sub(*seen));
                *seen = total;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts_from(start: u32) -> LatencyCounts {
        LatencyCounts(std::array::from_fn(|_| AtomicU32::new(start)))
    }

    #[test]
    fn percentiles_keep_their_error_bound_across_a_wrap() {
        let counts = counts_from(u32::MAX);
        let mut window = LatencyWindow::default();
        window.advance(&counts);
        (1..=1000).for_each(|millis| counts.record(Micros(millis * 1000)));
        window.advance(&counts);
        assert_eq!(window.recent.count(), 1000);
        for (percent, expected) in [(0.0, 1e3), (50.0, 500e3), (95.0, 950e3), (100.0, 1e6)] {
            assert!(
                (window.recent.percentile(percent).unwrap().0 as f64 / expected - 1.0).abs() < 0.016,
                "{percent}"
            );
        }
    }

    #[test]
    fn a_stalled_second_is_empty() {
        let counts = counts_from(0);
        let mut window = LatencyWindow::default();
        counts.record(Micros(u64::MAX));
        window.advance(&counts);
        window.advance(&counts);
        assert_eq!((window.recent.count(), window.recent.percentile(95.0)), (0, None));
    }
}
