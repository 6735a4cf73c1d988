//! What the trials of a search say: the answer, and the pass and the failure around the cliff.

use isobench_model::search::{Outcome, ScaleTrial, Search};
use isobench_model::tune::Target;

use super::choice::{Choice, Uncertainty, Unsolved};
use super::cliff::{self, Cliff, MARGIN};
use super::curve::{FULL_SPEED, VrateSpan, round};

/// The share of a disturbed confirmation that is tried next, unless it is the first. One may be a fluke, but after two the
/// cliff lies somewhere below, so the margin is kept twice.
const STEP_DOWN: f64 = MARGIN * MARGIN;

pub struct Bracket<'a> {
    search: &'a Search,
    cliff: Cliff,
}

impl<'a> Bracket<'a> {
    pub fn of(search: &'a Search) -> Self {
        Self { search, cliff: Cliff::of(Self::telling(search)) }
    }

    fn telling(search: &Search) -> impl Iterator<Item = (f64, bool)> {
        let passes = search.vrates(Outcome::Protected).map(|vrate| (vrate, true));
        passes.chain(search.disturbed().map(|vrate| (vrate, false)))
    }

    /// The vrates that were disturbed over a whole window, which overrules any shorter pass above them. In a merge
    /// each is one trial among many.
    fn overruling(&self) -> impl Iterator<Item = f64> {
        let is_overruling = |trial: &ScaleTrial| {
            self.search.runs == 1 && trial.is_confirmation && trial.outcome == Outcome::Disturbed
        };
        self.search.scaled().filter(move |(_, trial)| is_overruling(trial)).map(|(vrate, _)| vrate)
    }

    pub fn overruled_from(&self) -> Option<f64> {
        self.overruling().reduce(f64::min)
    }

    /// The likely cliff, which may lie beyond every vrate that is tried.
    pub fn cliff(&self) -> f64 {
        self.cliff.estimate().min(self.overruled_from().unwrap_or(f64::MAX))
    }

    /// The highest vrate that protected, below the cliff.
    pub fn pass(&self) -> Option<f64> {
        let (cliff, passes) = (self.cliff(), || self.search.vrates(Outcome::Protected));
        passes().filter(|vrate| *vrate < cliff).reduce(f64::max).or_else(|| {
            passes().filter(|vrate| self.overruled_from().is_none_or(|from| *vrate < from)).reduce(f64::min)
        })
    }

    /// The lowest vrate above [`Self::pass`] that was disturbed.
    pub fn failure(&self) -> Option<f64> {
        let pass = self.pass().unwrap_or(0.0);
        self.search.disturbed().filter(|vrate| *vrate > pass).reduce(f64::min)
    }

    /// The highest answer.
    pub fn ceiling(&self) -> f64 {
        self.search.ceiling.unwrap_or(FULL_SPEED).min(self.search.write_ceiling.unwrap_or(FULL_SPEED))
    }

    /// The vrate to confirm. `None` while nothing has protected.
    pub fn candidate(&self) -> Option<f64> {
        let highest = self.search.vrates(Outcome::Protected).reduce(f64::max)?;
        let step = if self.overruling().count() > 1 { STEP_DOWN } else { MARGIN };
        let stepped_down = self.overruled_from().map_or(FULL_SPEED, |from| step * from).min(self.ceiling());
        Some(round((MARGIN * self.cliff()).min(highest).min(stepped_down).max(self.search.floor)))
    }

    /// The 90% interval of the answer, for these very runs.
    fn interval(&self) -> VrateSpan {
        let VrateSpan { low, high } = self.cliff.interval();
        let top = self.overruled_from().unwrap_or(f64::MAX);
        let answer = |cliff: f64| MARGIN * cliff.min(top);
        VrateSpan { low: answer(low.min(STEP_DOWN * top)), high: answer(high) }
    }

    /// The upper end of the answer's interval over the lower, as far as either is below the ceiling.
    pub fn uncertainty(&self) -> f64 {
        let VrateSpan { low, high } = self.interval();
        high.min(self.ceiling()) / low.min(self.ceiling())
    }

    fn highest_starved(&self) -> Option<f64> {
        let footprint = self.search.footprint();
        let starved =
            |trial: &ScaleTrial| trial.outcome == Outcome::Starved && Some(trial.footprint) == footprint;
        self.search.scaled().filter(|(_, trial)| starved(trial)).map(|(vrate, _)| vrate).reduce(f64::max)
    }

