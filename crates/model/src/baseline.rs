//! How well a disk's base model repeats, and how well it describes other loads.

use serde::{Deserialize, Serialize};

use crate::dist::Direction;
use crate::iocost::Model;
use crate::units::{Bytes, Seconds};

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

    /// The share of its write speed that the disk keeps beside reads, if those slow it.
    pub fn write_speed_beside_reads(checks: &[Self]) -> Option<f64> {
        let mixed = checks.iter().find(|check| check.load == Self::MIXED_LOAD)?;
        // Each direction did half of that load. With the reads at their usual cost, the writes had the rest of the time.
        let done = mixed.ratio / 2.0;
        (mixed.ratio < 1.0).then(|| done / (1.0 - done))
    }

    /// The bytes a second that the background may write, if the disk writes less beside reads than `scale` of `base`.
    /// A service that leaves most of its share unused hands it to a writer, which then outruns such a disk.
    pub fn write_bound(checks: &[Self], base: &Model, scale: f64) -> Option<Bytes> {
        let speed = Self::write_speed_beside_reads(checks).filter(|speed| *speed < scale)?;
        // The other half is for the service's own writes.
        Some(Bytes(base.wbps).scaled(speed / 2.0)).filter(|bound| bound.0 > 0)
    }

    /// The mixed load has none. Files hold only the load's name, which ends in it.
    pub fn direction(&self) -> Option<Direction> {
        match self.load.as_str() {
            Self::MIXED_LOAD => None,
            load if load.ends_with("reads") => Some(Direction::Read),
            _ => Some(Direction::Write),
        }
    }
}
