//! The result of `iocost-tune` as files hold it: measurements, verifications and solutions in one object.

use std::collections::BTreeMap;

use isobench_model::iocost::{IocostParams, Model, Qos};
use isobench_model::percentile::{Criterion, Percentile};
use isobench_model::records::Pool;
use isobench_model::search::Search;
use isobench_model::series::{Series, SeriesName};
use isobench_model::tune::{Ladder, Measurements, Remark, Solution, Solutions, Solver, TuneResult};
use isobench_model::verification::Verification;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredTune {
    base_model: Model,
    base_qos: Qos,
    #[serde(with = "isobench_model::absent")]
    mem_profile: Option<u32>,
    isol_pct: Percentile,
    isol_thr: f64,
    data: BTreeMap<String, Series>,
    solutions: BTreeMap<String, Solution>,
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
}

impl From<StoredTune> for TuneResult {
    fn from(stored: StoredTune) -> Self {
        let StoredTune {
            mem_profile,
            ladder,
            adaptive,
            search,
            pool,
            solver,
            solutions,
            unsolved,
            recommendation,
            ..
        } = stored;
        let (mut series, mut foreign_series) = (BTreeMap::new(), BTreeMap::new());
        for (key, each) in stored.data {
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
        let remarks = stored.remarks.into_iter().map(remark).collect();
        let samples = series.iter().map(|(name, each)| (*name, each.samples())).collect();
        let base = IocostParams { model: stored.base_model, qos: stored.base_qos };
        let criterion = Criterion { percentile: stored.isol_pct, threshold: stored.isol_thr };
        Self {
            measured: Measurements { base, mem_profile, criterion, samples, ladder, adaptive, search, pool },
            verifications: stored.verifications,
            solved: Solutions { solver, series, solutions, unsolved, remarks, recommendation },
            foreign_series,
        }
    }
}

impl From<TuneResult> for StoredTune {
    fn from(TuneResult { measured, verifications, solved, foreign_series }: TuneResult) -> Self {
        let Measurements { base, mem_profile, criterion, samples: _, ladder, adaptive, search, pool } =
            measured;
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
            unsolved,
            pool,
            ladder,
            adaptive,
            search,
            recommendation,
            verifications,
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
