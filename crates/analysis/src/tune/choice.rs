//! What a rule picks from, what it picks, and why it may pick nothing.

use std::collections::BTreeMap;

use isobench_model::series::{Series, SeriesName};
use isobench_model::tune::{Certainty, Measurements, Target};

use super::curve::{Curve, FULL_SPEED, VrateSpan};
use crate::tune::count_vrates;

/// A fixed range only looks up two latencies.
const MIN_VRATES_FOR_FIXED_RANGE: usize = 2;
pub const MIN_VRATES: usize = 3;

/// Why a rule has no solution.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unsolved {
    #[error("too few points: it needs {needed} scales and the sweep measured {measured}")]
    TooFewVrates { measured: usize, needed: usize },
    #[error("the series {0} is not stored")]
    NotStored(SeriesName),
    #[error("the series {0} has no samples")]
    NoSamples(SeriesName),
    #[error("no probe kept the service isolated from the memory hog")]
    NothingIsolated,
    #[error("isolation is under its threshold at every scale where a probe passed")]
    AllBeyondCutoff,
    #[error("only the probe at scale {0:.2}% kept the service isolated")]
    OnePassingProbe(f64),
    #[error("isolation held at some scales, but not at most of their neighbours")]
    NoSteadyIsolation(f64),
    #[error("{series} covers scales {:.2}-{:.2}%, outside the allowed {:.2}-{:.2}%", range.low, range.high, window.low, window.high)]
    OutsideWindow { series: SeriesName, range: VrateSpan, window: VrateSpan },
    #[error("no probe at or under 100% gave a value for {series}, and the lowest is at {lowest:.2}%")]
    OnlyAboveFullSpeed { series: SeriesName, lowest: f64 },
    #[error("{0} does not rise with scale, so throttling cannot steer it")]
    DoesNotRise(SeriesName),
    #[error("{0} gives no latency to aim for")]
    NoLatency(SeriesName),
    #[error("at scale {0:.2}% a value of the model is 0, which the kernel takes as free IO")]
    EmptyModel(f64),
    #[error("it needs the curves of a sweep")]
    NeedsSweep,
    #[error(
        "no scale protects: the hog disturbed the service at every scale down to {0:.2}%, the lowest that leaves it enough IO"
    )]
    NothingProtects(f64),
    #[error(
        "no scale protects: the hog disturbed the service at {disturbed:.2}%, and at {starved:.2}% it was starved of IO"
    )]
    NoRoom { starved: f64, disturbed: f64 },
    #[error(
        "no scale protects for a whole window: short trials passed, but the hog disturbed the service down to {0:.2}%"
    )]
    NeverHeld(f64),
    #[error("the service was starved of IO at {0:.2}%, even with its smallest footprint")]
    Starved(f64),
    #[error("the hog disturbed the service down to {0:.2}%, where the search ended")]
    EndedEarly(f64),
    #[error("no trial could tell whether the service is protected")]
    CouldNotTell,
    #[error("it lies at {vrate:.2}%, below the allowed {:.2}-{:.2}%", window.low, window.high)]
    BelowWindow { vrate: f64, window: VrateSpan },
}

impl Unsolved {
    pub(super) fn advice(&self) -> Option<String> {
        let advice = match self {
            Self::NoSamples(_) | Self::DoesNotRise(_) => return None,
            Self::TooFewVrates { .. } => "measure more scales",
            Self::NotStored(_) => "collect it by running this rule on a file with the iocost-qos job",
            Self::NothingIsolated | Self::AllBeyondCutoff => "measure lower scales",
            Self::OnePassingProbe(_) => "measure more scales near and below it",
            Self::NoSteadyIsolation(vrate) => &format!("measure scales below {vrate:.2}%"),
            Self::OutsideWindow { .. } => "widen scale-min and scale-max",
            Self::OnlyAboveFullSpeed { .. } => {
                "a sweep skips the vrates that leave a slow disk little IO, so use isobench tune, whose search goes lower"
            }
            Self::NoLatency(_) => "turn that direction off with rpct=0 or wpct=0",
            Self::EmptyModel(_) => "use a higher scale",
            Self::NeedsSweep => "measure them with tune --sweep, in a new file",
            Self::NothingProtects(_) | Self::NoRoom { .. } | Self::NeverHeld(_) => {
                "keep heavy writers off this disk"
            }
            Self::Starved(_) => {
                "the disk is too slow for this memory profile, so try a smaller --mem-profile"
            }
            Self::EndedEarly(_) => "run tune again with a larger --budget",
            Self::CouldNotTell => "mend what the warnings name, and tune again",
            Self::BelowWindow { .. } => "lower scale-min",
        };
        Some(advice.to_owned())
    }
}

/// What a rule picked.
pub struct Choice {
    /// The controller may move between these vrates. The model is scaled to the upper one.
    pub vrates: VrateSpan,
    pub uncertainty: Option<Uncertainty>,
}

