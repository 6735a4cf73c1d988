//! The closing text of `tune`: the solutions, which one to use and what to do next.

use isobench_analysis::trust;
use isobench_model::annex::Provenance;
use isobench_model::job::Job;
use isobench_model::lab_disk::LabDisk;
use isobench_model::tune::{Remark, Solution, TuneResult};

use crate::text::{Page, percent, put};
use crate::view::{JobView, tune};
use crate::{search, verification};

/// From a finished `iocost-tune` job.
pub fn recommendation(job: &Job, result: &TuneResult) -> String {
    let source = JobView::of(job);
    let mut page = Page::default();
    source.write(&mut page);
    result.measured.search.iter().for_each(|trials| search::write_trials(&mut page, trials));
    write_table(&mut page, result);
    let name = result.default_solution();
    if let Some(latest) =
        result.solved.solutions.get(name).and_then(|solution| result.verification_of(solution))
    {
        verification::write(&mut page, result, latest);
    }
    let stand_in = source.job.origin().map(|origin| origin.provenance).filter(|p| *p != Provenance::Hardware);
    match result.recommended() {
        Some(solution) => {
            let device = job.system().map(|report| report.scr_devnr);
            write_choice(&mut page, result, solution, device, stand_in.is_some());
        }
        None => put!(page, "No solution is recommended. {name}: {}.", why_none(result)),
    }
    page.gap();
    if let Some(kind) = stand_in.map(Provenance::name) {
        put!(page, "These numbers describe the {kind} disk. Do not apply them to a real one.");
        page.gap();
    }
    write_next_steps(&mut page, &source, stand_in.is_none() && result.recommended().is_some());
    page.finish()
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
        let note = if result.measured.misses_threshold(solution) {
            Some("misses its threshold".to_owned())
        } else {
            solution.verdict.as_ref().map(ToString::to_string)
        };
        let choice = (name == result.default_solution() && result.recommended().is_some())
            .then(|| "recommended".to_owned());
        let notes = [note, choice].into_iter().flatten().collect::<Vec<_>>().join(", ");
        let interval = column(tune::interval(solution));
        put!(page, "  {name:width$} {:>6}%{interval} {figures}  {notes}", percent(solution.scale_factor));
    }
    // Neighbours often share a reason, as the four latency rules do.
    let unsolved: Vec<_> = result.solved.unsolved.iter().collect();
    for group in unsolved.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<&str> = group.iter().map(|(name, _)| name.as_str()).collect();
        put!(page, "  {}: no solution", names.join(", "));
        put!(page, "    {}", group[0].1);
    }
    page.gap();
}

fn write_choice(
    page: &mut Page,
    result: &TuneResult,
    solution: &Solution,
    device: Option<(u32, u32)>,
    stand_in: bool,
) {
    put!(
        page,
        "Recommended: {}, which holds the disk to {}% of its model.",
        result.default_solution(),
        percent(solution.scale_factor)
    );
    if let (Some(interval), Some(verdict)) = (tune::interval(solution), tune::verdict(solution)) {
        put!(page, "Its 90% interval is {interval}: {verdict}.");
    }
    for remark in remarks_on_recommended(result) {
        put!(page, "Note: {remark}");
    }
    page.gap();
    page.line(if stand_in {
        "On the machine that was measured, these lines would put it in force:"
    } else {
        "`apply` puts it in force. By hand, check the device number with lsblk and run as root:"
    });
    let device = device.map_or_else(|| "MAJOR:MINOR".to_owned(), |(major, minor)| format!("{major}:{minor}"));
    put!(page, "  echo '{device} ctrl=user model=linear {}' > /sys/fs/cgroup/io.cost.model", solution.model);
    put!(page, "  echo '{device} enable=1 ctrl=user {}' > /sys/fs/cgroup/io.cost.qos", solution.qos);
}

pub(crate) fn remarks_on_recommended(result: &TuneResult) -> impl Iterator<Item = &str> {
    let is_about_it = |remark: &&Remark| remark.solution.as_deref() == Some(result.default_solution());
    result.solved.remarks.iter().filter(is_about_it).map(|remark| remark.text.as_str())
}

pub(crate) fn why_none(result: &TuneResult) -> String {
    let name = result.default_solution();
    match (result.solved.solutions.get(name), result.solved.unsolved.get(name)) {
        (Some(solution), _) => trust::defect(result, solution)
            .unwrap_or_else(|| "the rule of that name does not promise isolation".to_owned()),
        (None, Some(reason)) => reason.clone(),
        (None, None) => "not stored; `isobench -r FILE solve iocost-tune` tries the default rules".to_owned(),
    }
}

fn write_next_steps(page: &mut Page, source: &JobView<'_>, can_apply: bool) {
    let origin = source.job.origin();
    let in_lab = origin.is_some_and(|origin| origin.lab_disk.is_some());
    let quick = origin.is_some_and(|origin| origin.profile.is_quick());
    let unhurried = &match origin.and_then(|origin| origin.lab_disk) {
        Some(disk) if disk != LabDisk::default() => format!("isobench tune --lab --lab-disk {disk}"),
        Some(_) => "isobench tune --lab".to_owned(),
        None => "isobench tune".to_owned(),
    };
    let refine = source
        .job
        .annex()
        .and_then(|annex| annex.adaptive)
        .filter(|sweep| sweep.shard.is_none())
        .map_or_else(String::new, |sweep| {
            let minutes = (2.0 * sweep.budget.0 / 60.0).ceil();
            format!("{unhurried}{} -r FILE --budget {minutes}m", if quick { " --quick" } else { "" })
        });
    let steps = [
        (can_apply, "sudo isobench -r FILE apply", "put it in force until the next boot; --persist keeps it"),
        (in_lab, "isobench doctor", "whether this machine's own disk can be measured"),
        (true, "isobench -r FILE summary", "every figure and solution of this result"),
        (!refine.is_empty(), &refine, "go on measuring, to narrow the intervals"),
        (quick, unhurried, "without --quick: longer windows"),
        (in_lab, "isobench tune --lab --lab-disk flash-weak", "another emulated disk"),
        (in_lab, "isobench demo --lab", "the same hog with iocost off, then on"),
    ];
    let steps: Vec<_> = steps.into_iter().filter(|(applies, ..)| *applies).collect();
    let width = steps.iter().map(|(_, command, _)| command.len()).max().unwrap_or(0);
    page.line("Next:");
    for (_, command, purpose) in steps {
        put!(page, "  {command:width$}  {purpose}");
    }
}
