//! The result of `iocost-tune` as files hold it: measurements, verifications and solutions in one object.

use std::collections::BTreeMap;

use isobench_model::baseline::ModelCheck;
use isobench_model::iocost::{IocostParams, Model, Qos};
use isobench_model::percentile::{Criterion, Percentile};
use isobench_model::records::Pool;
use isobench_model::search::Search;
use isobench_model::series::{Series, SeriesName};
use isobench_model::tune::{
    Ladder, Measurements, NoSolution, OffProbe, Remark, Solution, Solutions, Solver, TuneResult,
};
use isobench_model::verification::Verification;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::migrate::migrated;

/// No run makes more series, solutions or firmware versions than these, and pages grow with their products.
const MAX_SERIES: usize = 200;
const MAX_LISTED: usize = 2000;
/// This is one a day for over fifty years.
const MAX_VERIFICATIONS: usize = 20_000;
const MAX_NAME_BYTES: usize = 4096;

/// `S` is `IgnoredAny` for a reader that needs none of the stored solutions.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredTune<S = Solution> {
    base_model: Model,
    base_qos: Qos,
    #[serde(with = "isobench_model::absent")]
    mem_profile: Option<u32>,
    isol_pct: Percentile,
    isol_thr: f64,
    data: BTreeMap<String, Series>,
    solutions: BTreeMap<String, S>,
    remarks: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    solver: Option<Solver>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    unsolved: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pool: Option<Pool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ladder: Option<Ladder>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    adaptive: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    search: Option<Search>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    recommendation: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    verifications: Vec<Verification>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    iocost_off: Option<OffProbe>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    model_checks: Vec<ModelCheck>,
}

impl<S> StoredTune<S> {
    /// Which limit the result exceeds, if any.
    pub fn excess(&self) -> Option<String> {
        let counts = [
            ("series", self.data.len(), MAX_SERIES),
            ("solutions", self.solutions.len() + self.unsolved.len(), MAX_LISTED),
            ("verifications", self.verifications.len(), MAX_VERIFICATIONS),
            ("firmware versions", self.pool.as_ref().map_or(0, |pool| pool.firmwares.len()), MAX_LISTED),
            ("bytes in a name", self.solutions.keys().map(String::len).max().unwrap_or(0), MAX_NAME_BYTES),
        ];
        let (what, _, most) = counts.into_iter().find(|(_, count, most)| count > most)?;
        (!isobench_store::are_limits_lifted())
            .then(|| format!("it has more than {most} {what}, which only --large-files reads"))
    }
}

/// The measurements and verifications alone.
impl From<StoredTune<IgnoredAny>> for TuneResult {
    fn from(stored: StoredTune<IgnoredAny>) -> Self {
        let result = stored.with_solutions(BTreeMap::new());
        let solved = Solutions { series: result.solved.series, ..Solutions::default() };
        Self { solved, ..result }
    }
}

impl From<StoredTune> for TuneResult {
    fn from(mut stored: StoredTune) -> Self {
        let solutions = std::mem::take(&mut stored.solutions);
        stored.with_solutions(solutions)
    }
}

impl<S> StoredTune<S> {
    fn with_solutions(self, solutions: BTreeMap<String, Solution>) -> TuneResult {
        let StoredTune {
            mem_profile,
            ladder,
            adaptive,
            search,
            pool,
            solver,
            unsolved,
            recommendation,
            iocost_off: off,
            model_checks,
            ..
        } = self;
        let (mut series, mut foreign_series) = (BTreeMap::new(), BTreeMap::new());
        for (key, each) in self.data {
            match SeriesName::stored_as(&key) {
                Some(name) => series.insert(name, each),
                None => foreign_series.insert(key, each),
            };
        }
        let remark =
            |line: String| match line.split_once(": ").filter(|(name, _)| solutions.contains_key(*name)) {
                Some((name, text)) => Remark { solution: Some(name.to_owned()), text: text.to_owned() },
                None => Remark { solution: None, text: line },
            };
        let remarks = self.remarks.into_iter().map(remark).collect();
        let samples = series.iter().map(|(name, each)| (*name, each.samples())).collect();
        let base = IocostParams { model: self.base_model, qos: self.base_qos };
        let criterion = Criterion { percentile: self.isol_pct, threshold: self.isol_thr };
        let reason = |line: String| match line.split_once("; ") {
            Some((why, advice)) => NoSolution { why: why.to_owned(), advice: Some(advice.to_owned()) },
            None => NoSolution { why: line, advice: None },
        };
        let unsolved = unsolved.into_iter().map(|(name, line)| (name, reason(line))).collect();
        migrated(TuneResult {
            measured: Measurements {
                base,
                mem_profile,
                criterion,
                samples,
                ladder,
                adaptive,
                search,
                pool,
                off,
                model_checks,
            },
            verifications: self.verifications,
            solved: Solutions { solver, series, solutions, unsolved, remarks, recommendation },
            foreign_series,
        })
    }
}

impl From<TuneResult> for StoredTune {
    fn from(TuneResult { measured, verifications, solved, foreign_series }: TuneResult) -> Self {
        let Measurements {
            base,
            mem_profile,
            criterion,
            samples: _,
            ladder,
            adaptive,
            search,
            pool,
            off,
            model_checks,
        } = measured;
        let Solutions { solver, series, solutions, unsolved, remarks, recommendation } = solved;
        Self {
            base_model: base.model,
            base_qos: base.qos,
            mem_profile,
            isol_pct: criterion.percentile,
            isol_thr: criterion.threshold,
            data: series
                .into_iter()
                .map(|(name, each)| (name.to_string(), each))
                .chain(foreign_series)
                .collect(),
            solutions,
            remarks: remarks.iter().map(Remark::to_string).collect(),
            solver,
            unsolved: unsolved.into_iter().map(|(name, reason)| (name, reason.to_string())).collect(),
            pool,
            ladder,
            adaptive,
            search,
            recommendation,
            verifications,
            iocost_off: off,
            model_checks,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_solvers_survive_a_round_trip() {
        let mut stored = serde_json::to_value(StoredTune::from(TuneResult::default())).unwrap();
        assert!(stored.get("solver").is_none() && stored.get("unsolved").is_none());
        for solver in ["classic", "future"] {
            stored["solver"] = json!(solver);
            let result = TuneResult::from(serde_json::from_value::<StoredTune>(stored.clone()).unwrap());
            assert_eq!(result.solved.solver == Some(Solver::Classic), solver == "classic");
            assert_eq!(serde_json::to_value(StoredTune::from(result)).unwrap(), stored);
        }
    }
}
