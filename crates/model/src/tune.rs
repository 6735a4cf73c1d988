//! The `iocost-tune` job: series, curves and solutions.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dist::LatencyTable;
use crate::iocost::{IocostParams, Model, Qos};
use crate::profile::{MemoryProfile, Profile};
use crate::records::{Pool, StorageRecord};
use crate::search::Search;
use crate::verification::Verification;

/// The fastest setting that protects, which the robust solver recommends.
pub const FASTEST: &str = "isolated-bandwidth";
/// The cautious choice, and the recommendation of a file that names none.
pub const CAUTIOUS: &str = "isolation";

/// A solution placed where its curve crosses the threshold reads a rounding error below it.
const THRESHOLD_SLACK: f64 = 1e-9;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TuneResult {
    pub base_model: Model,
    pub base_qos: Qos,
    /// GiB; 0 in the lab.
    pub mem_profile: u32,
    /// The percentile of isolation that a probe was judged by, such as `05`.
    pub isol_pct: String,
    /// The share of its request rate that the service had to keep at that percentile.
    pub isol_thr: f64,
    pub data: BTreeMap<String, Series>,
    pub solutions: BTreeMap<String, Solution>,
    pub remarks: Vec<String>,
    /// Absent before solving and in resctl-bench's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub solver: Option<Solver>,
    /// Why each rule without a solution has none, by the rule's name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unsolved: BTreeMap<String, String>,
    /// The runs behind the samples, if isobench merged them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<Pool>,
    /// Absent where it is the standard one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ladder: Option<Ladder>,
    /// Whether the samples come from adaptive sweeps alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adaptive: bool,
    /// The trials, if the solutions come from a search for the cliff and not from a sweep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// The name of the solution to use, where it meets its threshold. See [`Self::default_solution`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recommendation: Option<String>,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verifications: Vec<Verification>,
}

/// The footprints that a probe tries beside the hog: `rungs` even steps from its MOF down to one
/// step above `floor`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ladder {
    /// In the unit of MOF.
    pub floor: f64,
    pub rungs: u32,
}

impl Ladder {
    pub fn of(profile: &Profile) -> Self {
        let MemoryProfile { share, target, .. } = profile.memory;
        let floor = StorageRecord::SMALLEST_OF_SHARE * share.as_f64() / target.as_f64();
        Self { floor, rungs: profile.protection.tune_intervals }
    }
}

impl Default for Ladder {
    fn default() -> Self {
        Self::of(&Profile::new(false, false))
    }
}

impl TuneResult {
    /// Whether `solution` is meant to protect, but its own isolation is under the threshold.
    pub fn misses_threshold(&self, solution: &Solution) -> bool {
        solution.target.protects() && solution.isol < self.isol_thr - THRESHOLD_SLACK
    }

    /// How many probes gave a MOF, or how many trials had iocost on.
    pub fn points(&self) -> usize {
        if let Some(search) = &self.search {
            return search.scaled().count();
        }
        self.data.get("MOF").map_or(0, |mof| mof.data.len() + mof.outliers.len())
    }

    /// The latest test of these very parameters.
    pub fn verification_of(&self, solution: &Solution) -> Option<&Verification> {
        self.verifications.iter().rev().find(|verification| verification.params == solution.params())
    }

    /// The name of the solution to apply or verify, unless the user names another.
    pub fn default_solution(&self) -> &str {
        self.recommendation.as_deref().unwrap_or(CAUTIOUS)
    }

    pub fn recommended(&self) -> Option<&Solution> {
        self.sound(self.default_solution())
    }

    /// The solution of this name, if it promises isolation, meets its threshold and has not failed on a
    /// kernel.
    pub fn sound(&self, name: &str) -> Option<&Solution> {
        let solution = self.solutions.get(name)?;
        let is_safe = !self.misses_threshold(solution)
            && self.verification_of(solution).is_none_or(Verification::passed);
        (solution.target.protects() && is_safe).then_some(solution)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    Robust,
    /// Gives resctl-bench's numbers.
    Classic,
    /// One that this version does not have. Its solutions can still be shown.
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for Solver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Robust => "robust",
            Self::Classic => "classic",
            Self::Other(name) => name,
        })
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
    /// Named `points` by resctl-bench 2.1.
    #[serde(alias = "points")]
    pub data: Vec<Point>,
    /// Samples that the fit left out.
    pub outliers: Vec<Point>,
    pub lines: Lines,
    /// √(Σ residual²) / n, over the outliers too.
    pub error: f64,
}

