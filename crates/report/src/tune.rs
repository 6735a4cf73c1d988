//! The text of `iocost-tune`.

use isobench_model::dist::LatencyTable;
use isobench_model::file::FileError;
use isobench_model::iocost::Qos;
use isobench_model::job::Job;
use isobench_model::percentile::{Percentile, Statistic};
use isobench_model::series::DEFAULT_LATENCIES;
use isobench_model::tune::{Solution, Target, TuneResult};
use isobench_model::units::Seconds;

use crate::text::{Page, percent, put};
use crate::view::Detail;
use crate::{graph, search, verification};

const FIRST_NAMES: [&str; 4] = ["naive", "bandwidth", "isolated-bandwidth", "isolation"];

/// The default rules in their usual order, then the rest by name.
pub fn in_order(result: &TuneResult) -> Vec<(&String, &Solution)> {
    let mut solutions: Vec<_> = result.solved.solutions.iter().collect();
    solutions
        .sort_by_key(|(name, _)| FIRST_NAMES.iter().position(|first| first == name).unwrap_or(usize::MAX));
    solutions
}

/// Only isobench records its solver.
pub fn solver_name(result: &TuneResult) -> String {
    result.solved.solver.as_ref().map_or_else(|| "resctl-bench".to_owned(), ToString::to_string)
}

pub fn describe(target: &Target) -> String {
    match target {
        Target::VrateRange((low, high), (read, write)) => {
            let [read, write] = [read, write].map(|percentile| percentile.map_or("0", <&str>::from));
            format!("vrate={low}-{high}, rpct={read}, wpct={write}")
        }
        Target::MOFMax => "MOF=max".to_owned(),
        Target::AMOFMax => "aMOF=max".to_owned(),
        Target::AMOFMaxVrate => "aMOF=max-vrate".to_owned(),
        Target::AMOFDeltaMin => "aMOF-delta=min".to_owned(),
        Target::IsolatedBandwidth => "(aMOF=right-max).clamp(isolation, bandwidth)".to_owned(),
        Target::LatRange(series, (low, high)) => {
            format!("{}={low}-{high}", series.to_string().trim_end_matches("-mean"))
        }
    }
}

/// Says by how much `solution` misses the threshold.
fn shortfall(result: &TuneResult, solution: &Solution) -> String {
    let (reached, needed) =
        (percent(solution.isol.unwrap_or(0.0)), percent(result.measured.criterion.threshold));
    format!(
        "misses its threshold: isol-{} is {reached}%, under {needed}%",
        result.measured.criterion.percentile
    )
}

/// The 90% interval in percent, as `41.2-58.0%`.
pub fn interval(solution: &Solution) -> Option<String> {
    solution.scale_interval.map(scales)
}

fn scales((low, high): (f64, f64)) -> String {
    format!("{:.1}-{:.1}%", 100.0 * low, 100.0 * high)
}

/// The verdict, and where it needs more data if it does.
pub fn verdict(solution: &Solution) -> Option<String> {
    let place = solution.measure_next.map(|next| format!(" at {}", scales(next))).unwrap_or_default();
    solution.verdict.as_ref().map(|verdict| format!("{verdict}{place}"))
}

