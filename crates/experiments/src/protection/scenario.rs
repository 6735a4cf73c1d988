//! The scenarios of a `protection` job.

use isobench_model::percentile::Criterion;
use isobench_model::profile::Profile;
use isobench_model::units::{Bytes, Seconds};

pub const DEFAULT_SPEED: f64 = 2.0;

#[derive(Clone, Debug, PartialEq)]
pub struct HogScenario {
    /// The service's rate as a share of its full rate.
    pub load: f64,
    /// The hog's rate as a multiple of the disk's write bandwidth.
    pub speed: f64,
    pub goal: Goal,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// The `mem-hog` scenario.
    Measure { loops: Option<u32> },
    /// The `mem-hog-tune` scenario.
    Tune(FootprintSearch),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FootprintSearch {
    pub size_min: Bytes,
    pub size_max: Bytes,
    pub intervals: Option<u32>,
    pub criterion: Criterion,
    /// The footprint to bisect from. Without one, the search scans from the top.
    pub guess: Option<Bytes>,
}

impl HogScenario {
    pub fn at_full_load(goal: Goal) -> Self {
        Self { load: 1.0, speed: DEFAULT_SPEED, goal }
    }

    pub fn estimate(&self, profile: &Profile) -> Seconds {
        let profile = &profile.protection;
        let settling = 2 * profile.settle_window_seconds;
        let seconds = match self.goal {
            Goal::Measure { loops } => loops.unwrap_or(profile.loops) * (settling + profile.hog_seconds),
            Goal::Tune(_) => 3 * settling + 3 * profile.tune_seconds / 2,
        };
        Seconds((profile.baseline_seconds + seconds).into())
    }
}
