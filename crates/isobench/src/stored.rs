//! The commands that work from a result file alone.

use std::path::Path;

use anyhow::{Context, Result, bail};
use isobench_analysis::tune::{self, TuneRequest};
use isobench_results::file;
use isobench_results::job::Job;
use isobench_results::spec::{JobSpec, Kind};

use crate::cli::{Cli, UsageError};
use crate::output;

pub fn summary(cli: &Cli, specs: &[JobSpec]) -> Result<()> {
    let path = cli.required_result()?;
    for spec in specs {
        spec.first_group().finish().map_err(|cause| UsageError(format!("bad job \"{spec}\": {cause}")))?;
    }
    let jobs = file::load(path)?;
    let named = |job: &Job, spec: &JobSpec| {
        job.spec.kind == spec.kind && (spec.id.is_none() || spec.id == job.spec.id)
    };
    if let Some(absent) = specs.iter().find(|spec| !jobs.iter().any(|job| named(job, spec))) {
        return Err(no_such_job(path, absent, &jobs));
    }
    let (finished, unfinished): (Vec<&Job>, Vec<&Job>) = jobs
        .iter()
        .filter(|job| specs.is_empty() || specs.iter().any(|spec| named(job, spec)))
        .partition(|job| job.is_finished());
    for job in unfinished {
        output::log(&format!("{} is unfinished; the command that began it will resume it", job.spec.label()));
    }
    output::print(&output::render(&finished, cli.json).with_context(|| path.display().to_string())?)
}

pub fn solve(cli: &Cli, specs: &[JobSpec]) -> Result<()> {
    let path = cli.required_result()?;
    let requests = specs.iter().map(tune_request).collect::<Result<Vec<_>, _>>()?;
    let mut jobs = file::load(path)?;
    let mut solved = Vec::new();
    for (spec, request) in specs.iter().zip(&requests) {
        let found = jobs
            .iter()
            .rposition(|job| job.is_finished() && (job.spec.kind, &job.spec.id) == (spec.kind, &spec.id));
        let place = found.ok_or_else(|| no_such_job(path, spec, &jobs))?;
        solve_job(&mut jobs[place], spec, request).with_context(|| path.display().to_string())?;
        solved.push(place);
    }
    let text = output::render(&solved.iter().map(|place| &jobs[*place]).collect::<Vec<_>>(), cli.json);
    let text = text.with_context(|| path.display().to_string())?;
    file::save(path, &jobs)?;
    output::print(&text)
}

fn tune_request(spec: &JobSpec) -> Result<TuneRequest> {
    if spec.kind != Kind::IocostTune {
        bail!(UsageError(format!("{} has nothing to solve; use solve iocost-tune", spec.kind)));
    }
    Ok(TuneRequest::from_spec(spec).map_err(|cause| UsageError(format!("bad job \"{spec}\": {cause}")))?)
}

fn solve_job(job: &mut Job, spec: &JobSpec, request: &TuneRequest) -> Result<()> {
    let mut result = job.result()?;
    tune::solve(request, &mut result)?;
    job.spec.props = spec.props.clone();
    Ok(job.set_result(&result)?)
}

fn no_such_job(path: &Path, spec: &JobSpec, jobs: &[Job]) -> anyhow::Error {
    let finished: Vec<String> =
        jobs.iter().filter(|job| job.is_finished()).map(|job| job.spec.label()).collect();
    let held = if finished.is_empty() { "none".to_owned() } else { finished.join(", ") };
    anyhow::anyhow!(
        "{} has no finished {} job (it has {held}); `run {spec}` makes one",
        path.display(),
        spec.label()
    )
}
