//! `format` and `summary`, which never change the file.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use isobench_analysis::trust::MeasuredOn;
use isobench_deploy::Imported;
use isobench_host::DiskChoice;
use isobench_micro::render;
use isobench_model::imported::Form;
use isobench_model::parse::UsageError;
use isobench_model::spec::{JobSpec, Kind};
use isobench_report::control_comparison::ControlComparisonView;
use isobench_report::{Detail, Invocation, Layout, hwdb, imported};
use isobench_resctl::file::ResultFile;
use isobench_resctl::grammar;
use isobench_results::{Opened, page};

use crate::output::{self, Format};

pub fn views(specs: &[JobSpec], detail: Detail) -> Result<Vec<Layout>, UsageError> {
    let view = |spec| {
        grammar::layout(spec, detail).map_err(|cause| UsageError(format!("bad job \"{spec}\": {cause}")))
    };
    specs.iter().map(view).collect()
}

/// Prints the answer of `summary --answer`.
pub fn answer(path: &Path) -> Result<()> {
    let Opened::Jobs(stored) = Opened::open(path)? else {
        bail!(UsageError(format!("{} is no result of `tune`; leave --answer out", path.display())));
    };
    let answers = answers_of(&stored)?;
    ensure!(!answers.is_empty(), "{} holds no solutions yet; `tune` adds them", path.display());
    output::print(&answers)
}

fn answers_of(stored: &ResultFile) -> Result<String> {
    let mut answers = Vec::new();
    for (index, job) in stored.jobs.iter().enumerate() {
        if job.is_finished() && job.spec().kind == Kind::IocostTune {
            let job = stored.with_context(stored.job(index)?);
            let invocation = Invocation::of(&job, Some(&stored.path.to_string_lossy()));
            answers
                .extend(job.tuned().map(|result| isobench_report::plain_answer(&job, result, &invocation)));
        }
    }
    Ok(answers.join("\n"))
}

pub fn show(
    path: &Path,
    specs: &[JobSpec],
    detail: Detail,
    disk: &DiskChoice,
    force: bool,
    format: Format,
) -> Result<()> {
    let by_firmware = views(specs, detail)?.into_iter().find_map(|view| match view {
        Layout::Hwdb { by_firmware, .. } => Some(by_firmware),
        _ => None,
    });
    let is_short = detail == Detail::Summary;
    let stored = match (Opened::open(path)?, specs.first()) {
        (Opened::Imported(source), _) => return show_imported(&source, by_firmware, disk, force, format),
        (Opened::Jobs(stored), _) => stored,
        (Opened::Try(_), Some(spec)) => bail!(UsageError(format!(
            "{} is from `isobench try`, and holds no jobs; leave out {spec}",
            path.display()
        ))),
        (Opened::Micro(_), Some(spec)) => {
            bail!(UsageError(format!("{} holds microbenchmarks, not jobs; leave out {spec}", path.display())))
        }
        (Opened::Micro(result), None) => {
            return format
                .print(&result, &if is_short { render::summary(&result) } else { render::full(&result) });
        }
        (Opened::Try(comparison), None) => {
            let name = path.to_string_lossy();
            let view = ControlComparisonView::of(&comparison, &name);
            return format.print(&view.json(), &if is_short { view.summary() } else { view.full() });
        }
    };
    let (lone_model, path) = (stored.lone_model()?, path.display());
    if by_firmware.is_some() {
        let asked = specs.iter().find(|spec| spec.kind == Kind::IocostParams).filter(|_| specs.len() == 1);
        let asked = asked.map(|spec| stored.find(spec)).transpose()?.and_then(|mut indices| indices.pop());
        let model = asked.map(|index| stored.job(index)).transpose()?.or(lone_model.clone());
        if let Some(source) = model.and_then(Imported::from_model) {
            return show_imported(&source, by_firmware, disk, force, format);
        }
    }
    let mut shown = Vec::new();
    for (spec, view) in specs.iter().zip(views(specs, detail)?) {
        shown.extend(stored.find(spec)?.into_iter().map(|index| (index, view.forced(force))));
    }
    for spec in specs {
        if let Some(file) = grammar::pdf_file(spec) {
            page::write_pdf(&stored, spec, file)?;
        }
    }
    if specs.is_empty() {
        ensure!(!stored.jobs.is_empty(), "{path} holds no jobs; `run` or `tune` adds them");
        for (index, job) in stored.jobs.iter().enumerate() {
            if job.is_finished() {
                shown.push((index, Layout::Text(detail)));
            } else {
                let advice = stored
                    .job(index)
                    .map_or("the command that began it resumes it", |job| job.how_to_finish());
                isobench_tui::notice(&format!("{} is unfinished; {advice}", job.spec().label()));
            }
        }
    }
    // Only JSON shows what a solution is worth, and finding that out reads a whole sweep again.
    let complete = |job| if format == Format::Json { stored.with_context(job) } else { job };
    let jobs =
        shown.iter().map(|(index, _)| stored.job(*index).map(complete)).collect::<Result<Vec<_>, _>>()?;
    let shown: Vec<_> = jobs.iter().zip(shown).map(|(job, (_, layout))| (job, layout)).collect();
    for (job, result) in shown.iter().filter_map(|(job, layout)| {
        Some((job, job.tuned().filter(|_| matches!(layout, Layout::Hwdb { .. }))?))
    }) {
        hwdb::warnings(job, result, force)
            .iter()
            .for_each(|text| isobench_tui::log(&format!("warning: {text}")));
    }
    let mut text = output::render(&shown, format).with_context(|| path.to_string())?;
    if lone_model.is_some() && shown.iter().all(|(job, _)| job.model_record().is_some()) {
        match format {
            Format::Text => text = format!("{text}\n{}", imported::disclaimer(Form::ModelResult)),
            Format::Json => isobench_tui::notice(Form::ModelResult.disclaimer()),
        }
    }
    if format == Format::Json {
        return output::print(&text);
    }
    // Scripts get resctl-bench's layout alone. A person gets the answer too, where it stays in view.
    if specs.is_empty() && is_short && io::stdout().is_terminal() {
        text = format!("{}\n\n{}", text.trim_end(), answers_of(&stored)?);
    }
    output::print(&text)
}

/// Prints imported parameters, as hwdb entries if `by_firmware` says how they are to match.
fn show_imported(
    source @ Imported { form, sets, job }: &Imported,
    by_firmware: Option<bool>,
    disk: &DiskChoice,
    force: bool,
    format: Format,
) -> Result<()> {
    let Some(by_firmware) = by_firmware else {
        return format.print(&imported::document(*form, sets), &imported::summary(*form, sets));
    };
    let named = if job.is_none() { disk.named()? } else { None };
    let sets = if named.is_some() {
        std::slice::from_ref(source.set_for(named.as_ref(), Path::new("/"))?)
    } else {
        sets
    };
    let measured_on = job
        .as_deref()
        .map(MeasuredOn::of)
        .or(named.map(|disk| MeasuredOn::new(disk.provenance(), disk.drive(Path::new("/")))));
    isobench_tui::log(&format!("warning: {}", form.disclaimer()));
    format.print(
        &imported::document(*form, sets),
        &imported::hwdb(*form, sets, measured_on.as_ref(), by_firmware, force),
    )
}
