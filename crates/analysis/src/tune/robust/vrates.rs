//! Equally likely vrates for one solution.

use crate::stats::percentile;
use crate::tune::curve::{VrateSpan, round};

pub struct Vrates(Vec<f64>);

impl Vrates {
    pub fn new(draws: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = draws.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        Self(sorted)
    }

    pub fn interval(&self) -> VrateSpan {
        VrateSpan { low: percentile(&self.0, 5.0), high: percentile(&self.0, 95.0) }
    }

    /// The mean of the middle half, since a median would jump when one probe tips the balance between
    /// two knees. It is rounded to the two decimals that the kernel keeps.
    pub fn estimate(&self) -> f64 {
        let middle = &self.0[self.0.len() / 4..self.0.len() - self.0.len() / 4];
        round((middle.iter().map(|vrate| vrate.ln()).sum::<f64>() / middle.len().max(1) as f64).exp())
    }
}
