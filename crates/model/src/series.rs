//! The figures that can be followed across vrates, and the curves fitted to them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dist::Direction;
use crate::parse::BadValue;
use crate::percentile::Percentile::{P50, P99, P100};
use crate::percentile::Statistic::{At, Mean};
use crate::percentile::{PERCENTILES, Percentile, Statistic, TIME_PERCENTILES};

/// The latency series of each direction that are always collected, and that a solution quotes.
pub const DEFAULT_LATENCIES: [(Percentile, Statistic); 6] =
    [(P50, Mean), (P50, At(P99)), (P50, At(P100)), (P99, Mean), (P99, At(P99)), (P100, At(P100))];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum SeriesName {
    Mof,
    Amof,
    AmofDelta,
    /// The isolation at the percentile that the probes were judged by.
    Isol,
    /// The isolation at another percentile, or its `mean`.
    IsolAt(Statistic),
    LatImp,
    WorkCsv,
    Missing,
    /// A percentile of each second's IO latencies, then a percentile or `mean` of that over time.
    Latency(Direction, Percentile, Statistic),
}

impl SeriesName {
    pub fn defaults() -> impl Iterator<Item = Self> {
        let latencies = Direction::BOTH
            .into_iter()
            .flat_map(|direction| DEFAULT_LATENCIES.map(|(each, over)| Self::Latency(direction, each, over)));
        [Self::Mof, Self::Amof, Self::AmofDelta, Self::Isol, Self::LatImp, Self::WorkCsv]
            .into_iter()
            .chain(latencies)
    }

    /// Accepts only the exact name that a file has for a series.
    pub fn stored_as(key: &str) -> Option<Self> {
        Self::parse(key).filter(|name| name.to_string() == key)
    }

    /// Ignores case.
    pub fn parse(text: &str) -> Option<Self> {
        let mean_or = |choices, text| {
            if text == "mean" { Some(Mean) } else { Percentile::among(choices, text).ok().map(At) }
        };
        let lower = text.to_ascii_lowercase();
        Some(match lower.split('-').collect::<Vec<_>>()[..] {
            ["mof"] => Self::Mof,
            ["amof"] => Self::Amof,
            ["amof", "delta"] => Self::AmofDelta,
            ["isol"] => Self::Isol,
            ["isol", key] => Self::IsolAt(mean_or(&PERCENTILES[..], key)?),
            ["lat", "imp"] => Self::LatImp,
            ["work", "csv"] => Self::WorkCsv,
            ["missing"] => Self::Missing,
            ["rlat", each, over] => {
                Self::Latency(Direction::Read, each.parse().ok()?, mean_or(&TIME_PERCENTILES, over)?)
            }
            ["wlat", each, over] => {
                Self::Latency(Direction::Write, each.parse().ok()?, mean_or(&TIME_PERCENTILES, over)?)
            }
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

impl TryFrom<String> for SeriesName {
    type Error = BadValue;

    fn try_from(text: String) -> Result<Self, BadValue> {
        Self::parse(&text).ok_or_else(|| BadValue::new(&text, "the name of a series"))
    }
}

impl From<SeriesName> for String {
    fn from(name: SeriesName) -> Self {
        name.to_string()
    }
}

/// A figure `y` at the vrate `x`, in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// A polyline that is constant outside its range.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredLines")]
pub struct Lines {
    pub points: Vec<Point>,
    /// The first and last `x`, or zeros without points.
    pub range: (f64, f64),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a curve with a range, and either points or left and right")]
enum StoredLines {
    Polyline {
        points: Vec<Point>,
        range: (f64, f64),
    },
    /// resctl-bench 2.1: one slope, level on either side, and all zeros for no curve.
    Slope {
        left: Point,
        right: Point,
        range: (f64, f64),
    },
}

impl From<StoredLines> for Lines {
    fn from(stored: StoredLines) -> Self {
        match stored {
            StoredLines::Polyline { points, range } => Self { points, range },
            StoredLines::Slope { range: (0.0, 0.0), .. } => Self::default(),
            StoredLines::Slope { left, right, range } => {
                let (first, last) = (range.0.min(left.x), range.1.max(right.x));
                let mut points = vec![Point { x: first, ..left }, left, right, Point { x: last, ..right }];
                points.dedup();
                Self { points, range: (first, last) }
            }
        }
    }
}

impl Lines {
    /// The height at `x`; 0 without points.
    pub fn at(&self, x: f64) -> f64 {
        height(&self.points, x)
    }
}

/// The height at `x` of the straight line through two points.
pub fn line_at(from: Point, to: Point, x: f64) -> f64 {
    if from.y == to.y { from.y } else { from.y + (to.y - from.y) / (to.x - from.x) * (x - from.x) }
}

/// The height at `x` of a polyline that is constant outside its range; 0 without vertices.
#[inline]
pub fn height(vertices: &[Point], x: f64) -> f64 {
    match vertices.iter().position(|vertex| x < vertex.x) {
        None => vertices.last().map_or(0.0, |last| last.y),
        Some(0) => vertices[0].y,
        Some(next) => line_at(vertices[next - 1], vertices[next], x),
    }
}

/// One figure across the vrates, and the curve fitted to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// resctl-bench 2.1 names this field `points`.
    #[serde(alias = "points")]
    pub data: Vec<Point>,
    /// Samples that the fit left out.
    pub outliers: Vec<Point>,
    pub lines: Lines,
    /// √(Σ residual²) / n, over the outliers too.
    pub error: f64,
}

impl Series {
    /// Every sample in order, outliers included.
    pub fn samples(&self) -> Vec<Point> {
        sorted(self.data.iter().chain(&self.outliers).copied())
    }
}

/// Sorts by `x` and then `y`.
pub fn sorted(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    let mut points: Vec<Point> = points.into_iter().collect();
    points.sort_by(|a, b| a.x.total_cmp(&b.x).then(a.y.total_cmp(&b.y)));
    points
}
