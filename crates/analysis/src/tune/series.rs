//! The figures that can be followed across a sweep, and their names in the file.

use std::fmt;

use isobench_model::dist::{Direction, LATENCY_PERCENTILES, PERCENTILES, TIME_PERCENTILES};

pub const DIRECTIONS: [Direction; 2] = [Direction::Read, Direction::Write];

/// The latency series of each direction that are always collected, and that a solution quotes.
pub const DEFAULT_LATENCIES: [(&str, &str); 6] =
    [("50", "mean"), ("50", "99"), ("50", "100"), ("99", "mean"), ("99", "99"), ("100", "100")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeriesName {
    Mof,
    Amof,
    AmofDelta,
    /// At the percentile that the probes were judged by.
    Isol,
    /// At another percentile, or `mean`.
    IsolAt(&'static str),
    LatImp,
    WorkCsv,
    Missing,
    /// A percentile of each second's IO latencies, then a percentile or `mean` of that over time.
    Latency(Direction, &'static str, &'static str),
}

impl SeriesName {
    pub fn defaults() -> impl Iterator<Item = Self> {
        let latencies = DIRECTIONS
            .into_iter()
            .flat_map(|direction| DEFAULT_LATENCIES.map(|(each, over)| Self::Latency(direction, each, over)));
        [Self::Mof, Self::Amof, Self::AmofDelta, Self::Isol, Self::LatImp, Self::WorkCsv]
            .into_iter()
            .chain(latencies)
    }

    pub fn mean_latency(direction: Direction, percentile: &str) -> Option<Self> {
        Some(Self::Latency(direction, latency_percentile(percentile)?, "mean"))
    }

    /// Only the exact name that a file has for it.
    pub fn stored_as(key: &str) -> Option<Self> {
        Self::parse(key).filter(|name| name.to_string() == key)
    }

    /// Ignores case.
    pub fn parse(text: &str) -> Option<Self> {
        let key_or_mean =
            |keys: &[&'static str], text: &str| keys.iter().copied().chain(["mean"]).find(|key| *key == text);
        let lower = text.to_ascii_lowercase();
        Some(match lower.split('-').collect::<Vec<_>>()[..] {
            ["mof"] => Self::Mof,
            ["amof"] => Self::Amof,
            ["amof", "delta"] => Self::AmofDelta,
            ["isol"] => Self::Isol,
            ["isol", key] => Self::IsolAt(key_or_mean(&PERCENTILES, key)?),
            ["lat", "imp"] => Self::LatImp,
            ["work", "csv"] => Self::WorkCsv,
            ["missing"] => Self::Missing,
            [prefix, each, over] => Self::Latency(
                direction_of(prefix)?,
                latency_percentile(each)?,
                key_or_mean(&TIME_PERCENTILES, over)?,
            ),
            _ => return None,
        })
    }
}

impl fmt::Display for SeriesName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mof => f.write_str("MOF"),
            Self::Amof => f.write_str("aMOF"),
            Self::AmofDelta => f.write_str("aMOF-delta"),
            Self::Isol => f.write_str("isol"),
            Self::IsolAt(key) => write!(f, "isol-{key}"),
            Self::LatImp => f.write_str("lat-imp"),
            Self::WorkCsv => f.write_str("work-csv"),
            Self::Missing => f.write_str("missing"),
            Self::Latency(Direction::Read, each, over) => write!(f, "rlat-{each}-{over}"),
            Self::Latency(Direction::Write, each, over) => write!(f, "wlat-{each}-{over}"),
        }
    }
}

pub fn direction_of(prefix: &str) -> Option<Direction> {
    match prefix {
        "rlat" => Some(Direction::Read),
        "wlat" => Some(Direction::Write),
        _ => None,
    }
}

pub fn latency_percentile(text: &str) -> Option<&'static str> {
    LATENCY_PERCENTILES.into_iter().find(|key| *key == text)
}
