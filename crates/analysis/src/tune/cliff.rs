//! Where protection ends, from passes and failures of which any one may be a fluke.

use super::curve::VrateSpan;

/// The share of the cliff that is recommended. On real drives a fifth too low costs 0.5% of the
/// footprint, and a fifth too high 12.8%.
pub const MARGIN: f64 = 0.8;
/// The deviation of the log cliff between runs on one drive, in resctl-bench's public results.
const RUN_SCATTER: f64 = 0.1;
/// The 95th percentile of a normal deviate.
const Z_95: f64 = 1.645;
/// The chance of a pass is a logistic in log vrate: from 84% to 16% within a tenth either way.
const SHARP_EDGE: f64 = 0.06;
/// Some public drives fail now and then over a wide range. There the same fall takes a factor of 1.6 either way.
const SOFT_EDGE: f64 = 0.3;
/// A drive may stall at any scale, but a harmful scale seldom goes unnoticed.
const FLUKE_FAILURE: f64 = 0.05;
const FLUKE_PASS: f64 = 0.02;
/// The prior is log-normal, and wide: a tenth of it lies below 22%, and a third above 125%.
const PRIOR_MEDIAN: f64 = 80.0;
const PRIOR_DEVIATION: f64 = 1.0;
const GRID: VrateSpan = VrateSpan { low: 0.5, high: 5000.0 };
const CELLS: u32 = 1000;

/// The posterior of the vrate at which half of the trials pass.
pub struct Cliff {
    /// The summed weights, up to the end of each cell of the grid.
    cumulative: Vec<f64>,
}

fn log_vrate(cell: f64) -> f64 {
    GRID.low.ln() + (GRID.high / GRID.low).ln() * cell / f64::from(CELLS)
}

impl Cliff {
    /// `trials` holds the vrate of each trial, and whether it passed.
    pub fn of(trials: impl IntoIterator<Item = (f64, bool)>) -> Self {
        Self::with_edges(trials, &[SHARP_EDGE])
    }

    /// A few trials cannot tell a sharp edge from a soft one, so an interval has to allow for both.
    pub fn of_any_edge(trials: impl IntoIterator<Item = (f64, bool)>) -> Self {
        Self::with_edges(trials, &[SHARP_EDGE, SOFT_EDGE])
    }

    fn with_edges(trials: impl IntoIterator<Item = (f64, bool)>, widths: &[f64]) -> Self {
        let trials: Vec<(f64, bool)> =
            trials.into_iter().map(|(vrate, passed)| (GRID.hold(vrate).ln(), passed)).collect();
        let log_weight = |cell: u32, width: f64| {
            let cliff = log_vrate(f64::from(cell) + 0.5);
            let likelihood = |&(vrate, passed): &(f64, bool)| {
                let below = (1.0 + ((vrate - cliff) / width).exp()).recip();
                let passing = FLUKE_PASS + (1.0 - FLUKE_PASS - FLUKE_FAILURE) * below;
                if passed { passing } else { 1.0 - passing }.ln()
            };
            let prior = -0.5 * ((cliff - PRIOR_MEDIAN.ln()) / PRIOR_DEVIATION).powi(2);
            prior + trials.iter().map(likelihood).sum::<f64>()
        };
        let logs: Vec<f64> =
            (0..CELLS).flat_map(|cell| widths.iter().map(move |width| log_weight(cell, *width))).collect();
        let top = logs.iter().copied().fold(f64::MIN, f64::max);
        let sums = logs.chunks(widths.len()).scan(0.0, |sum, cell| {
            *sum += cell.iter().map(|log| (log - top).exp()).sum::<f64>();
            Some(*sum)
        });
        Self { cumulative: sums.collect() }
    }

    fn percentile(&self, percent: f64) -> f64 {
        let wanted = self.cumulative[self.cumulative.len() - 1] * percent / 100.0;
        let cell = self.cumulative.partition_point(|sum| *sum < wanted);
        let before = cell.checked_sub(1).map_or(0.0, |before| self.cumulative[before]);
        log_vrate(cell as f64 + (wanted - before) / (self.cumulative[cell] - before)).exp()
    }

    pub fn estimate(&self) -> f64 {
        self.percentile(50.0)
    }

    /// The 90% interval, for the runs that the trials came from.
    pub fn interval(&self) -> VrateSpan {
        VrateSpan { low: self.percentile(5.0), high: self.percentile(95.0) }
    }
}

/// Widens a 90% interval from so many runs, so that it holds for the drive and not just for them.
pub fn with_run_scatter(interval: VrateSpan, estimate: f64, runs: u32) -> VrateSpan {
    let scatter = Z_95 * RUN_SCATTER / f64::from(runs.max(1)).sqrt();
    let factor = |end: f64| (end / estimate).ln().hypot(scatter).exp();
    VrateSpan { low: estimate / factor(interval.low), high: estimate * factor(interval.high) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each trial is at the estimate so far.
    fn bisect(count: usize, mut passes: impl FnMut(usize, f64) -> bool) -> Cliff {
        let mut trials = Vec::new();
        for number in 0..count {
            let vrate = Cliff::of(trials.clone()).estimate();
            trials.push((vrate, passes(number, vrate)));
        }
        Cliff::of(trials)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 30,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn trials_close_in_on_any_cliff(truth in 15.0..150.0) {
            let cliff = bisect(8, |_, vrate| vrate < truth);
            let VrateSpan { low, high } = cliff.interval();
            prop_assert!((cliff.estimate() / truth - 1.0).abs() < 0.1, "{}", cliff.estimate());
            prop_assert!(low < truth && truth < high && high < 1.5 * low, "{low} to {high}");
        }
    }

    #[test]
    fn one_fluke_is_outvoted() {
        for fluke in 0..6 {
            let estimate = bisect(12, |number, vrate| (vrate < 60.0) != (number == fluke)).estimate();
            assert!((52.0..68.0).contains(&estimate), "{fluke}: {estimate}");
        }
    }

    #[test]
    fn more_runs_narrow_the_scatter() {
        let width = |runs| {
            let VrateSpan { low, high } = with_run_scatter(VrateSpan::point(50.0), 50.0, runs);
            (high / low).ln()
        };
        assert!((width(1) - 0.329).abs() < 1e-9 && (width(4) - 0.1645).abs() < 1e-9);
    }
}
