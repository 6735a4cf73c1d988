//! The measuring commands: which jobs each runs, and what it prints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use isobench_jobs::{Approach, Request};
use isobench_model::annex::Origin;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::shard::Shard;
use isobench_model::spec::JobSpec;
use isobench_model::units::Seconds;
use isobench_report::printable;
use isobench_resctl::{file, grammar};

use crate::cli::{Cli, Solver};
use crate::committed::Committed;
use crate::measure::{as_begun, check_origin, measure};
use crate::{output, report, setting};

/// `demo` leaves nothing but its result, so it commits nothing.
const DEMO_JOBS: [&str; 4] = [
    "iocost-params:commit=false",
    "storage:apply",
    "protection:id=iocost-off,passive=io:scenario=mem-hog",
    "protection:id=iocost-on:scenario=mem-hog",
];

pub fn run(cli: &Cli, specs: &[JobSpec]) -> Result<()> {
    let (path, origin) = (cli.required_result()?, setting::origin(cli, cli.quick)?);
    let committed = Committed::open(cli.inherited.dir.as_deref(), &origin)?;
    let Some(jobs) = measure(cli, origin, path, &Request::Jobs(specs.to_vec()), Some(committed))? else {
        return Ok(());
    };
    output::print(&output::summaries(&jobs, cli.json).with_context(|| path.display().to_string())?)
}

fn measures_model(cli: &Cli) -> bool {
    cli.lab || !cli.inherited.iocost_from_sys
}

pub fn tune(cli: &Cli, budget: Option<Seconds>, sweeps: bool, listed: &[f64]) -> Result<()> {
    let approach = match listed {
        [] if sweeps || matches!(cli.solver, Solver::Classic) => Approach::Sweep,
        [] => Approach::Search,
        _ => Approach::Listed(listed.to_vec()),
    };
    let order = Request::Tune { budget, solve: cli.solve(), approach, measures_model: measures_model(cli) };
    let Some((path, jobs)) = follow(cli, "tune", &order, cli.quick)? else { return Ok(()) };
    let (job, result) =
        jobs.iter().find_map(|job| Some((job, job.tuned()?))).context("the sweep was not solved")?;
    let page = report::leave_page(&jobs, &path);
    conclude(cli, &path, &jobs, &isobench_report::recommendation(job, result), page.as_deref())?;
    if result.recommended().is_none() {
        bail!("no solution was shown to protect the service on this disk");
    }
    Ok(())
}

/// It recommends nothing, and so does not fail for want of a solution.
pub fn shard(cli: &Cli, shard: Shard, budget: Option<Seconds>) -> Result<()> {
    let order = Request::Shard { shard, budget, measures_model: measures_model(cli) };
    let name = format!("shard-{}-of-{}", shard.number(), shard.count());
    let Some((path, jobs)) = follow(cli, &name, &order, cli.quick)? else { return Ok(()) };
    let points = jobs.last().and_then(Job::tuned).context("the sweep was not solved")?.measured.points();
    let text = format!(
        "Shard {shard} is done, with {points} probes. Once the others are too:\n  \
         isobench -r merged.json.gz merge SHARD_FILE...\n  \
         {} -r merged.json.gz verify --back-off",
        if cli.lab { "isobench --lab" } else { "sudo isobench" }
    );
    conclude(cli, &path, &jobs, &text, None)
}

/// Always by the quick profile: it is there to be watched.
pub fn demo(cli: &Cli) -> Result<()> {
    let order =
        Request::Jobs(DEMO_JOBS.iter().map(|spec| grammar::job_spec(spec)).collect::<Result<_, _>>()?);
    let Some((path, jobs)) = follow(cli, "demo", &order, true)? else { return Ok(()) };
    let [.., off, on] = &jobs[..] else { bail!("the demo did not finish") };
    conclude(cli, &path, &jobs, &isobench_report::demo_comparison(off, on)?, None)
}

fn follow(cli: &Cli, name: &str, order: &Request, quick: bool) -> Result<Option<(PathBuf, Vec<Job>)>> {
    let origin = setting::origin(cli, quick)?;
    let path = cli.result.clone().unwrap_or_else(|| default_result(name, &origin, order));
    Ok(measure(cli, origin, &path, order, None)?.map(|jobs| (path, jobs)))
}

/// The latest file of the same kind that `order` has something to add to, or else a new one.
fn default_result(name: &str, origin: &Origin, order: &Request) -> PathBuf {
    let is_resumable = |jobs: Vec<Job>| {
        // With --iocost-from-sys the model is known, and only its absence would be planned for.
        let known = Parameters { iocost: Some(IocostParams::default()), ..Parameters::default() };
        let origin = as_begun(&jobs, origin.clone());
        let plan = order.plan(&jobs, known, &origin.profile);
        plan.is_ok_and(|plan| plan.measures()) && check_origin(&jobs, &origin).is_ok()
    };
    let numbered = |number: u32| match number {
        1 => PathBuf::from(format!("isobench-{name}.json.gz")),
        _ => format!("isobench-{name}-{number}.json.gz").into(),
    };
    let taken = (1..).take_while(|number| numbered(*number).exists()).count() as u32;
    let latest = (1..=taken).rfind(|number| file::load(&numbered(*number)).is_ok_and(is_resumable));
    numbered(latest.unwrap_or(taken + 1))
}

fn conclude(cli: &Cli, path: &Path, jobs: &[Job], text: &str, page: Option<&Path>) -> Result<()> {
    if cli.json {
        return output::print(&output::summaries(jobs, true)?);
    }
    let shown = |path: &Path| printable(&path.to_string_lossy());
    let report = page.map_or_else(
        || "`isobench -r FILE report` draws it.".to_owned(),
        |page| format!("Report: {}", shown(page)),
    );
    output::print(&format!("\n{}\n\nResult file: {}\n{report}", text.trim_end(), shown(path)))
}
