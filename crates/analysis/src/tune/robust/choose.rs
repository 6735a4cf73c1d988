//! How each rule picks its vrates from the posteriors, and how sure it is.

use isobench_model::series::SeriesName;
use isobench_model::tune::Target;

use super::Robust;
use super::protection::Case;
use super::vrates::Vrates;
use crate::tune::choice::{Choice, Curves, Uncertainty, Unsolved};
use crate::tune::cliff::{MARGIN, with_run_scatter};
use crate::tune::curve::{Curve, VrateSpan, round};

const MIN_PASSING_PROBES: usize = 2;
/// A solution is checked against this many probes at or below it.
const SUPPORTING_PROBES: usize = 3;
/// Half of the fixed sweep's step: a probe this little above a vrate is the nearest to it.
const SUPPORT_DISTANCE: f64 = 2.5;
/// aMOF this near its peak, in steps of the ladder, counts as at it.
const PEAK_TOLERANCE: f64 = 0.25;
const PEAK_VRATES: u32 = 32;
/// aMOF within this share of its peak protects as much: a step of the ladder is about as large.
const PLATEAU: f64 = 0.95;

impl Robust {
    pub fn choose(&self, curves: &Curves<'_>, target: &Target) -> Result<Choice, Unsolved> {
        curves.check_enough_vrates(target)?;
        match target {
            Target::VrateRange((low, high), _) => {
                Ok(Choice { vrates: VrateSpan { low: *low, high: *high }, uncertainty: None })
            }
            Target::LatRange(name, shares @ (_, share)) => {
                let (vrates, ramps) = (curves.latency_range(*name, *shares)?, self.fit(*name));
                let ends = ramps.iter().flat_map(|fit| &fit.ramps).map(|ramp| {
                    let (from, to) = (curves.window.hold(ramp.low), curves.window.hold(ramp.high));
                    if *share == 1.0 { curves.window.high } else { from + share * (to - from) }
                });
                Ok(judged(vrates, Vrates::new(ends).interval()))
            }
            Target::MOFMax => self.largest_mof(curves),
            Target::AMOFMaxVrate => {
                let limits = self.posterior.vrates(|case| case.bandwidth);
                let least = self.fastest(curves).map_or(0.0, |fastest| fastest.vrates.high);
                // The choice comes down from probe to probe, and so may pass the fastest solution, which is safe.
                let found = self.protecting(curves, limits.estimate().max(least), limits.interval())?;
                match found.vrates.high < least {
                    true => self.protecting(curves, least, limits.interval()),
                    false => Ok(found),
                }
            }
            Target::AMOFDeltaMin => {
                let knees = self.posterior.vrates(|case| case.isolation);
                self.protecting(
                    curves,
                    knees.estimate().min(self.fastest(curves)?.vrates.high),
                    knees.interval(),
                )
            }
            Target::IsolatedBandwidth => self.fastest(curves),
            Target::AMOFMax => {
                let (mof, step) = (curves.curve(SeriesName::Mof)?, self.posterior.probes.step);
                let peaks = self.posterior.vrates(|case| match mof.is_level() {
                    true => case.isolation,
                    false => self.peak(curves, &mof, case, |top| top - PEAK_TOLERANCE * step).low,
                });
                self.protecting(curves, peaks.estimate(), peaks.interval())
            }
        }
    }

    /// The fastest solution lies a margin below the cliff, and no further than aMOF stays at its peak.
    fn fastest(&self, curves: &Curves<'_>) -> Result<Choice, Unsolved> {
        let (mof, cliff) = (curves.curve(SeriesName::Mof)?, self.posterior.probes.cliff());
        let ends = self.posterior.vrates(|case| self.peak(curves, &mof, case, |top| PLATEAU * top).high);
        let lesser = |cliff: f64, end: f64| curves.window.hold(round(MARGIN * cliff).min(end));
        let (cliffs, plateau) = (cliff.interval(), ends.interval());
        let interval =
            VrateSpan { low: lesser(cliffs.low, plateau.low), high: lesser(cliffs.high, plateau.high) };
        self.protecting(curves, lesser(cliff.estimate(), ends.estimate()), interval)
    }

