//! Request latencies, counted without locks in memory that another process can read.
//!
//! There are 64 buckets for each doubling, so a percentile is off by less than 1.6%.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use isobench_model::units::Micros;

const PRECISION_BITS: u32 = 6;
const PER_DOUBLING: usize = 1 << PRECISION_BITS;
/// About 18 minutes.
const LONGEST: u64 = (1 << 30) - 1;
const BUCKETS: usize = bucket_of(LONGEST) + 1;

const fn bucket_of(micros: u64) -> usize {
    let shift = (micros | 1).ilog2().saturating_sub(PRECISION_BITS);
    shift as usize * PER_DOUBLING + (micros >> shift) as usize
}

fn lower_edge(bucket: usize) -> u64 {
    let shift = (bucket / PER_DOUBLING).saturating_sub(1);
    ((bucket - shift * PER_DOUBLING) as u64) << shift
}

/// Counts since the service started. They wrap.
#[repr(transparent)]
pub(super) struct LatencyCounts([AtomicU32; BUCKETS]);

impl LatencyCounts {
    pub fn record(&self, latency: Micros) {
        self.0[bucket_of(latency.0.min(LONGEST))].fetch_add(1, Relaxed);
    }
}

/// One reader's view: the requests that completed between its last two looks.
pub struct LatencyWindow {
    totals: Vec<u32>,
    recent: Vec<(usize, u64)>,
}

impl Default for LatencyWindow {
    fn default() -> Self {
        Self { totals: vec![0; BUCKETS], recent: Vec::new() }
    }
}

impl LatencyWindow {
    pub(super) fn advance(&mut self, counts: &LatencyCounts) {
        self.recent.clear();
        for (bucket, (seen, total)) in self.totals.iter_mut().zip(&counts.0).enumerate() {
            let total = total.load(Relaxed);
            if total != *seen {
                self.recent.push((bucket, total.wrapping_sub(*seen).into()));
                *seen = total;
            }
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.recent.iter().map(|(_, count)| count).sum()
    }

    pub(super) fn percentile(&self, percent: f64) -> Option<Micros> {
        let mut rank = percent / 100.0 * self.count() as f64;
        for &(bucket, count) in &self.recent {
            if rank <= count as f64 {
                let width = lower_edge(bucket + 1) - lower_edge(bucket);
                return Some(Micros(lower_edge(bucket) + (width as f64 * rank / count as f64) as u64));
            }
            rank -= count as f64;
        }
        None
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
        assert_eq!(window.count(), 1000);
        for (percent, expected) in [(0.0, 1e3), (50.0, 500e3), (95.0, 950e3), (100.0, 1e6)] {
            assert!(
                (window.percentile(percent).unwrap().0 as f64 / expected - 1.0).abs() < 0.016,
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
        assert_eq!((window.count(), window.percentile(95.0)), (0, None));
    }
}
