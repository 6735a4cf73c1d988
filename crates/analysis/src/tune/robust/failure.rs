//! The posterior of the vrate from which probes fail at every footprint. The priors are rounded from
//! the public runs.

use super::posterior::{Cell, DRAWS, resample, scatter, vrate_prior};
use super::probes::Probes;

/// About half of the drives never fail within a sweep.
const MIDPOINT_MEDIAN: f64 = 115.0;
const MIDPOINT_SPREAD: f64 = 0.55;
/// Each list holds values and their chances. These are the logistic's scale in log vrate.
const SOFTNESSES: [(f64, f64); 3] = [(0.04, 0.3), (0.1, 0.4), (0.22, 0.3)];
/// How often a probe fails far below the midpoint, and far above it.
const FLOORS: [(f64, f64); 2] = [(0.005, 0.8), (0.08, 0.2)];
const CEILINGS: [(f64, f64); 2] = [(0.98, 0.5), (0.7, 0.5)];
/// A vrate still isolates until the logistic has gone this share of its way.
const TOLERATED: f64 = 0.25;

#[derive(Clone, Copy, Debug)]
pub struct FailureCurve {
    midpoint: f64,
    softness: f64,
    floor: f64,
    ceiling: f64,
}

impl FailureCurve {
    pub fn chance(&self, vrate: f64) -> f64 {
        let odds_against = (self.midpoint / vrate).powf(self.softness.recip());
        self.floor + (self.ceiling - self.floor) / (1.0 + odds_against)
    }

    /// The highest vrate that still isolates.
    pub fn limit(&self) -> f64 {
        self.midpoint * (TOLERATED / (1.0 - TOLERATED)).powf(self.softness)
    }
}

/// [`DRAWS`] curves, each as likely as the next.
pub fn draw(probes: &Probes, grid: &[Cell]) -> Vec<FailureCurve> {
    let (mut curves, mut log_weights) = (Vec::new(), Vec::new());
    for (index, prior) in vrate_prior(grid, MIDPOINT_MEDIAN, MIDPOINT_SPREAD).into_iter().enumerate() {
        // The last cell stands for all beyond it.
        let cell = if index + 1 < grid.len() {
            grid[index]
        } else {
            Cell { high: 3.0 * grid[index].high, ..grid[index] }
        };
        for (softness, floor) in
            SOFTNESSES.into_iter().flat_map(|softness| FLOORS.map(|floor| (softness, floor)))
        {
            for ceiling in CEILINGS {
                let curve = FailureCurve {
                    midpoint: cell.at(0.5),
                    softness: softness.0,
                    floor: floor.0,
                    ceiling: ceiling.0,
                };
                let outcomes = probes.all.iter().map(|probe| match probe.gap {
                    Some(_) => (1.0 - curve.chance(probe.vrate)).ln(),
                    None => curve.chance(probe.vrate).ln(),
                });
                log_weights.push(prior + (softness.1 * floor.1 * ceiling.1).ln() + outcomes.sum::<f64>());
                curves.push((cell, curve));
            }
        }
    }
    let spread_out = |(number, index): (usize, usize)| {
        let (cell, curve) = curves[index];
        FailureCurve { midpoint: cell.at(scatter(number)), ..curve }
    };
    resample(&log_weights, DRAWS).into_iter().enumerate().map(spread_out).collect()
}
