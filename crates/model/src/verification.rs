//! What `verify` saw of one solution on a running kernel.

use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, Serialize};

use crate::dist::{Direction, OffOn, ReadWrite};
use crate::extension::{Origin, Warning};
use crate::iocost::{IocostParams, Model};
use crate::latency_check::LatencyCheck;
use crate::search::Outcome;
use crate::sysinfo::{Drive, Likeness};
use crate::units::{Bytes, Seconds, Span};

/// A volume whose reads are within this factor of a model's is as fast as the one measured.
pub const SAME_SPEED: f64 = 1.5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// The solution's name at the time. The verification speaks for any solution with these `params`.
    pub solution: String,
    pub params: IocostParams,
    pub scale_factor: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_scale: Option<f64>,
    pub origin: Origin,
    pub kernel: String,
    pub period: Span,
    pub warnings: Vec<Warning>,
    pub isolation: IsolationCheck,
    /// Method 2 had none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub latency: Vec<LatencyCheck>,
    pub weights: WeightCheck,
    pub peaks: Vec<PeakCheck>,
    pub overhead: OverheadCheck,
    /// The host's disk that the verification ran on. Format 1 has only `origin.host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drive: Option<Drive>,
    /// Whether the verification ran on another drive than the result's, and so says nothing of the result. Set by
    /// [`Job::mark_foreign_verifications`](crate::job::Job::mark_foreign_verifications).
    #[serde(skip)]
    pub is_elsewhere: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IsolationCheck {
    pub footprint: Bytes,
    /// The isolation at the result's `isol_pct`, or `None` if the service died or never settled, as a warning says.
    pub isol: OffOn<Option<f64>>,
    /// The share of its rate that the service kept in each second beside the hog.
    pub seconds: OffOn<Vec<f32>>,
    pub passed: bool,
    /// Format 1 stores no outcome, and gets one as it is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why_unscored: Option<String>,
}

/// The IOPS of a reader over those of one with half its weight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeightCheck {
    #[serde(deserialize_with = "finite")]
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

/// Release 4afea9f stored `null` where the second reader did no IO. The ratio is then as high as counts can make it.
fn finite<'de, D: Deserializer<'de>>(from: D) -> Result<OffOn<f64>, D::Error> {
    Ok(OffOn::<Option<f64>>::deserialize(from)?.map(|ratio| ratio.unwrap_or(u32::MAX.into())))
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
    /// Whether the test ran on a drive like `measured`, whose model is `base`. `origin` is that of the result.
    pub fn ran_on(&self, measured: &Drive, base: Model, origin: Option<&Origin>) -> bool {
        if self.origin.lab_disk != origin.and_then(|origin| origin.lab_disk) {
            return false;
        }
        let by_sysfs = self.origin.host.as_ref().map(|host| Drive {
            sysfs_model: host.drive.clone(),
            size: host.size,
            udev: measured.udev.clone().filter(|_| host.drive.trim() == measured.sysfs_model.trim()),
            fingerprint: None,
            ..measured.clone()
        });
        match self.drive.as_ref().or(by_sysfs.as_ref()).map(|drive| drive.likeness(measured)) {
            None | Some(Likeness::Same) => true,
            Some(Likeness::Unknown) => self.read_as_fast_as(base),
            Some(Likeness::OtherSize | Likeness::OtherModel) => false,
        }
    }

    fn read_as_fast_as(&self, base: Model) -> bool {
        let ratio = |peak: &PeakCheck| match peak.name.as_str() {
            "rrandiops" => Some(peak.rate.off / base.rrandiops as f64),
            "rbps" => Some(peak.rate.off / base.rbps as f64),
            _ => None,
        };
        self.peaks.iter().filter_map(ratio).all(|ratio| (SAME_SPEED.recip()..=SAME_SPEED).contains(&ratio))
    }

    /// The shares of `base` that the tested parameters allowed. They may have been made of another run's model.
    pub fn scales_of(&self, base: Model) -> ReadWrite<f64> {
        let stored = ReadWrite(self.read_scale.unwrap_or(self.scale_factor), self.scale_factor);
        match self.read_scale {
            _ if self.params.model == base.scaled_apart(stored) => stored,
            Some(_) => self.params.model.speeds_over(base),
            None => ReadWrite::from_fn(|_| self.params.model.speed_over(base)),
        }
    }

    /// Whether this is the same test as `other`, in whatever words the two are stored.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        (self.period, self.params, self.passed()) == (other.period, other.params, other.passed())
    }

    /// Whether the test passed or failed. One that could not tell did neither.
    pub fn is_decisive(&self) -> bool {
        self.outcome() != Outcome::CouldNotTell || self.failures() != ["isolation"]
    }

    /// The names of the checks that failed.
    pub fn failures(&self) -> Vec<&'static str> {
        let checks = [
            ("isolation", self.isolation.passed),
            ("latency", self.latency.iter().all(|check| check.passed)),
            ("weights", self.weights.passed),
            ("peaks", self.peaks.iter().all(|peak| peak.passed)),
            ("overhead", self.overhead.passed),
        ];
        checks.into_iter().filter(|(_, passed)| !passed).map(|(name, _)| name).collect()
    }

    pub fn passed(&self) -> bool {
        self.failures().is_empty()
    }

    /// The outcome of the isolation check.
    pub fn outcome(&self) -> Outcome {
        self.isolation.outcome.unwrap_or(Outcome::CouldNotTell)
    }

    /// Whether the test failed in a way that more throttling may mend.
    pub fn was_too_generous(&self) -> bool {
        Direction::BOTH.into_iter().any(|direction| self.allowed_too_much(direction))
    }

    /// The hog writes, and the weighted pair reads. A model that is too generous evens the weights out, so a ratio that
    /// is too high says nothing of the scale.
    pub fn allowed_too_much(&self, direction: Direction) -> bool {
        let was_slow =
            self.latency.iter().any(|check| !check.passed && check.neighbour.direction() == direction);
        let evened_out = !self.weights.passed && self.weights.ratio.on < *WeightCheck::FAIR.end();
        match (self.outcome(), direction) {
            (Outcome::Starved | Outcome::CouldNotTell, _) => false,
            (outcome, Direction::Write) => was_slow || outcome == Outcome::Disturbed,
            (_, Direction::Read) => was_slow || evened_out,
        }
    }
}
