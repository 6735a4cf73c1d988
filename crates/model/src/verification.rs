//! What `verify` saw of one solution on a running kernel.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::annex::{Origin, Warning};
use crate::iocost::IocostParams;
use crate::search::Outcome;
use crate::units::{Bytes, Seconds, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// The name that it had then. It speaks for any solution with these `params`.
    pub solution: String,
    pub params: IocostParams,
    pub scale_factor: f64,
    pub origin: Origin,
    pub kernel: String,
    pub period: Span,
    pub warnings: Vec<Warning>,
    pub isolation: IsolationCheck,
    pub weights: WeightCheck,
    pub peaks: Vec<PeakCheck>,
    pub overhead: OverheadCheck,
}

/// One figure with iocost off, and with the solution in force.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OffOn<T> {
    pub off: T,
    pub on: T,
}

impl<T> OffOn<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> OffOn<U> {
        OffOn { off: change(self.off), on: change(self.on) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IsolationCheck {
    pub footprint: Bytes,
    /// At the result's `isol_pct`. `None` if the service died or never settled, as a warning then says.
    pub isol: OffOn<Option<f64>>,
    /// The share of its rate that the service kept in each second beside the hog.
    pub seconds: OffOn<Vec<f32>>,
    pub passed: bool,
    /// Format 1 had none; see [`Verification::outcome`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// The IOPS of a reader over those of one with half its weight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeightCheck {
    pub ratio: OffOn<f64>,
    pub passed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeakCheck {
    /// The parameter of the model that this load tests, which is also the unit.
    pub name: String,
    pub rate: OffOn<f64>,
    /// What the solution's model allows at its least vrate.
    pub promised: f64,
    pub passed: bool,
}

impl WeightCheck {
    pub const FAIR: RangeInclusive<f64> = 1.8..=2.2;
}

impl PeakCheck {
    /// The share of the disk's peak that the solution gives up.
    pub fn cost(&self) -> f64 {
        loss(self.rate)
    }
}

/// Random reads at full speed. `on` is with a model that never throttles.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OverheadCheck {
    pub iops: OffOn<f64>,
    pub cpu_per_io: OffOn<Seconds>,
    pub passed: bool,
}

impl OverheadCheck {
    pub fn cost(&self) -> f64 {
        loss(self.iops)
    }
}

fn loss(OffOn { off, on }: OffOn<f64>) -> f64 {
    if off > 0.0 { 1.0 - on / off } else { 0.0 }
}

impl Verification {
    /// The names of the checks that failed.
    pub fn failures(&self) -> Vec<&'static str> {
        let checks = [
            ("isolation", self.isolation.passed),
            ("weights", self.weights.passed),
            ("peaks", self.peaks.iter().all(|peak| peak.passed)),
            ("overhead", self.overhead.passed),
        ];
        checks.into_iter().filter(|(_, passed)| !passed).map(|(name, _)| name).collect()
    }

    pub fn passed(&self) -> bool {
        self.failures().is_empty()
    }

    /// Of the isolation check. Format 1 told of a starved service only in a warning.
    pub fn outcome(&self) -> Outcome {
        let never_settled =
            |warning: &Warning| warning.text.contains("iocost on: the service did not settle");
        self.isolation.outcome.unwrap_or(match self.isolation.passed {
            true => Outcome::Protected,
            false if self.warnings.iter().any(never_settled) => Outcome::Starved,
            false => Outcome::Disturbed,
        })
    }

    /// Whether it failed in a way that more throttling may mend.
    pub fn was_too_generous(&self) -> bool {
        match self.outcome() {
            Outcome::Protected => !self.weights.passed,
            Outcome::Disturbed => true,
            Outcome::Starved | Outcome::CouldNotTell => false,
        }
    }
}
