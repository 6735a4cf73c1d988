//! The measuring commands: which jobs each runs, and what it prints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use isobench_analysis::failures;
use isobench_analysis::trust::Judged;
use isobench_jobs::{Approach, Request};
use isobench_model::job::Job;
use isobench_model::spec::JobSpec;
use isobench_model::units::Seconds;
use isobench_report::Invocation;
use isobench_resctl::grammar;
use isobench_results::page;
use isobench_runner::Measuring;
use isobench_runner::jobs::{default_result, measure};

use crate::output::{Format, with_files};

/// `demo` leaves nothing but its result, so it commits nothing.
const DEMO_JOBS: [&str; 4] = [
    "iocost-params:commit=false",
    "storage:apply",
    "protection:id=iocost-off,passive=io:scenario=mem-hog",
    "protection:id=iocost-on:scenario=mem-hog",
];

pub fn run(path: &Path, request: &Measuring, specs: &[JobSpec], format: Format) -> Result<()> {
    format
        .print_jobs(&measure(request, request.machine.origin()?, path, &Request::Jobs(specs.to_vec()))?, path)
}

pub fn tune(
    request: &Measuring,
    named: Option<&Path>,
    budget: Option<Seconds>,
    approach: Approach,
    format: Format,
) -> Result<()> {
    let order =
        Request::Tune { budget, solve: request.solve, approach, measures_model: !request.uses_live_model };
    let (path, jobs) = follow(request, named, &order)?;
    let (job, result) =
        jobs.iter().find_map(|job| Some((job, job.tuned()?))).context("the sweep was not solved")?;
    let invocation = Invocation::of(job, Some(&path.to_string_lossy())).with(request.flags());
    let page = page::leave_beside(&path, &page::jobs_document(&jobs, &path));
    let text = isobench_report::recommendation(job, result, &invocation);
    format.print_beside(&jobs, &with_files(&text, &path, page.as_deref()))?;
    let Some(solution) = result.recommended() else {
        bail!("no solution was shown to protect the service on this disk");
    };
    match result.verification_of(solution).filter(|latest| !latest.passed()) {
        Some(latest) => bail!("{} {}", result.default_solution(), failures::explain(latest)),
        None => Ok(()),
    }
}

pub fn demo(request: &Measuring, named: Option<&Path>, format: Format) -> Result<()> {
    let order =
        Request::Jobs(DEMO_JOBS.iter().map(|spec| grammar::job_spec(spec)).collect::<Result<_, _>>()?);
    let (path, jobs) = follow(request, named, &order)?;
    let [.., off, on] = &jobs[..] else { bail!("the demo did not finish") };
    format.print_beside(&jobs, &with_files(&isobench_report::demo_comparison(off, on)?, &path, None))
}

fn follow(request: &Measuring, named: Option<&Path>, order: &Request) -> Result<(PathBuf, Vec<Job>)> {
    let origin = request.machine.origin()?;
    let path =
        named.map_or_else(|| default_result(&request.purpose.to_string(), &origin, order), Path::to_owned);
    measure(request, origin, &path, order).map(|jobs| (path, jobs))
}