    /// Where every vrate offloads as much, the impact on request latency decides.
    fn largest_mof(&self, curves: &Curves<'_>) -> Result<Choice, Unsolved> {
        let range = curves.clipped(SeriesName::Mof)?.range();
        let ends = |name, end: fn(&VrateSpan) -> f64| {
            let ramps = &self.fit(name).filter(|fit| !fit.ramps.is_empty())?.ramps;
            Some(Vrates::new(ramps.iter().map(|ramp| range.hold(end(ramp)))))
        };
        let vrates =
            ends(SeriesName::Mof, |ramp| ramp.high).or_else(|| ends(SeriesName::LatImp, |ramp| ramp.low));
        let (vrate, interval) =
            vrates.map_or((range.high, range), |vrates| (vrates.estimate(), vrates.interval()));
        Ok(judged(VrateSpan::point(range.hold(vrate)), interval))
    }

    /// The first and last vrates at which this case's aMOF is as high as `near` makes of its peak.
    fn peak(&self, curves: &Curves<'_>, mof: &Curve, case: &Case, near: impl Fn(f64) -> f64) -> VrateSpan {
        let (low, high) =
            (curves.window.hold(mof.range().low.min(case.bandwidth)), curves.window.hold(case.bandwidth));
        let vrates =
            || (0..=PEAK_VRATES).map(|index| low + (high - low) * f64::from(index) / f64::from(PEAK_VRATES));
        let amof = |vrate: f64| mof.at(vrate) - case.gap.at(vrate);
        let near_top = near(vrates().map(amof).fold(f64::MIN, f64::max));
        let at_peak = || vrates().filter(|vrate| amof(*vrate) >= near_top);
        VrateSpan { low: at_peak().next().unwrap_or(low), high: at_peak().next_back().unwrap_or(high) }
    }

    /// Stays among the probes that passed, and comes down to where isolation was seen to hold.
    fn protecting(
        &self,
        curves: &Curves<'_>,
        estimate: f64,
        interval: VrateSpan,
    ) -> Result<Choice, Unsolved> {
        let passing = self.posterior.probes.passing();
        let allowed = curves.clipped(SeriesName::AmofDelta)?.range();
        if passing.len() < MIN_PASSING_PROBES {
            return Err(Unsolved::OnePassingProbe(allowed.low));
        }
        let wanted = allowed.hold(estimate);
        let lower = passing.iter().rev().copied().filter(|vrate| (allowed.low..wanted).contains(vrate));
        let is_safe = isolation_test(curves)?;
        let vrate = [wanted].into_iter().chain(lower).find(|vrate| is_safe(*vrate));
        let vrate = vrate.ok_or(Unsolved::NoSteadyIsolation(allowed.low))?;

        let runs = curves.measured.pool.as_ref().map_or(1, |pool| pool.runs.len() as u32);
        let scattered = curves.window.hold_both(with_run_scatter(interval, interval.hold(estimate), runs));
        let uncertainty = Uncertainty::new(interval).widened_to(scattered).including(vrate);
        let mut choice = Choice { vrates: VrateSpan::point(vrate), uncertainty: Some(uncertainty) };
        let supporting = passing.iter().filter(|passed| **passed <= vrate + SUPPORT_DISTANCE).count();
        if let Some(uncertainty) = choice.uncertainty.as_mut().filter(|_| supporting < MIN_PASSING_PROBES) {
            uncertainty.lacking = Some(VrateSpan {
                low: uncertainty.interval.low.min(vrate / Uncertainty::ROUGH),
                ..uncertainty.interval
            });
        }
        Ok(choice)
    }
}

/// Whether both the isolation curve and most of the nearest probes below meet the threshold.
fn isolation_test(curves: &Curves<'_>) -> Result<impl Fn(f64) -> bool, Unsolved> {
    let (curve, probes) = (curves.curve(SeriesName::Isol)?, curves.measured.samples_of(SeriesName::Isol));
    let threshold = curves.measured.criterion.threshold;
    Ok(move |vrate| {
        let below = &probes[..probes.partition_point(|probe| probe.x <= vrate + SUPPORT_DISTANCE)];
        let nearest = &below[below.len().saturating_sub(SUPPORTING_PROBES)..];
        let held = nearest.iter().filter(|probe| probe.y >= threshold).count();
        curve.at(vrate) >= threshold && 2 * held > nearest.len()
    })
}

fn judged(vrates: VrateSpan, interval: VrateSpan) -> Choice {
    Choice { vrates, uncertainty: Some(Uncertainty::new(interval).including(vrates.high)) }
}
