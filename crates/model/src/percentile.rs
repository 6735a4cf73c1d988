//! The percentiles and other statistics that describe a distribution.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use self::Percentile::*;
use crate::parse::BadValue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
#[rustfmt::skip]
pub enum Percentile { P00, P01, P05, P10, P25, P50, P75, P90, P95, P99, P99_9, P99_99, P99_999, P100 }

/// The percentiles of an ordinary distribution.
pub const PERCENTILES: [Percentile; 11] = [P00, P01, P05, P10, P25, P50, P75, P90, P95, P99, P100];
/// The percentiles taken of each second's IO latencies, which are all that there are.
pub const LATENCY_PERCENTILES: [Percentile; 14] =
    [P00, P01, P05, P10, P25, P50, P75, P90, P95, P99, P99_9, P99_99, P99_999, P100];
/// The percentiles taken of each latency percentile over time.
pub const TIME_PERCENTILES: [Percentile; 12] =
    [P00, P01, P05, P10, P25, P50, P75, P90, P95, P99, P99_9, P100];

const NAMES: [&str; 14] =
    ["00", "01", "05", "10", "25", "50", "75", "90", "95", "99", "99.9", "99.99", "99.999", "100"];
const PERCENTS: [f64; 14] =
    [0.0, 1.0, 5.0, 10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.9, 99.99, 99.999, 100.0];

impl Percentile {
    pub fn percent(self) -> f64 {
        PERCENTS[self as usize]
    }

    pub fn among(choices: &[Self], text: &str) -> Result<Self, BadValue> {
        let names = || choices.iter().map(|choice| NAMES[*choice as usize]);
        let index = names().position(|name| name == text);
        index
            .map(|index| choices[index])
            .ok_or_else(|| BadValue::new(text, format!("one of {}", names().collect::<Vec<_>>().join(", "))))
    }
}

impl From<Percentile> for &str {
    fn from(percentile: Percentile) -> Self {
        NAMES[percentile as usize]
    }
}

impl fmt::Display for Percentile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad((*self).into())
    }
}

impl FromStr for Percentile {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        Self::among(&LATENCY_PERCENTILES, text)
    }
}

impl TryFrom<String> for Percentile {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Statistic {
    At(Percentile),
    /// A latency percentile of all the IOs together, rather than second by second.
    #[display("cum")]
    Cumulative,
    #[display("mean")]
    Mean,
    #[display("stdev")]
    Stdev,
}

impl From<Percentile> for Statistic {
    fn from(percentile: Percentile) -> Self {
        Self::At(percentile)
    }
}

impl FromStr for Statistic {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text {
            "cum" => Ok(Self::Cumulative),
            "mean" => Ok(Self::Mean),
            "stdev" => Ok(Self::Stdev),
            _ => text.parse().map(Self::At),
        }
    }
}

/// A footprint is protected if this percentile of its isolation reaches the threshold.
#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
#[display("isol-{percentile} of {:.1}%", 100.0 * threshold)]
pub struct Criterion {
    pub percentile: Percentile,
    /// The share of its request rate that the service has to keep.
    pub threshold: f64,
}

impl Criterion {
    /// Whether this criterion passes a service that the standard one would fail.
    pub fn is_weak(&self) -> bool {
        let standard = Self::default();
        self.threshold < standard.threshold || self.percentile.percent() > standard.percentile.percent()
    }
}

impl Default for Criterion {
    fn default() -> Self {
        Self { percentile: P05, threshold: 0.9 }
    }
}