    /// A single run answers with what it confirmed.
    fn answer(&self) -> Result<f64, Unsolved> {
        match (self.search.confirmation(), self.candidate()) {
            (Some((vrate, trial)), _) => match trial.outcome {
                Outcome::Protected | Outcome::CouldNotTell => Ok(vrate),
                Outcome::Disturbed => Err(Unsolved::NeverHeld(vrate)),
                Outcome::Starved => Err(Unsolved::Starved(vrate)),
            },
            (None, Some(vrate)) => Ok(vrate),
            (None, None) => Err(match (self.failure(), self.highest_starved()) {
                (Some(disturbed), Some(starved)) => Unsolved::NoRoom { starved, disturbed },
                (Some(disturbed), None) if disturbed <= self.search.floor => {
                    Unsolved::NothingProtects(disturbed)
                }
                (Some(disturbed), None) => Unsolved::EndedEarly(disturbed),
                (None, Some(starved)) => Unsolved::Starved(starved),
                (None, None) => Unsolved::CouldNotTell,
            }),
        }
    }

    pub(super) fn choose(&self, target: &Target, allowed: VrateSpan) -> Result<Choice, Unsolved> {
        let share_of_answer = match target {
            Target::VrateRange((low, high), _) => {
                return Ok(Choice { vrates: VrateSpan { low: *low, high: *high }, uncertainty: None });
            }
            Target::MOFMax | Target::AMOFMax | Target::LatRange(..) => return Err(Unsolved::NeedsSweep),
            Target::AMOFMaxVrate => MARGIN.recip(),
            Target::IsolatedBandwidth => 1.0,
            Target::AMOFDeltaMin => MARGIN,
        };
        let answer = self.answer()?;
        let written = |vrate: f64| vrate.min(self.search.write_ceiling.unwrap_or(f64::MAX));
        let vrate = match target {
            Target::AMOFMaxVrate => written(self.pass().unwrap_or(answer)).max(answer),
            // The margin is kept twice, unless that comes as near to starving the service.
            Target::AMOFDeltaMin => {
                let least = self.highest_starved().map_or(self.search.floor, |starved| starved / MARGIN);
                (MARGIN * MARGIN * self.cliff()).max(least).min(answer)
            }
            _ => answer,
        };
        if vrate < allowed.low {
            return Err(Unsolved::BelowWindow { vrate, window: allowed });
        }
        let ceiling = self.search.ceiling.map_or(allowed.high, |ceiling| ceiling.max(vrate));
        let allowed = VrateSpan { high: allowed.high.min(ceiling), ..allowed };
        let (vrate, VrateSpan { low, high }) = (round(allowed.hold(vrate)), self.interval());
        let within_run =
            VrateSpan { low: written(share_of_answer * low), high: written(share_of_answer * high) };
        let centre = within_run.hold(share_of_answer * MARGIN * self.cliff());
        let VrateSpan { low, high } = Cliff::of_any_edge(Self::telling(self.search)).interval();
        let share = share_of_answer * MARGIN;
        let of_any_edge = VrateSpan {
            low: within_run.low.min(share * low),
            high: within_run.high.max(written(share * high)),
        };
        let uncertainty = Uncertainty::new(allowed.hold_both(within_run))
            .widened_to(allowed.hold_both(cliff::with_run_scatter(of_any_edge, centre, self.search.runs)));
        Ok(Choice { vrates: VrateSpan::point(vrate), uncertainty: Some(uncertainty.including(vrate)) })
    }

    /// The protected trial that speaks for `vrate`: the nearest at or above it, and of those the latest.
    pub(super) fn supporting_trial(&self, vrate: f64) -> Option<&'a ScaleTrial> {
        let passes = self.search.scaled().rev().filter(|(_, trial)| trial.outcome == Outcome::Protected);
        let distance = |tried: f64| (tried < vrate, (tried - vrate).abs());
        let nearest = passes.min_by(|(a, _), (b, _)| {
            distance(*a).0.cmp(&distance(*b).0).then(distance(*a).1.total_cmp(&distance(*b).1))
        });
        nearest.map(|(_, trial)| trial)
    }
}
