//! Request latencies as a histogram.
//!
//! There are 64 buckets for each doubling, so a percentile is off by less than 1.6%.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::units::Micros;

const PRECISION_BITS: u32 = 6;
const PER_DOUBLING: usize = 1 << PRECISION_BITS;
/// The longest latency that is told apart, in microseconds: about 18 minutes.
const LONGEST: u64 = (1 << 30) - 1;
pub const BUCKETS: usize = bucket_of(Micros(LONGEST)) + 1;

pub const fn bucket_of(Micros(micros): Micros) -> usize {
    let micros = if micros < LONGEST { micros } else { LONGEST };
    let shift = (micros | 1).ilog2().saturating_sub(PRECISION_BITS);
    shift as usize * PER_DOUBLING + (micros >> shift) as usize
}

fn lower_edge(bucket: usize) -> u64 {
    let shift = (bucket / PER_DOUBLING).saturating_sub(1);
    ((bucket - shift * PER_DOUBLING) as u64) << shift
}

/// The count in each bucket that has any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Latencies(BTreeMap<usize, u32>);

impl Latencies {
    pub fn add(&mut self, latency: Micros, count: u32) {
        self.add_to(bucket_of(latency), count);
    }

    pub fn add_to(&mut self, bucket: usize, count: u32) {
        let total = self.0.entry(bucket).or_default();
        *total = total.saturating_add(count);
    }

    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        parts.into_iter().flat_map(|part| &part.0).for_each(|(bucket, count)| sum.add_to(*bucket, *count));
        sum
    }

    pub fn count(&self) -> u64 {
        self.0.values().copied().map(u64::from).sum()
    }

    /// An empty histogram has no percentiles.
    pub fn percentile(&self, percent: f64) -> Option<Micros> {
        let mut rank = percent / 100.0 * self.count() as f64;
        for (bucket, count) in self.0.iter().map(|(bucket, count)| (*bucket.min(&BUCKETS), f64::from(*count)))
        {
            if rank <= count {
                let width = lower_edge(bucket + 1) - lower_edge(bucket);
                return Some(Micros(lower_edge(bucket) + (width as f64 * rank / count) as u64));
            }
            rank -= count;
        }
        None
    }
}

impl FromIterator<Micros> for Latencies {
    fn from_iter<T: IntoIterator<Item = Micros>>(latencies: T) -> Self {
        let mut all = Self::default();
        latencies.into_iter().for_each(|latency| all.add(latency, 1));
        all
    }
}
