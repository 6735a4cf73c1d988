//! How each rule picks its vrates from the fitted curves.

use isobench_results::tune::{Series, Target, TuneResult};

use super::classic::count_vrates;
use super::curve::{Curve, Window};
use super::series::SeriesName;

/// A fixed range only looks up two latencies.
const MIN_VRATES_FOR_FIXED_RANGE: usize = 2;
const MIN_VRATES: usize = 3;
const MAX_MARGIN: f64 = 0.1;
const MARGIN_GAIN: f64 = 800.0;

/// Why a rule has no solution.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unsolved {
    #[error(
        "too few points: it needs {needed} vrates and the sweep measured {measured}; measure more vrates"
    )]
    TooFewVrates { measured: usize, needed: usize },
    #[error(
        "the series {0} is not stored; collect it by running this rule on a file with the iocost-qos job"
    )]
    NotStored(String),
    #[error("the series {0} has no samples")]
    NoSamples(SeriesName),
    #[error("no probe kept the service isolated from the memory hog; measure lower vrates")]
    NothingIsolated,
    #[error("isolation is under its threshold at every vrate where a probe passed; measure lower vrates")]
    AllBeyondCutoff,
    #[error(
        "{series} covers vrates {:.2}-{:.2}%, outside the allowed {:.2}-{:.2}%; widen scale-min and scale-max",
        range.low, range.high, window.low, window.high
    )]
    OutsideWindow { series: SeriesName, range: Window, window: Window },
    #[error("{0} does not rise with vrate, so throttling cannot steer it")]
    DoesNotRise(SeriesName),
    #[error("{0} gives no latency to aim for; turn that direction off with rpct=0 or wpct=0")]
    NoLatency(SeriesName),
    #[error(
        "at vrate {0:.2}% a value of the model is 0, which the kernel takes as free IO; use a higher vrate"
    )]
    EmptyModel(f64),
}

/// A fitted result, as the rules see it.
pub struct Sweep<'a> {
    pub result: &'a TuneResult,
    window: Window,
}

impl<'a> Sweep<'a> {
    pub fn new(result: &'a TuneResult, window: Window) -> Self {
        Self { result, window }
    }

    pub fn series(&self, name: SeriesName) -> Result<&Series, Unsolved> {
        let key = name.to_string();
        self.result.data.get(&key).ok_or(Unsolved::NotStored(key))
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
        curve.clipped(window).ok_or(Unsolved::OutsideWindow { series: name, range: curve.range(), window })
    }

    /// The vrates between which the controller may move. The model is scaled to the upper one.
    pub fn choose(&self, target: &Target) -> Result<Window, Unsolved> {
        self.check_enough_vrates(target)?;
        let pinned = match target {
            Target::VrateRange((low, high), _) => return Ok(Window { low: *low, high: *high }),
            Target::LatRange(name, shares) => return self.latency_range(name, *shares),
            Target::MOFMax => self.maximum(SeriesName::Mof)?,
            Target::AMOFMax => self.maximum(SeriesName::Amof)?,
            Target::AMOFMaxVrate => self.clipped(SeriesName::Amof)?.range().high,
            Target::AMOFDeltaMin => self.last_minimum(SeriesName::AmofDelta)?,
            Target::IsolatedBandwidth => {
                let amof = self.clipped(SeriesName::Amof)?;
                let between =
                    Window { low: self.last_minimum(SeriesName::AmofDelta)?, high: amof.range().high };
                between.hold(amof.with_margin(amof.last_maximum(), self.margin()))
            }
        };
        Ok(Window { low: pinned, high: pinned })
    }

    fn check_enough_vrates(&self, target: &Target) -> Result<(), Unsolved> {
        let measured = count_vrates(&self.series(SeriesName::Mof)?.samples());
        let needed =
            if matches!(target, Target::VrateRange(..)) { MIN_VRATES_FOR_FIXED_RANGE } else { MIN_VRATES };
        if measured < needed { Err(Unsolved::TooFewVrates { measured, needed }) } else { Ok(()) }
    }

    /// How far to stay from a knee, as a share of its vrate: more where MOF is steep and noisy.
    fn margin(&self) -> f64 {
        let (Ok(mof), Ok(series)) = (self.curve(SeriesName::Mof), self.series(SeriesName::Mof)) else {
            return 0.0;
        };
        if mof.is_level() {
            return 0.0;
        }
        let (bottom, top) = (mof.last_minimum(), mof.first_maximum());
        let slope = (top.y - bottom.y) / (top.x - bottom.x);
        (MARGIN_GAIN * slope * series.error / top.y).min(MAX_MARGIN)
    }

    fn last_minimum(&self, name: SeriesName) -> Result<f64, Unsolved> {
        let curve = self.clipped(name)?;
        Ok(curve.with_margin(curve.last_minimum(), self.margin()))
    }

    /// Where every vrate offloads as much, the impact on request latency decides.
    fn maximum(&self, name: SeriesName) -> Result<f64, Unsolved> {
        let curve = self.clipped(name)?;
        if !curve.is_level() {
            return Ok(curve.with_margin(curve.first_maximum(), self.margin()));
        }
        Ok(curve.range().hold(self.last_minimum(SeriesName::LatImp).unwrap_or(curve.range().low)))
    }

    fn latency_range(&self, name: &str, (low, high): (f64, f64)) -> Result<Window, Unsolved> {
        let name = SeriesName::parse(name).ok_or_else(|| Unsolved::NotStored(name.to_owned()))?;
        let curve = self.clipped(name)?;
        let (from, to) = (curve.last_minimum().x, curve.first_maximum().x);
        if from >= to {
            return Err(Unsolved::DoesNotRise(name));
        }
        let at = |share: f64| from + share * (to - from);
        Ok(Window { low: at(low), high: if high == 1.0 { self.window.high } else { at(high) } })
    }
}
