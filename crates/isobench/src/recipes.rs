//! The measuring commands: which jobs each runs, and what it prints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use isobench_results::annex::Origin;
use isobench_results::file;
use isobench_results::job::Job;
use isobench_results::spec::{JobSpec, Kind};
use isobench_results::tune::TuneResult;

use crate::cli::Cli;
use crate::committed::Committed;
use crate::measure::{check_origin, measure};
use crate::{output, setting};

/// `tune` and `demo` leave nothing but their result, so they commit nothing.
const TUNE_JOBS: [&str; 2] = ["iocost-params:commit=false", "iocost-tune"];
const DEMO_JOBS: [&str; 4] = [
    "iocost-params:commit=false",
    "storage:apply",
    "protection:id=iocost-off,passive=io:scenario=mem-hog",
    "protection:id=iocost-on:scenario=mem-hog",
];

pub fn run(cli: &Cli, specs: &[JobSpec]) -> Result<()> {
    let (path, origin) = (cli.required_result()?, setting::origin(cli, cli.quick)?);
    let committed = Committed::open(cli.inherited.dir.as_deref(), &origin)?;
    let Some(jobs) = measure(cli, origin, path, specs, Some(committed))? else { return Ok(()) };
    output::print(&output::summaries(&jobs, cli.json).with_context(|| path.display().to_string())?)
}

pub fn tune(cli: &Cli) -> Result<()> {
    let recipe = if cli.inherited.iocost_from_sys && !cli.lab { &TUNE_JOBS[1..] } else { &TUNE_JOBS };
    let Some((path, jobs)) = follow(cli, "tune", recipe, cli.quick)? else { return Ok(()) };
    let tuned =
        jobs.iter().find(|job| job.spec.kind == Kind::IocostTune).context("the sweep was not solved")?;
    conclude(cli, &path, &jobs, &isobench_report::recommendation(tuned)?)?;
    if tuned.result::<TuneResult>()?.recommended().is_none() {
        bail!("no solution protects the service on this disk");
    }
    Ok(())
}

/// Always by the quick profile: it is there to be watched.
pub fn demo(cli: &Cli) -> Result<()> {
    let Some((path, jobs)) = follow(cli, "demo", &DEMO_JOBS, true)? else { return Ok(()) };
    let [.., off, on] = &jobs[..] else { bail!("the demo did not finish") };
    conclude(cli, &path, &jobs, &isobench_report::demo_comparison(off, on)?)
}

fn follow(cli: &Cli, name: &str, recipe: &[&str], quick: bool) -> Result<Option<(PathBuf, Vec<Job>)>> {
    let origin = setting::origin(cli, quick)?;
    let specs = recipe.iter().map(|spec| spec.parse()).collect::<Result<Vec<JobSpec>, _>>()?;
    let path = cli.result.clone().unwrap_or_else(|| default_result(name, &origin, &specs));
    Ok(measure(cli, origin, &path, &specs, None)?.map(|jobs| (path, jobs)))
}

/// An unfinished run of the same kind is resumed, and a finished one is never overwritten.
fn default_result(name: &str, origin: &Origin, specs: &[JobSpec]) -> PathBuf {
    let is_resumable = |jobs: Vec<Job>| {
        let finished = jobs.iter().any(|job| job.is_finished() && Some(&job.spec) == specs.last());
        !finished && check_origin(&jobs, origin).is_ok()
    };
    let mut path = PathBuf::from(format!("isobench-{name}.json.gz"));
    let mut number = 1;
    while path.exists() && !file::load(&path).is_ok_and(is_resumable) {
        number += 1;
        path = format!("isobench-{name}-{number}.json.gz").into();
    }
    path
}

fn conclude(cli: &Cli, path: &Path, jobs: &[Job], text: &str) -> Result<()> {
    if cli.json {
        return output::print(&output::summaries(jobs, true)?);
    }
    output::print(&format!("\n{}\n\nResult file: {}", text.trim_end(), path.display()))
}