/// How uncertain the upper vrate of a [`Choice`] is.
pub struct Uncertainty {
    pub interval: VrateSpan,
    /// The interval without the scatter between runs, which no more data from one run can narrow.
    within_run: VrateSpan,
    /// The vrates to measure where too few probes support the choice, however narrow the interval.
    pub lacking: Option<VrateSpan>,
    is_clamped: bool,
}

impl Choice {
    /// This choice, made within the user's `limits`, takes the uncertainty of `free`: the same rule within `wider`.
    pub(super) fn limited(self, free: Option<Self>, limits: VrateSpan, wider: VrateSpan) -> Self {
        let vrate = self.vrates.high;
        let is_at = |limit: f64, usual: f64| limit != usual && (vrate - limit).abs() < 0.01;
        let is_clamped = is_at(limits.low, wider.low) || is_at(limits.high, wider.high);
        let uncertainty = free.and_then(|free| free.uncertainty).or(self.uncertainty);
        Self {
            uncertainty: uncertainty
                .map(|uncertainty| Uncertainty { is_clamped, ..uncertainty.including(vrate) }),
            ..self
        }
    }
}

impl Uncertainty {
    /// The most that an interval's upper end may be over its lower end, for each verdict.
    pub const SOLID: f64 = 1.25;
    pub const ROUGH: f64 = 1.75;

    pub fn new(interval: VrateSpan) -> Self {
        Self { interval, within_run: interval, lacking: None, is_clamped: false }
    }

    pub fn widened_to(self, interval: VrateSpan) -> Self {
        Self { interval, ..self }
    }

    pub fn including(self, vrate: f64) -> Self {
        let include = |VrateSpan { low, high }| VrateSpan { low: low.min(vrate), high: high.max(vrate) };
        Self { interval: include(self.interval), within_run: include(self.within_run), ..self }
    }

    /// The verdict, with the vrates at which more data is needed, if any is.
    pub fn verdict(&self) -> (Certainty, Option<VrateSpan>) {
        match (self.lacking, self.within_run.high / self.within_run.low) {
            _ if self.is_clamped => (Certainty::Clamped, None),
            (None, ..=Self::SOLID) => (Certainty::Solid, None),
            (None, ..=Self::ROUGH) => (Certainty::Rough, None),
            (lacking, _) => (Certainty::NeedsMoreData, Some(lacking.unwrap_or(self.within_run))),
        }
    }
}

/// The fitted series, as the rules see it.
pub struct Curves<'a> {
    pub measured: &'a Measurements,
    pub series: BTreeMap<SeriesName, Series>,
    pub window: VrateSpan,
}

impl Curves<'_> {
    pub fn series(&self, name: SeriesName) -> Result<&Series, Unsolved> {
        self.series.get(&name).ok_or(Unsolved::NotStored(name))
    }

    pub fn curve(&self, name: SeriesName) -> Result<Curve, Unsolved> {
        let series = self.series(name)?;
        Curve::new(series.lines.points.clone()).ok_or(match name {
            SeriesName::Amof | SeriesName::AmofDelta if series.outliers.is_empty() => {
                Unsolved::NothingIsolated
            }
            SeriesName::Amof | SeriesName::AmofDelta => Unsolved::AllBeyondCutoff,
            _ => Unsolved::NoSamples(name),
        })
    }

    /// The part of a curve between the scale limits.
    pub fn clipped(&self, name: SeriesName) -> Result<Curve, Unsolved> {
        let (curve, window) = (self.curve(name)?, self.window);
        let range = curve.range();
        curve.clipped(window).ok_or(match range.low > FULL_SPEED.max(window.high) {
            true => Unsolved::OnlyAboveFullSpeed { series: name, lowest: range.low },
            false => Unsolved::OutsideWindow { series: name, range, window },
        })
    }

    pub fn check_enough_vrates(&self, target: &Target) -> Result<(), Unsolved> {
        let measured = count_vrates(&self.series(SeriesName::Mof)?.samples());
        let needed =
            if matches!(target, Target::VrateRange(..)) { MIN_VRATES_FOR_FIXED_RANGE } else { MIN_VRATES };
        if measured < needed { Err(Unsolved::TooFewVrates { measured, needed }) } else { Ok(()) }
    }

    /// The vrates at two shares of the stretch over which a latency rises.
    pub fn latency_range(&self, name: SeriesName, (low, high): (f64, f64)) -> Result<VrateSpan, Unsolved> {
        let curve = self.clipped(name)?;
        let (from, to) = (curve.last_minimum().x, curve.first_maximum().x);
        if from >= to {
            return Err(Unsolved::DoesNotRise(name));
        }
        let at = |share: f64| from + share * (to - from);
        Ok(VrateSpan { low: at(low), high: if high == 1.0 { self.window.high } else { at(high) } })
    }
}
