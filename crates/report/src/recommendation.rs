//! The closing text of `tune`: the solutions, which one to use and what to do next.

use isobench_analysis::trust::Judged;
use isobench_model::job::Job;
use isobench_model::tune::{Remark, Solution, TuneResult};

use crate::text::{Page, percent, put};
use crate::view::answer::{self, Answer, NextStep, Recommendation};
use crate::view::command::{Invocation, NextCommand};
use crate::view::{JobView, tune};
use crate::{search, verification};

/// `job` is a finished `iocost-tune` job. The answer comes last, where a terminal leaves it in view.
pub fn recommendation(job: &Job, result: &TuneResult, invocation: &Invocation) -> String {
    let (mut page, answer) = (Page::default(), Answer::of(job, result));
    JobView::of(job).write(&mut page);
    result.measured.search.iter().for_each(|trials| search::write_trials(&mut page, trials));
    write_table(&mut page, result);
    let solution = result.solved.solutions.get(answer.name);
    if let Some(latest) = solution.and_then(|solution| result.verification_of(solution)) {
        verification::write(&mut page, result, latest);
    }
    let is_stand_in = job.provenance().is_stand_in();
    if let Recommendation::Solution { solution, doubt, .. } = &answer.finding
        && (doubt.is_none() || is_stand_in)
    {
        write_by_hand(&mut page, solution, job, is_stand_in);
    }
    write_answer(&mut page, job, result, &answer, invocation);
    page.finish()
}

/// The answer alone, which is the end of [`recommendation`].
pub fn plain_answer(job: &Job, result: &TuneResult, invocation: &Invocation) -> String {
    let mut page = Page::default();
    write_answer(&mut page, job, result, &Answer::of(job, result), invocation);
    page.finish()
}

fn write_answer(
    page: &mut Page,
    job: &Job,
    result: &TuneResult,
    answer: &Answer<'_>,
    invocation: &Invocation,
) {
    page.prose(&answer.headline());
    match &answer.finding {
        Recommendation::Solution { worth, .. } => {
            page.gap();
            worth.lines().iter().for_each(|line| put!(page, "  {line}"));
            page.gap();
            remarks_on_recommended(result).for_each(|remark| put!(page, "Note: {remark}"));
        }
        Recommendation::None { .. } => {
            for tried in result.own_verifications() {
                let (outcome, score) = (answer::outcome(tried), answer::score(result, tried));
                put!(page, "  At {}%, {outcome}: {score}.", percent(tried.scale_factor));
            }
        }
    }
    page.gap();
    if job.provenance().is_stand_in() {
        put!(
            page,
            "These numbers describe the {} disk. Do not apply them to a real one.",
            job.provenance().name()
        );
        page.gap();
    }
    write_next_steps(page, job, answer, invocation);
}

fn write_table(page: &mut Page, result: &TuneResult) {
    put!(page, "Solutions (solver: {})", tune::solver_name(result));
    let width = result.solved.solutions.keys().map(|name| name.chars().count()).max().unwrap_or(0).min(40);
    let has_intervals = result.solved.solutions.values().any(|solution| solution.scale_interval.is_some());
    let column = |text: Option<String>| {
        if has_intervals { format!(" {:>12}", text.unwrap_or_default()) } else { String::new() }
    };
    if !result.solved.solutions.is_empty() {
        let isol = format!("isol-{}", result.measured.criterion.percentile);
        put!(
            page,
            "  {:width$} {:>7}{} {:>6} {:>6} {isol:>7}",
            "",
            "scale",
            column(Some("90% interval".to_owned())),
            "MOF",
            "aMOF"
        );
    }
    for (name, solution) in tune::in_order(result) {
        let [mof, amof, isol] =
            [solution.mem_offload_factor, solution.adjusted_mem_offload_factor, solution.isol]
                .map(Option::unwrap_or_default);
        let figures = match result.measured.search.is_some() && solution.mem_offload_factor.is_none() {
            true => format!("{:>6} {:>6} {:>7}", "-", "-", "-"),
            false => format!("{mof:>6.3} {amof:>6.3} {:>6}%", percent(isol)),
        };
        let note = match result.defect(solution) {
            Some(defect) => Some(format!("UNSAFE: {defect}")),
            None => solution.verdict.as_ref().map(ToString::to_string),
        };
        let choice = tune::is_recommended(result, name).then(|| "recommended".to_owned());
        let notes = [note, choice].into_iter().flatten().collect::<Vec<_>>().join(", ");
        let interval = column(tune::interval(solution));
        put!(page, "  {name:width$} {:>6}%{interval} {figures}  {notes}", percent(solution.scale_factor));
    }
    // Adjacent rules often share a reason, as the four latency rules do.
    let unsolved: Vec<_> = result.solved.unsolved.iter().collect();
    for group in unsolved.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<&str> = group.iter().map(|(name, _)| name.as_str()).collect();
        put!(page, "  {}: no solution", names.join(", "));
        put!(page, "    {}", group[0].1);
    }
    page.gap();
}

