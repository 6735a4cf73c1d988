//! The measurements that tuning rests on, and the solutions that come of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::baseline::ModelCheck;
use crate::dist::{Direction, LatencyTable, ReadWrite};
use crate::iocost::{IocostParams, Model, Qos};
use crate::percentile::{Criterion, Percentile};
use crate::profile::{MemoryProfile, Profile};
use crate::records::{Pool, StorageRecord};
use crate::search::Search;
use crate::series::{Point, Series, SeriesName};
use crate::units::Bytes;
use crate::verification::Verification;

/// The fastest setting that protects, which the robust solver recommends.
pub const FASTEST: &str = "isolated-bandwidth";
/// The cautious choice, and the recommendation of a file that names none.
pub const CAUTIOUS: &str = "isolation";

/// A solution placed where its curve crosses the threshold reads a rounding error below it.
const THRESHOLD_SLACK: f64 = 1e-9;

/// What was measured, what kernels said of earlier solutions, and what a solver made of both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TuneResult {
    pub measured: Measurements,
    /// The verifications, oldest first.
    pub verifications: Vec<Verification>,
    pub solved: Solutions,
    /// The series under names that this release does not know. They are shown, but never fitted.
    pub foreign_series: BTreeMap<String, Series>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurements {
    pub base: IocostParams,
    /// The memory profile, in GiB.
    pub mem_profile: Option<u32>,
    pub criterion: Criterion,
    /// The points of each series, [`sorted`](crate::series::sorted).
    pub samples: BTreeMap<SeriesName, Vec<Point>>,
    /// The ladder, or `None` where it is the standard one.
    pub ladder: Option<Ladder>,
    /// Whether the samples come from adaptive sweeps alone.
    pub adaptive: bool,
    /// The trials, if the measurements come from a search for the cliff and not from a sweep.
    pub search: Option<Search>,
    /// The runs behind the measurements, if isobench merged them.
    pub pool: Option<Pool>,
    /// A sweep's probe with iocost off. A search has such trials instead.
    pub off: Option<OffProbe>,
    /// The base model against loads that it was not measured on.
    pub model_checks: Vec<ModelCheck>,
}

/// What the disk did for the service with iocost off, which is what a solution has to better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OffProbe {
    /// The aMOF, or `None` if the probe protected no footprint.
    pub amof: Option<f64>,
    /// The isolation at the protected footprint, or else at the smallest. `None` means that the service did not last.
    pub isol: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Solutions {
    /// No solver is named before solving, or in resctl-bench's files.
    pub solver: Option<Solver>,
    pub series: BTreeMap<SeriesName, Series>,
    pub solutions: BTreeMap<String, Solution>,
    /// Why each rule without a solution has none, by the rule's name.
    pub unsolved: BTreeMap<String, NoSolution>,
    pub remarks: Vec<Remark>,
    /// The name of the solution to use, where it meets its threshold. See [`TuneResult::default_solution`].
    pub recommendation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("{why}{}", advice.as_ref().map(|advice| format!("; {advice}")).unwrap_or_default())]
pub struct NoSolution {
    pub why: String,
    pub advice: Option<String>,
}

/// What a reader should know before trusting one solution, or any.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("{}{text}", solution.as_ref().map(|name| format!("{name}: ")).unwrap_or_default())]
pub struct Remark {
    pub solution: Option<String>,
    pub text: String,
}

impl Measurements {
    pub fn samples_of(&self, name: SeriesName) -> &[Point] {
        self.samples.get(&name).map_or(&[], Vec::as_slice)
    }

    /// How many probes gave a MOF, or how many trials had iocost on.
    pub fn points(&self) -> usize {
        self.search.as_ref().map_or(self.samples_of(SeriesName::Mof).len(), |search| search.scaled().count())
    }

    /// What no solver would have made of these measurements, if `solution` has any such value.
    pub fn flaw_of(&self, solution: &Solution) -> Option<String> {
        solution.params().flaw().or_else(|| {
            let key = solution.model.departs_from(self.base.model, solution.scales())?;
            Some(format!("a value of {key} that is not the base model's times its scale"))
        })
    }

    pub fn write_bound(&self, solution: &Solution) -> Option<Bytes> {
        ModelCheck::write_bound(&self.model_checks, &self.base.model, solution.max_scale(Direction::Write))
    }

    /// Whether `solution` is meant to protect, but its own isolation is under the threshold.
    pub fn misses_threshold(&self, solution: &Solution) -> bool {
        solution.target.protects()
            && solution.isol.unwrap_or(0.0) < self.criterion.threshold - THRESHOLD_SLACK
    }
}

impl From<Measurements> for TuneResult {
    /// The result has no curves and no solutions yet.
    fn from(measured: Measurements) -> Self {
        let unfitted = |data: &Vec<Point>| Series { data: data.clone(), ..Series::default() };
        let series = measured.samples.iter().map(|(name, data)| (*name, unfitted(data))).collect();
        Self { measured, solved: Solutions { series, ..Solutions::default() }, ..Self::default() }
    }
}

/// The footprints that a probe tries beside the hog: `rungs` even steps from its MOF down to one
/// step above `floor`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ladder {
    /// The floor, in the unit of MOF.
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
        Self::of(&Profile::standard())
    }
}

