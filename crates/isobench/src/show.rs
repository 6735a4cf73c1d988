//! `format` and `summary`, which never change the file.

use anyhow::{Context, Result, ensure};
use isobench_model::micro::is_micro_file;
use isobench_model::spec::JobSpec;
use isobench_report::{Detail, View};

use crate::cli::{Cli, UsageError};
use crate::stored::Stored;
use crate::{micro, output, report};

pub fn views(specs: &[JobSpec], detail: Detail) -> Result<Vec<View>, UsageError> {
    let view = |spec| {
        View::from_spec(spec, detail).map_err(|cause| UsageError(format!("bad job \"{spec}\": {cause}")))
    };
    specs.iter().map(view).collect()
}

pub fn show(cli: &Cli, specs: &[JobSpec], detail: Detail) -> Result<()> {
    if is_micro_file(cli.required_result()?) {
        return micro::stored::show(cli, specs, detail);
    }
    let stored = Stored::load(cli.required_result()?)?;
    let path = stored.path.display();
    let mut shown = Vec::new();
    for (spec, view) in specs.iter().zip(views(specs, detail)?) {
        shown.extend(stored.find(spec)?.into_iter().map(|place| (&stored.jobs[place], view)));
    }
    for spec in specs {
        if let Some(file) = View::pdf_of(spec) {
            report::pdf_of(&stored, spec, file)?;
        }
    }
    if specs.is_empty() {
        ensure!(!stored.jobs.is_empty(), "{path} holds no jobs; `run` or `tune` adds them");
        for job in &stored.jobs {
            if job.is_finished() {
                shown.push((job, View::Text(detail)));
            } else {
                output::notice(&format!(
                    "{} is unfinished; the command that began it resumes it",
                    job.spec.label()
                ));
            }
        }
    }
    output::print(&output::render(&shown, cli.json).with_context(|| path.to_string())?)
}