/// How sure the solver is, and what a kernel said; `None` if neither says anything.
pub fn assurance(result: &TuneResult, solution: &Solution) -> Option<String> {
    let verified =
        result.verification_of(solution).filter(|latest| latest.passed()).map(|_| "verified".to_owned());
    let parts: Vec<String> =
        [interval(solution), verdict(solution), verified].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The number of points and the reach of the solutions, in one line.
pub fn headline(result: &TuneResult) -> String {
    let extremes = |figure: fn(&Solution) -> f64| {
        let figures = || result.solved.solutions.values().map(figure);
        Some(format!("[{:.3},{:.3}]", figures().reduce(f64::min)?, figures().reduce(f64::max)?))
    };
    match (
        extremes(|s| s.mem_offload_factor.unwrap_or(0.0)),
        extremes(|s| s.adjusted_mem_offload_factor.unwrap_or(0.0)),
    ) {
        (Some(mof), Some(amof)) => format!("{} points, MOF={mof}, aMOF={amof}", result.measured.points()),
        _ => format!("{} points, no solutions", result.measured.points()),
    }
}

/// Why a stored solution should not be put in force, if it should not.
pub fn defect(result: &TuneResult, solution: &Solution) -> Option<String> {
    let Qos { rpct, rlat, wpct, wlat, .. } = solution.qos;
    if result.measured.misses_threshold(solution) {
        Some(shortfall(result, solution))
    } else if let Some(failed) = result.verification_of(solution).filter(|latest| !latest.passed()) {
        Some(verification::failure(failed).replace("failed on", "failed verification on"))
    } else if (rpct > 0.0 && rlat.0 == 0) || (wpct > 0.0 && wlat.0 == 0) {
        Some("has a latency target of 0, which no disk meets".to_owned())
    } else {
        None
    }
}

pub fn write(page: &mut Page, job: &Job, detail: Detail) -> Result<(), FileError> {
    let result: &TuneResult = &job.result()?;
    put!(page, "Solver: {}", solver_name(result));
    if let Some(pool) = &result.measured.pool {
        put!(page, "Merged: runs={} points={}", pool.runs.len(), result.measured.points());
    }
    match (&result.measured.search, detail) {
        (Some(trials), Detail::Summary) => search::bracket(trials).iter().for_each(|line| page.line(line)),
        (Some(trials), _) => search::write_trials(page, trials),
        (None, Detail::Summary) => {}
        (None, _) => graph::write_all(page, result),
    }
    page.heading("Solutions");
    for (name, solution) in in_order(result) {
        put!(page, "[{name}] {}", describe(&solution.target));
        write_solution(page, result, solution);
        page.gap();
    }
    for (name, reason) in &result.solved.unsolved {
        put!(page, "[{name}] no solution: {reason}");
    }
    if result.solved.solutions.is_empty() && result.solved.unsolved.is_empty() {
        page.line("no solution: none is stored; run `isobench -r FILE solve iocost-tune`");
    }
    if !result.verifications.is_empty() {
        page.heading("Verifications");
        result.verifications.iter().for_each(|each| verification::write(page, result, each));
    }
    if !result.solved.remarks.is_empty() {
        page.heading("Remarks");
        result.solved.remarks.iter().for_each(|remark| put!(page, "* {remark}"));
    }
    Ok(())
}

fn write_solution(page: &mut Page, result: &TuneResult, solution: &Solution) {
    put!(
        page,
        "  info: scale={}% MOF={:.3}@{} aMOF={:.3} aMOF-delta={:.3} isol-{}={}%",
        percent(solution.scale_factor),
        solution.mem_offload_factor.unwrap_or(0.0),
        solution.mem_profile.unwrap_or(0),
        solution.adjusted_mem_offload_factor.unwrap_or(0.0),
        solution.adjusted_mem_offload_delta.unwrap_or(0.0),
        result.measured.criterion.percentile,
        percent(solution.isol.unwrap_or(0.0))
    );
    if let Some(assurance) = assurance(result, solution) {
        put!(page, "  sure: {assurance}");
    }
    put!(page, "  rlat: {}", latencies(&solution.rlat));
    put!(page, "  wlat: {}", latencies(&solution.wlat));
    put!(page, "  model: {}", solution.model);
    put!(page, "  qos: {}", solution.qos);
    if let Some(defect) = defect(result, solution) {
        put!(page, "  UNSAFE: {defect}");
    }
}

fn latencies(table: &LatencyTable) -> String {
    let cell = |(each, over): (Percentile, Statistic)| {
        let latency = Seconds(table.get(each, over).unwrap_or(0.0));
        format!("{each}-{over}={latency:>5}")
    };
    DEFAULT_LATENCIES.map(cell).join(" ")
}
