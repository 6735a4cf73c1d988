//! `solve`: new solutions from a stored `iocost-tune` job.

use anyhow::{Context, Result, bail};
use isobench_analysis::tune::{self, Rules, Solve, SolveError};
use isobench_model::file::{self, WriteLock};
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::tune::TuneResult;

use crate::cli::Cli;
use crate::output;
use crate::stored::Stored;

pub fn solve(cli: &Cli, specs: &[JobSpec]) -> Result<()> {
    let path = cli.required_result()?;
    let _lock = WriteLock::take(path)?;
    let mut stored = Stored::load(path)?;
    let mut shown = Vec::new();
    for spec in specs {
        for place in stored.find(spec)? {
            if spec.kind == Kind::IocostTune {
                let (earlier, rest) = stored.jobs.split_at_mut(place);
                solve_job(&mut rest[0], earlier, spec, cli.solve())
                    .with_context(|| path.display().to_string())?;
            } else {
                output::notice(&format!("{} has nothing to solve, and is shown as stored", spec.label()));
            }
            shown.push(stored.jobs[place].clone());
        }
    }
    let text = output::summaries(&shown, cli.json).with_context(|| path.display().to_string())?;
    if specs.iter().any(|spec| spec.kind == Kind::IocostTune) {
        file::save(path, &stored.jobs)?;
    }
    output::print(&text)
}

fn solve_job(job: &mut Job, earlier: &[Job], spec: &JobSpec, solve: Solve) -> Result<()> {
    let (request, mut result): (_, TuneResult) = (Rules::from_spec(spec)?, job.result()?);
    for sweep in earlier.iter().rev().filter(|job| job.spec.kind == Kind::IocostQos && job.is_finished()) {
        if request.lacking_series(&result.measured).is_some() {
            tune::collect_lacking(&request, &sweep.record()?, &sweep.result()?, &mut result.measured);
        }
    }
    if let Some(series) = request.lacking_series(&result.measured) {
        bail!(SolveError::NotStored(series));
    }
    result.solved = solve(&result.measured, &result.verifications, &request)?;
    job.spec.props = spec.props.clone();
    Ok(job.update_result(&result)?)
}
