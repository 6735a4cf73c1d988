//! The `iocost-tune` job: series, curves and solutions.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dist::LatencyTable;
use crate::iocost::{IocostParams, Model, Qos};

/// The name of the solution to use, where it meets its threshold.
pub const RECOMMENDED: &str = "isolation";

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
    /// Keys that another program wrote, kept through a re-solve.
    #[serde(flatten)]
    pub extras: serde_json::Map<String, serde_json::Value>,
}

impl TuneResult {
    /// Whether `solution` is meant to protect, but its own isolation is under the threshold.
    pub fn misses_threshold(&self, solution: &Solution) -> bool {
        solution.target.protects() && solution.isol < self.isol_thr - THRESHOLD_SLACK
    }

    /// The [`RECOMMENDED`] solution, if there is one, it promises isolation and it meets its threshold.
    pub fn recommended(&self) -> Option<&Solution> {
        let solution = self.solutions.get(RECOMMENDED)?;
        (solution.target.protects() && !self.misses_threshold(solution)).then_some(solution)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    /// Gives resctl-bench's numbers.
    Classic,
    /// One that this version does not have. Its solutions can still be shown.
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for Solver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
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
pub struct Lines {
    pub points: Vec<Point>,
    /// The first and last `x`, or zeros without points.
    pub range: (f64, f64),
}

/// One figure across the vrates, and the curve fitted to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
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
    pub mem_profile: u32,
    pub mem_offload_factor: f64,
    pub adjusted_mem_offload_factor: f64,
    pub adjusted_mem_offload_delta: f64,
    pub isol: f64,
    pub rlat: LatencyTable,
    pub wlat: LatencyTable,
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
    fn unknown_keys_and_solvers_survive_a_round_trip() {
        let mut stored = serde_json::to_value(TuneResult::default()).unwrap();
        assert!(stored.get("solver").is_none() && stored.get("unsolved").is_none());
        stored["note"] = json!({"by": "another tool"});
        for solver in ["classic", "future"] {
            stored["solver"] = json!(solver);
            let result: TuneResult = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(result.solver == Some(Solver::Classic), solver == "classic");
            assert_eq!(serde_json::to_value(result).unwrap(), stored);
        }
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
