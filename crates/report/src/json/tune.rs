//! The figures of an `iocost-tune` job.

use std::collections::BTreeMap;

use isobench_analysis::trust::Judged;
use isobench_analysis::tune::Bracket;
use isobench_model::extension::Warning;
use isobench_model::iocost::{Model, Qos};
use isobench_model::job::Job;
use isobench_model::latency_check::{LatencyCheck, LatencyTrial, Neighbour};
use isobench_model::percentile::Percentile;
use isobench_model::search::{Outcome, ScaleTrial, Search};
use isobench_model::tune::{Certainty, Remark, Solution, TuneResult};
use isobench_model::units::{Bytes, Seconds, Span};
use isobench_model::verification::{IsolationCheck, OverheadCheck, PeakCheck, Verification, WeightCheck};
use serde::Serialize;

use super::OriginFigures;
use super::details::Latencies;
use crate::view::tune;
use crate::view::worth::Worth;

#[derive(Serialize)]
pub struct TuneFigures {
    solver: String,
    base_model: Model,
    points: usize,
    isol_pct: Percentile,
    isol_thr: f64,
    recommended: Option<String>,
    worth: Option<Worth>,
    search: Option<SearchFigures>,
    solutions: BTreeMap<String, SolutionFigures>,
    unsolved: BTreeMap<String, String>,
    remarks: Vec<String>,
    verifications: Vec<VerificationFigures>,
}

/// Scales are fractions, as a solution's is.
#[derive(Serialize)]
struct SearchFigures {
    pass: Option<f64>,
    failure: Option<f64>,
    runs: u32,
    trials: Vec<TrialFigures>,
    latency_trials: Vec<LatencyTrialFigures>,
}

#[derive(Serialize)]
struct LatencyTrialFigures {
    scale: f64,
    neighbour: Neighbour,
    alone: Seconds,
    p99: Seconds,
    passed: bool,
}

#[derive(Serialize)]
struct TrialFigures {
    scale: Option<f64>,
    footprint: Bytes,
    is_confirmation: bool,
    outcome: Outcome,
    finding: String,
    isol: Option<f64>,
}

#[derive(Serialize)]
struct SolutionFigures {
    scale: f64,
    read_scale: f64,
    scale_interval: Option<(f64, f64)>,
    verdict: Option<Certainty>,
    measure_next: Option<(f64, f64)>,
    verified: Option<bool>,
    #[serde(rename = "unsafe")]
    defect: Option<String>,
    model: Model,
    qos: Qos,
    mof: f64,
    amof: f64,
    amof_delta: f64,
    isol: f64,
    misses_threshold: bool,
    rule: String,
    io_latency: Latencies,
}

#[derive(Serialize)]
pub struct VerificationFigures {
    solution: String,
    scale: f64,
    read_scale: f64,
    passed: bool,
    counts: bool,
    outcome: Outcome,
    model: Model,
    qos: Qos,
    kernel: String,
    origin: OriginFigures,
    period: Span,
    warnings: Vec<Warning>,
    isolation: IsolationCheck,
    latency: Vec<LatencyCheck>,
    weights: WeightCheck,
    peaks: Vec<PeakCheck>,
    overhead: OverheadCheck,
}

impl TuneFigures {
    pub fn of(job: &Job, result: TuneResult) -> Self {
        let row = |solution: &Solution| SolutionFigures {
            scale: solution.scale_factor,
            read_scale: solution.scales().0,
            scale_interval: solution.scale_interval,
            verdict: solution.verdict.clone().filter(|_| result.defect(solution).is_none()),
            defect: result.defect(solution),
            measure_next: solution.measure_next,
            verified: result
                .verification_of(solution)
                .filter(|latest| latest.is_decisive())
                .map(Verification::passed),
            model: solution.model,
            qos: solution.deployed().qos,
            mof: solution.mem_offload_factor.unwrap_or(0.0),
            amof: solution.adjusted_mem_offload_factor.unwrap_or(0.0),
            amof_delta: solution.adjusted_mem_offload_delta.unwrap_or(0.0),
            isol: solution.isol.unwrap_or(0.0),
            misses_threshold: result.measured.misses_threshold(solution),
            rule: tune::describe(&solution.target),
            io_latency: Latencies { read: solution.rlat.clone(), write: solution.wlat.clone() },
        };
        Self {
            solver: tune::solver_name(&result),
            base_model: result.measured.base.model,
            points: result.measured.points(),
            recommended: result.recommended().map(|_| result.default_solution().to_owned()),
            worth: result.recommended().map(|solution| Worth::of(job, &result, solution)),
            search: result.measured.search.as_ref().map(SearchFigures::of),
            solutions: result
                .solved
                .solutions
                .iter()
                .map(|(name, solution)| (name.clone(), row(solution)))
                .collect(),
            isol_pct: result.measured.criterion.percentile,
            isol_thr: result.measured.criterion.threshold,
            unsolved: result
                .solved
                .unsolved
                .into_iter()
                .map(|(name, reason)| (name, reason.to_string()))
                .collect(),
            remarks: result.solved.remarks.iter().map(Remark::to_string).collect(),
            verifications: result.verifications.into_iter().map(VerificationFigures::of).collect(),
        }
    }
}

impl SearchFigures {
    fn of(search: &Search) -> Self {
        let (bracket, scale) = (Bracket::of(search), |vrate: Option<f64>| vrate.map(|vrate| vrate / 100.0));
        let row = |trial: &ScaleTrial| TrialFigures {
            scale: scale(trial.vrate),
            footprint: trial.footprint,
            is_confirmation: trial.is_confirmation,
            outcome: trial.outcome,
            finding: trial.finding.clone(),
            isol: trial.isol,
        };
        let reader = |&LatencyTrial { vrate, neighbour, alone, p99, passed }| LatencyTrialFigures {
            scale: vrate / 100.0,
            neighbour,
            alone,
            p99,
            passed,
        };
        Self {
            pass: scale(bracket.pass()),
            failure: scale(bracket.failure()),
            runs: search.runs,
            trials: search.trials.iter().map(row).collect(),
            latency_trials: search.latency_trials.iter().map(reader).collect(),
        }
    }
}

impl VerificationFigures {
    pub fn of(verification: Verification) -> Self {
        Self {
            passed: verification.passed(),
            counts: !verification.is_elsewhere,
            outcome: verification.outcome(),
            solution: verification.solution,
            scale: verification.scale_factor,
            read_scale: verification.read_scale.unwrap_or(verification.scale_factor),
            model: verification.params.model,
            qos: verification.params.qos,
            kernel: verification.kernel,
            origin: OriginFigures::of(verification.origin),
            period: verification.period,
            warnings: verification.warnings,
            isolation: verification.isolation,
            latency: verification.latency,
            weights: verification.weights,
            peaks: verification.peaks,
            overhead: verification.overhead,
        }
    }
}
