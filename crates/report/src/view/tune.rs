//! The words for solutions.

use isobench_analysis::trust::Judged;
use isobench_model::tune::{Solution, Target, TuneResult};

const FIRST_NAMES: [&str; 4] = ["naive", "bandwidth", "isolated-bandwidth", "isolation"];

/// The default rules in their usual order, then the rest by name.
pub fn in_order(result: &TuneResult) -> Vec<(&String, &Solution)> {
    let mut solutions: Vec<_> = result.solved.solutions.iter().collect();
    solutions
        .sort_by_key(|(name, _)| FIRST_NAMES.iter().position(|first| first == name).unwrap_or(usize::MAX));
    solutions
}

pub fn is_recommended(result: &TuneResult, name: &str) -> bool {
    name == result.default_solution() && result.recommended().is_some()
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

/// The 90% interval in percent, as `41.2-58.0%`.
pub fn interval(solution: &Solution) -> Option<String> {
    solution.scale_interval.map(range)
}

fn range((low, high): (f64, f64)) -> String {
    format!("{:.1}-{:.1}%", 100.0 * low, 100.0 * high)
}

/// The verdict, and the scales at which it needs more data if it does.
pub fn verdict(solution: &Solution) -> Option<String> {
    let next_scales = solution.measure_next.map(|next| format!(" at {}", range(next))).unwrap_or_default();
    solution.verdict.as_ref().map(|verdict| format!("{verdict}{next_scales}"))
}

/// How sure the solver is, and what a kernel said. It is `None` if neither says anything, or the solution is unsafe.
pub fn assurance(result: &TuneResult, solution: &Solution) -> Option<String> {
    if result.defect(solution).is_some() {
        return None;
    }
    let verified = result.is_verified(solution).then(|| "verified".to_owned());
    let parts: Vec<String> =
        [interval(solution), verdict(solution), verified].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The number of points and the range of the solutions' MOF and aMOF, in one line.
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

/// One scale, or the pair.
pub fn scales(scale: f64, reads: Option<f64>) -> String {
    let reads = reads.map(|reads| format!(" for writes and {:.1}% for reads", 100.0 * reads));
    format!("{:.1}%{}", 100.0 * scale, reads.unwrap_or_default())
}
