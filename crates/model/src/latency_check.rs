//! An open-loop service's p99 beside one busy neighbour, as a search and `verify` measure it.

use serde::{Deserialize, Serialize};

use crate::dist::{Direction, OffOn};
use crate::iocost::Qos;
use crate::units::Seconds;

/// A protected service's p99 is at most this many times that alone.
const TOLERANCE: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Neighbour {
    #[display("a random reader")]
    RandomReader,
    #[display("a sequential reader")]
    SequentialReader,
    #[display("a buffered writer")]
    BufferedWriter,
}

impl Neighbour {
    pub fn direction(self) -> Direction {
        if self == Self::BufferedWriter { Direction::Write } else { Direction::Read }
    }
}

/// The highest p99 that counts as protected. iocost lets a neighbour save up half a period (`MARGIN_TARGET_PCT`) and
/// spend that at once, so no scale can spare a service such a wait.
pub fn latency_limit(alone: Seconds) -> Seconds {
    Seconds((TOLERANCE * alone.0).max(alone.0 + Qos::LEAST_PERIOD.seconds().0 / 2.0))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatencyCheck {
    pub neighbour: Neighbour,
    /// The p99 with no neighbour.
    pub alone: Seconds,
    pub p99: OffOn<Seconds>,
    pub passed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatencyTrial {
    /// The scale of the neighbour's direction, in percent.
    pub vrate: f64,
    pub neighbour: Neighbour,
    pub alone: Seconds,
    pub p99: Seconds,
    pub passed: bool,
}
