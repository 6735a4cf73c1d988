//! How well a disk's base model repeats, and how well it describes other loads.

use serde::{Deserialize, Serialize};

use crate::dist::Direction;
use crate::units::Seconds;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub parameters: Vec<ParameterRun>,
    pub checks: Vec<ModelCheck>,
}

/// One parameter of the model. Rates are in its unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParameterRun {
    pub name: String,
    /// The rate that goes into the model.
    pub sustained: f64,
    /// The deviation of the slices behind `sustained`, as a share of that rate.
    pub spread: f64,
    /// Whether the rate settled before time ran out.
    pub steady: bool,
    pub burst: Option<Burst>,
    pub seconds: Seconds,
}

/// A higher rate that did not last, as from an SLC cache or a cloud disk's credits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Burst {
    pub rate: f64,
    pub seconds: Seconds,
}

/// A load that the model was not measured on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelCheck {
    pub load: String,
    /// What the disk did, over what the model allows. Above 1, iocost would waste throughput.
    pub ratio: f64,
}

impl ModelCheck {
    pub const MIXED_LOAD: &str = "random 4 KiB reads beside writes";

    /// The mixed load has none. Files hold only the load's name, which ends in it.
    pub fn direction(&self) -> Option<Direction> {
        match self.load.as_str() {
            Self::MIXED_LOAD => None,
            load if load.ends_with("reads") => Some(Direction::Read),
            _ => Some(Direction::Write),
        }
    }
}