impl TuneResult {
    /// Every series, by the name that a file has for it.
    pub fn named_series(&self) -> BTreeMap<String, &Series> {
        let known = self.solved.series.iter().map(|(name, series)| (name.to_string(), series));
        known.chain(self.foreign_series.iter().map(|(name, series)| (name.clone(), series))).collect()
    }

    /// The verifications that ran on the result's own drive, oldest first.
    pub fn own_verifications(&self) -> impl DoubleEndedIterator<Item = &Verification> {
        self.verifications.iter().filter(|verification| !verification.is_elsewhere)
    }

    /// The latest test of these very parameters. One that could not tell overrules none that could.
    pub fn verification_of(&self, solution: &Solution) -> Option<&Verification> {
        let tests =
            self.own_verifications().filter(|verification| verification.params.is_alike(solution.params()));
        tests.max_by_key(|verification| verification.is_decisive())
    }

    pub fn is_verified(&self, solution: &Solution) -> bool {
        self.verification_of(solution).is_some_and(Verification::passed)
    }

    /// The name of the solution to apply or verify, unless the user names another.
    pub fn default_solution(&self) -> &str {
        self.solved.recommendation.as_deref().unwrap_or(CAUTIOUS)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Solver {
    Robust,
    /// The classic solver gives resctl-bench's numbers.
    Classic,
    /// A solver that this version does not have. Its solutions can still be shown.
    #[serde(untagged)]
    Other(String),
}

/// What a rule looks for. The variant names are the file's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    /// The lowest and highest vrate in percent, and the read and write latency percentiles.
    VrateRange((f64, f64), (Option<Percentile>, Option<Percentile>)),
    MOFMax,
    AMOFMax,
    AMOFMaxVrate,
    AMOFDeltaMin,
    IsolatedBandwidth,
    /// A latency series, and two shares of the stretch over which it rises.
    LatRange(SeriesName, (f64, f64)),
}

impl Target {
    /// Whether the rule itself names its scale, so that there is nothing to be sure or unsure of.
    pub fn fixes_its_scale(&self) -> bool {
        matches!(self, Self::VrateRange(..) | Self::LatRange(_, (_, 1.0)))
    }

    /// Whether the rule promises isolation.
    pub fn protects(&self) -> bool {
        matches!(self, Self::AMOFMax | Self::AMOFMaxVrate | Self::AMOFDeltaMin | Self::IsolatedBandwidth)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Solution {
    pub target: Target,
    /// The base model times [`Self::scales`].
    pub model: Model,
    pub qos: Qos,
    /// The chosen vrate as a fraction. The figures below are the curves' values there, where there are curves.
    pub scale_factor: f64,
    /// The scale of reads, where they have one of their own. `scale_factor` and its interval are then those of writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_scale: Option<f64>,
    /// Where the rule's true vrate lies with a chance of 90%. Only the robust solver gives this and
    /// the next two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale_interval: Option<(f64, f64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Certainty>,
    /// The scales at which the solution needs more data, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measure_next: Option<(f64, f64)>,
    #[serde(with = "crate::absent")]
    pub mem_profile: Option<u32>,
    #[serde(with = "crate::absent")]
    pub mem_offload_factor: Option<f64>,
    #[serde(with = "crate::absent")]
    pub adjusted_mem_offload_factor: Option<f64>,
    #[serde(with = "crate::absent")]
    pub adjusted_mem_offload_delta: Option<f64>,
    #[serde(with = "crate::absent")]
    pub isol: Option<f64>,

    pub rlat: LatencyTable,
    pub wlat: LatencyTable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "lowercase")]
pub enum Certainty {
    Solid,
    Rough,
    #[display("needs more data")]
    NeedsMoreData,
    /// `scale-min` or `scale-max` chose the scale, and not the measurements.
    Clamped,
    /// A verdict from a later release.
    #[serde(untagged)]
    Other(String),
}

impl Certainty {
    /// The verdicts, from the best to the worst.
    pub const RANKED: [Self; 3] = [Self::Solid, Self::Rough, Self::NeedsMoreData];

    pub fn is_at_least(&self, least: &Self) -> bool {
        let rank =
            |verdict| Self::RANKED.iter().position(|each| each == verdict).unwrap_or(Self::RANKED.len());
        rank(self) <= rank(least)
    }
}

impl Solution {
    pub fn scales(&self) -> ReadWrite<f64> {
        ReadWrite(self.read_scale.unwrap_or(self.scale_factor), self.scale_factor)
    }

    /// The highest share of the base model that the solution allows.
    pub fn max_scale(&self, direction: Direction) -> f64 {
        self.scales().get(direction) * (self.qos.max / 100.0)
    }

    pub fn params(&self) -> IocostParams {
        IocostParams { model: self.model, qos: self.qos }
    }

    /// The parameters that a disk gets. resctl-bench and its solver leave the period too short.
    pub fn deployed(&self) -> IocostParams {
        self.params().with_safe_period()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::series::Lines;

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
            Target::VrateRange((75.0, 100.0), (Some(Percentile::P99), None)),
            Target::AMOFDeltaMin,
            Target::LatRange(SeriesName::parse("rlat-99-mean").unwrap(), (0.5, 0.75)),
        ];
        let expected = json!([
            {"VrateRange": [[75.0, 100.0], ["99", null]]},
            "AMOFDeltaMin",
            {"LatRange": ["rlat-99-mean", [0.5, 0.75]]},
        ]);
        assert_eq!(serde_json::to_value(targets).unwrap(), expected);
    }
}
