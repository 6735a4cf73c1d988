//! One measured quantity, with how sure it is.

use isobench_model::units::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    #[serde(rename = "ns")]
    Nanoseconds,
    #[serde(rename = "B/s")]
    BytesPerSecond,
    #[serde(rename = "B")]
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub median: f64,
    /// The low and high ends, which hold the median between them.
    pub interval: (f64, f64),
    pub samples: u64,
}

impl Estimate {
    pub fn is_sound(&self) -> bool {
        [0.0, self.interval.0, self.median, self.interval.1].is_sorted()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub unit: Unit,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// The figure cannot be told from zero, so only the interval's high end means anything.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub below_resolution: bool,
    /// The median was measured while the core's other hardware thread was busy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared_core: bool,
    /// A figure has a tail only if each operation was timed by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<Tail>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// A reference in the figure's unit: the kernel's size of a cache, DMI's peak bandwidth, or the available memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nominal: Option<f64>,
    /// The point of a curve that the figure was read at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Bytes>,
    /// What was chosen at run time, such as the instructions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Figure {
    /// Whether the rounds disagree so much that the figure may not repeat. A size lies between two steps anyway.
    pub fn has_wide_interval(&self) -> bool {
        const WIDE: f64 = 1.25;
        let (low, high) = self.estimate.interval;
        self.unit != Unit::Bytes && !self.below_resolution && high > WIDE * low
    }

    pub fn new(unit: Unit, estimate: Estimate) -> Self {
        Self {
            unit,
            estimate,
            below_resolution: false,
            shared_core: false,
            tail: None,
            evidence: None,
            nominal: None,
            size: None,
            note: None,
        }
    }
}

/// The distribution of single operations, over all rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tail {
    pub mean: f64,
    pub max: f64,
    /// The percentiles that have enough samples beyond them, in rising order.
    pub percentiles: Vec<Percentile>,
}

impl Tail {
    pub fn at(&self, percent: f64) -> Option<f64> {
        self.percentiles.iter().find(|known| known.percent == percent).map(|known| known.value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentile {
    pub percent: f64,
    pub value: f64,
}

/// An independent count of the event that was to be timed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// The event's name in the plural, such as `major faults`.
    pub event: String,
    pub expected: u64,
    pub counted: u64,
}

impl Evidence {
    pub fn ratio(&self) -> f64 {
        self.counted as f64 / self.expected.max(1) as f64
    }
}
