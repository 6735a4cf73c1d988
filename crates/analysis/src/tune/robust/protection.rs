//! What the probes so far say of protection, and which probe would say most.

use isobench_model::tune::{Ladder, Measurements};

use super::failure::{self, FailureCurve};
use super::gap::{self, GapCurve};
use super::posterior::{Cell, shuffled};
use super::probes::{Probes, step_at};
use super::vrates::Vrates;
use crate::stats::median;
use crate::tune::Rules;
use crate::tune::curve::{FULL_SPEED, VrateSpan};

/// How much the `bandwidth` solution's doubt counts beside that of `isolation`.
const BANDWIDTH_WEIGHT: f64 = 0.25;

/// One way that the drive may be.
#[derive(Clone, Copy)]
pub(super) struct Case {
    pub gap: GapCurve,
    failure: FailureCurve,
    pub isolation: f64,
    pub bandwidth: f64,
}

pub struct Posterior {
    pub(super) probes: Probes,
    pub(super) cases: Vec<Case>,
    window: VrateSpan,
}

impl Posterior {
    pub fn new(rules: &Rules, measured: &Measurements) -> Self {
        let probes = Probes::of(measured);
        // The grid must not depend on the scale limits, or they would move the curves.
        let grid = Cell::grid(probes.all.last().map_or(0.0, |last| last.vrate).max(FULL_SPEED));
        let failures = failure::draw(&probes, &grid);
        let case = |(index, gap): (usize, GapCurve)| {
            let failure = failures[shuffled(index)];
            Case { gap, failure, isolation: gap.knee.min(failure.limit()), bandwidth: failure.limit() }
        };
        let cases = gap::draw(&probes, &grid).into_iter().enumerate().map(case).collect();
        Self { probes, cases, window: rules.window }
    }

    pub(super) fn vrates(&self, pick: impl Fn(&Case) -> f64) -> Vrates {
        Vrates::new(self.cases.iter().map(|case| self.window.hold(pick(case))))
    }

    /// The 90% interval of the `isolation` solution's vrate.
    pub fn isolation(&self) -> (f64, f64) {
        let VrateSpan { low, high } = self.vrates(|case| case.isolation).interval();
        (low, high)
    }

    /// The likely aMOF-delta; `None` where a probe more likely fails.
    pub fn gap_at(&self, vrate: f64) -> Option<f64> {
        let failing = median(self.cases.iter().map(|case| case.failure.chance(vrate)));
        (failing < 0.5).then(|| median(self.cases.iter().map(|case| case.gap.at(vrate))))
    }

    /// The candidate vrate whose probe is expected to leave the least doubt. `mof_at` guesses
    /// its MOF.
    pub fn best_vrate(&self, candidates: &[f64], mof_at: impl Fn(f64) -> f64) -> Option<f64> {
        let doubts = candidates.iter().map(|vrate| (*vrate, self.doubt_after(*vrate, mof_at(*vrate))));
        doubts.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(vrate, _)| vrate)
    }

    /// The deviation of the solutions' log vrates, averaged over the outcomes of one more probe.
    fn doubt_after(&self, vrate: f64, mof: f64) -> f64 {
        let ladder @ Ladder { rungs, .. } = self.probes.ladder;
        let step = step_at(ladder, mof);
        let mut outcomes = vec![[Moments::default(); 2]; rungs as usize + 1];
        for case in &self.cases {
            let logs = [case.isolation, case.bandwidth].map(|vrate| self.window.hold(vrate).ln());
            let (passing, mut so_far) = (1.0 - case.failure.chance(vrate), 0.0);
            for (rung, moments) in (0..).zip(&mut outcomes) {
                let up_to = match rungs - rung {
                    0 => 1.0,
                    1 => passing,
                    _ => passing * case.gap.chance_within(vrate, (f64::from(rung) + 0.5) * step),
                };
                moments.iter_mut().zip(logs).for_each(|(moments, log)| moments.add(up_to - so_far, log));
                so_far = up_to;
            }
        }
        let uncertainty = |[isolation, bandwidth]: &[Moments; 2]| {
            isolation.weighted_deviation() + BANDWIDTH_WEIGHT * bandwidth.weighted_deviation()
        };
        outcomes.iter().map(uncertainty).sum()
    }
}

#[derive(Clone, Copy, Default)]
struct Moments {
    weight: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, weight: f64, value: f64) {
        self.weight += weight;
        self.sum += weight * value;
        self.squares += weight * value * value;
    }

    fn weighted_deviation(&self) -> f64 {
        (self.weight * self.squares - self.sum * self.sum).max(0.0).sqrt()
    }
}
