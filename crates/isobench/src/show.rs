//! `format` and `summary`, which never change the file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use isobench_micro::file::is_micro_file;
use isobench_model::spec::JobSpec;
use isobench_report::{Detail, Layout, hwdb};
use isobench_resctl::file::ResultFile;
use isobench_resctl::grammar;

use crate::output::Format;
use crate::request::UsageError;
use crate::{micro, output, report};

pub fn views(specs: &[JobSpec], detail: Detail) -> Result<Vec<Layout>, UsageError> {
    let view = |spec| {
        grammar::layout(spec, detail).map_err(|cause| UsageError(format!("bad job \"{spec}\": {cause}")))
    };
    specs.iter().map(view).collect()
}

pub fn show(path: &Path, specs: &[JobSpec], detail: Detail, force: bool, format: Format) -> Result<()> {
    if is_micro_file(path) {
        return micro::show(path, specs, detail, format);
    }
    let (stored, path) = (ResultFile::open(path)?, path.display());
    let mut shown = Vec::new();
    for (spec, view) in specs.iter().zip(views(specs, detail)?) {
        shown.extend(stored.find(spec)?.into_iter().map(|place| (place, view.forced(force))));
    }
    for spec in specs {
        if let Some(file) = grammar::pdf_of(spec) {
            report::pdf_of(&stored, spec, file)?;
        }
    }
    if specs.is_empty() {
        ensure!(!stored.jobs.is_empty(), "{path} holds no jobs; `run` or `tune` adds them");
        for (place, job) in stored.jobs.iter().enumerate() {
            if job.is_finished() {
                shown.push((place, Layout::Text(detail)));
            } else {
                isobench_tui::notice(&format!(
                    "{} is unfinished; the command that began it resumes it",
                    job.spec().label()
                ));
            }
        }
    }
    // Only JSON shows what a solution is worth, and finding that out reads a whole sweep again.
    let complete = |job| if format == Format::Json { stored.with_context(job) } else { job };
    let jobs =
        shown.iter().map(|(place, _)| stored.job(*place).map(complete)).collect::<Result<Vec<_>, _>>()?;
    let shown: Vec<_> = jobs.iter().zip(shown).map(|(job, (_, layout))| (job, layout)).collect();
    for (job, result) in shown.iter().filter_map(|(job, layout)| {
        Some((job, job.tuned().filter(|_| matches!(layout, Layout::Hwdb { .. }))?))
    }) {
        hwdb::warnings(job, result, force)
            .iter()
            .for_each(|text| isobench_tui::log(&format!("warning: {text}")));
    }
    output::print(&output::render(&shown, format).with_context(|| path.to_string())?)
}
