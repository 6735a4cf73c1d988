//! The text of `iocost-tune`.

use isobench_analysis::trust::Judged;
use isobench_model::dist::LatencyTable;
use isobench_model::job::Job;
use isobench_model::percentile::{Percentile, Statistic};
use isobench_model::series::DEFAULT_LATENCIES;
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::units::Seconds;
use isobench_report::text::{Page, percent, put};
use isobench_report::view::answer::{Answer, Recommendation};
use isobench_report::view::tune::{assurance, describe, in_order, solver_name};
use isobench_report::{Detail, search, verification};

use super::graph;

pub fn write(page: &mut Page, job: &Job, result: &TuneResult, detail: Detail) {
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
        page.line("no solution: none is stored; `solve iocost-tune` works them out");
    }
    if !result.verifications.is_empty() {
        page.heading("Verifications");
        result.verifications.iter().for_each(|each| verification::write(page, result, each));
    }
    if !result.solved.remarks.is_empty() {
        page.heading("Remarks");
        result.solved.remarks.iter().for_each(|remark| put!(page, "* {remark}"));
    }
    // The recommendation comes last, where it moves no line that resctl-bench's scripts read.
    page.gap();
    let answer = Answer::of(job, result);
    match &answer.finding {
        Recommendation::Solution { solution, doubt, .. } => {
            let doubt = doubt.as_ref().map(|doubt| format!("; it {doubt}")).unwrap_or_default();
            let reads = solution.read_scale.map(|reads| format!(", with reads at {}%", percent(reads)));
            let (scale, reads) = (percent(solution.scale_factor), reads.unwrap_or_default());
            put!(page, "Recommended: {}, at {scale}%{reads}{doubt}", answer.name);
        }
        Recommendation::None { why } => put!(page, "Recommended: none; {why}"),
    }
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
    if let Some(defect) = result.defect(solution) {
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