impl Series {
    /// Every sample, outliers included, by `x` and then `y`.
    pub fn samples(&self) -> Vec<Point> {
        let mut samples = [self.data.as_slice(), &self.outliers].concat();
        samples.sort_by(|a, b| a.x.total_cmp(&b.x).then(a.y.total_cmp(&b.y)));
        samples
    }
}

/// What a rule looks for. The variant names are the file's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// The lowest and highest vrate in percent, and the read and write latency percentiles.
    VrateRange((f64, f64), (Option<String>, Option<String>)),
    MOFMax,
    AMOFMax,
    AMOFMaxVrate,
    AMOFDeltaMin,
    IsolatedBandwidth,
    /// A latency series, and two shares of the stretch over which it rises.
    LatRange(String, (f64, f64)),
}

impl Target {
    /// Whether the rule promises isolation.
    pub fn protects(&self) -> bool {
        matches!(self, Self::AMOFMax | Self::AMOFMaxVrate | Self::AMOFDeltaMin | Self::IsolatedBandwidth)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Solution {
    pub target: Target,
    /// The base model times `scale_factor`.
    pub model: Model,
    pub qos: Qos,
    /// The chosen vrate as a fraction. The figures below are the curves' values there.
    pub scale_factor: f64,
    /// Where the rule's true vrate lies with a chance of 90%. Only the robust solver gives this and
    /// the next two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_interval: Option<(f64, f64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Certainty>,
    /// The scales at which it needs more data, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measure_next: Option<(f64, f64)>,
    pub mem_profile: u32,
    pub mem_offload_factor: f64,
    pub adjusted_mem_offload_factor: f64,
    pub adjusted_mem_offload_delta: f64,
    pub isol: f64,
    pub rlat: LatencyTable,
    pub wlat: LatencyTable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Certainty {
    Solid,
    Rough,
    NeedsMoreData,
    /// From a later release.
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for Certainty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Solid => "solid",
            Self::Rough => "rough",
            Self::NeedsMoreData => "needs more data",
            Self::Other(name) => name,
        })
    }
}

impl Solution {
    pub fn params(&self) -> IocostParams {
        IocostParams { model: self.model, qos: self.qos }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_solvers_survive_a_round_trip() {
        let mut stored = serde_json::to_value(TuneResult::default()).unwrap();
        assert!(stored.get("solver").is_none() && stored.get("unsolved").is_none());
        for solver in ["classic", "future"] {
            stored["solver"] = json!(solver);
            let result: TuneResult = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(result.solver == Some(Solver::Classic), solver == "classic");
            assert_eq!(serde_json::to_value(result).unwrap(), stored);
        }
    }

    #[test]
    fn a_2_1_series_becomes_a_polyline() {
        let series = |left: (f64, f64), right: (f64, f64), range: (f64, f64)| {
            let [left, right] = [left, right].map(|(x, y)| json!({"x": x, "y": y}));
            let lines = json!({"left": left, "right": right, "range": range});
            let stored = json!({"points": [left], "outliers": [], "lines": lines, "error": 0.0});
            serde_json::from_value::<Series>(stored).unwrap()
        };
        let ramp = series((20.0, 1.0), (60.0, 2.0), (20.0, 100.0));
        assert_eq!((ramp.data.len(), ramp.lines.points.len()), (1, 3));
        assert_eq!([10.0, 40.0, 100.0].map(|x| ramp.lines.at(x)), [1.0, 1.5, 2.0]);
        assert_eq!(series((0.0, 0.0), (0.0, 0.0), (0.0, 0.0)).lines, Lines::default());
    }

    #[test]
    fn targets_have_the_shapes_of_the_file() {
        let targets = [
            Target::VrateRange((75.0, 100.0), (Some("99".into()), None)),
            Target::AMOFDeltaMin,
            Target::LatRange("rlat-99-mean".into(), (0.5, 0.75)),
        ];
        let expected = json!([
            {"VrateRange": [[75.0, 100.0], ["99", null]]},
            "AMOFDeltaMin",
            {"LatRange": ["rlat-99-mean", [0.5, 0.75]]},
        ]);
        assert_eq!(serde_json::to_value(targets).unwrap(), expected);
    }
}