fn write_by_hand(page: &mut Page, solution: &Solution, job: &Job, is_stand_in: bool) {
    page.line(match is_stand_in {
        true => "On the machine that was measured, these lines would set the parameters:",
        false => "To set the parameters by hand, check the device number with lsblk and run as root:",
    });
    let device = job.system().map(|report| report.scr_devnr);
    let device = device.map_or_else(|| "MAJOR:MINOR".to_owned(), |(major, minor)| format!("{major}:{minor}"));
    put!(page, "  echo '{device} ctrl=user model=linear {}' > /sys/fs/cgroup/io.cost.model", solution.model);
    put!(
        page,
        "  echo '{device} enable=1 ctrl=user {}' > /sys/fs/cgroup/io.cost.qos",
        solution.deployed().qos
    );
    page.line("They protect nothing without weights. `isobench protect` sets both.");
    page.gap();
}

pub(crate) fn remarks_on_recommended(result: &TuneResult) -> impl Iterator<Item = &str> {
    let is_about_it = |remark: &&Remark| remark.solution.as_deref() == Some(result.default_solution());
    result.solved.remarks.iter().filter(is_about_it).map(|remark| remark.text.as_str())
}

/// A run without an answer gets just one next step.
fn write_next_steps(page: &mut Page, job: &Job, answer: &Answer<'_>, invocation: &Invocation) {
    let can_follow = answer.next != NextStep::Apply || !job.provenance().is_stand_in();
    let mut steps = Vec::from_iter(can_follow.then(|| answer.next.describe(invocation)));
    if matches!(answer.finding, Recommendation::Solution { .. }) {
        let in_lab = job.origin().is_some_and(|origin| origin.lab_disk.is_some());
        let adaptive = job
            .extension()
            .filter(|extension| extension.origin.has_current_method())
            .and_then(|extension| extension.adaptive.as_ref());
        let refine = adaptive.map(|sweep| format!("tune --budget {}m", (2.0 * sweep.budget.0 / 60.0).ceil()));
        let mut unhurried = invocation.clone();
        unhurried.is_quick = false;
        let further = [
            (
                "see whether this machine's own disk can be measured",
                in_lab.then(|| NextCommand::new("doctor")),
            ),
            (
                "go on measuring, to narrow the intervals",
                refine.map(|command| invocation.measuring(&command)),
            ),
            (
                "measure without --quick, over longer windows",
                invocation.is_quick.then(|| unhurried.anew("tune")),
            ),
            ("learn how it works, from live scenes", in_lab.then(|| NextCommand::new("tour --lab"))),
        ];
        steps.extend(further.into_iter().filter(|(_, command)| command.is_some()));
    }
    for (index, (purpose, command)) in steps.into_iter().enumerate() {
        put!(
            page,
            "{} {purpose}{}",
            if index == 0 { "Next," } else { "Or" },
            if command.is_some() { ":" } else { "." }
        );
        command.iter().for_each(|command| put!(page, "  {}", command.for_terminal()));
    }
}
