//! The measuring commands: which jobs each runs, and what it prints.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;
use isobench_analysis::failures;
use isobench_analysis::trust::Judged;
use isobench_jobs::{Approach, Request, check_origin};
use isobench_linux::journal::STATE_DIR;
use isobench_model::annex::Origin;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;

use isobench_model::spec::JobSpec;
use isobench_model::units::Seconds;
use isobench_report::{Invocation, NextCommand, printable};
use isobench_resctl::{file, grammar};
use isobench_store::bench_file::BenchFile;

use crate::measure::measure;
use crate::output::Format;
use crate::request::Measuring;
use crate::{output, report};

/// `demo` leaves nothing but its result, so it commits nothing.
const DEMO_JOBS: [&str; 4] = [
    "iocost-params:commit=false",
    "storage:apply",
    "protection:id=iocost-off,passive=io:scenario=mem-hog",
    "protection:id=iocost-on:scenario=mem-hog",
];

pub fn run(path: &Path, request: &Measuring, specs: &[JobSpec]) -> Result<()> {
    let origin = request.machine.origin()?;
    let committed = committed(request.machine.disk.dir.clone(), &origin)?;
    let Some(jobs) = measure(request, origin, path, &Request::Jobs(specs.to_vec()), Some(committed))? else {
        return Ok(());
    };
    output::print(&output::summaries(&jobs, request.format).with_context(|| path.display().to_string())?)
}

pub fn tune(
    request: &Measuring,
    named: Option<&Path>,
    budget: Option<Seconds>,
    approach: Approach,
) -> Result<()> {
    let order =
        Request::Tune { budget, solve: request.solve, approach, measures_model: !request.uses_live_model };
    let Some((path, jobs)) = follow(request, named, "tune", &order)? else { return Ok(()) };
    let (job, result) =
        jobs.iter().find_map(|job| Some((job, job.tuned()?))).context("the sweep was not solved")?;
    let invocation = Invocation::of(job, Some(&path.to_string_lossy())).with(request.flags());
    let page = report::leave_page(&jobs, &path);
    conclude(
        request.format,
        &path,
        &jobs,
        &isobench_report::recommendation(job, result, &invocation),
        page.as_deref(),
    )?;
    let Some(solution) = result.recommended() else {
        bail!("no solution was shown to protect the service on this disk");
    };
    match result.verification_of(solution).filter(|latest| !latest.passed()) {
        Some(latest) => bail!("{} {}", result.default_solution(), failures::explain(latest)),
        None => Ok(()),
    }
}

pub fn demo(request: &Measuring, named: Option<&Path>) -> Result<()> {
    let order =
        Request::Jobs(DEMO_JOBS.iter().map(|spec| grammar::job_spec(spec)).collect::<Result<_, _>>()?);
    let Some((path, jobs)) = follow(request, named, "demo", &order)? else { return Ok(()) };
    let [.., off, on] = &jobs[..] else { bail!("the demo did not finish") };
    conclude(request.format, &path, &jobs, &isobench_report::demo_comparison(off, on)?, None)
}

fn follow(
    request: &Measuring,
    named: Option<&Path>,
    name: &str,
    order: &Request,
) -> Result<Option<(PathBuf, Vec<Job>)>> {
    let origin = request.machine.origin()?;
    let path = named.map(Path::to_owned).unwrap_or_else(|| default_result(name, &origin, order));
    Ok(measure(request, origin, &path, order, None)?.map(|jobs| (path, jobs)))
}

/// The latest file of the same kind that `order` has something to add to, or else a new one.
fn default_result(name: &str, origin: &Origin, order: &Request) -> PathBuf {
    let is_resumable = |jobs: Vec<Job>| {
        // With --iocost-from-sys the model is known, and only its absence would be planned for.
        let known = Parameters { iocost: Some(IocostParams::default()), ..Parameters::default() };

        let plan = order.plan(&jobs, known, &origin.profile);
        plan.is_ok_and(|plan| plan.measures()) && check_origin(&jobs, origin).is_ok()
    };
    numbered_result(name, |path| file::load(path).is_ok_and(is_resumable))
}

/// The latest file of this name that is resumable, or else a new one.
pub fn numbered_result(name: &str, is_resumable: impl Fn(&Path) -> bool) -> PathBuf {
    let numbered = |number: u32| match number {
        1 => PathBuf::from(format!("isobench-{name}.json.gz")),
        _ => format!("isobench-{name}-{number}.json.gz").into(),
    };
    let taken = (1..).take_while(|number| numbered(*number).exists()).count() as u32;
    numbered((1..=taken).rfind(|number| is_resumable(&numbered(*number))).unwrap_or(taken + 1))
}

fn conclude(format: Format, path: &Path, jobs: &[Job], text: &str, page: Option<&Path>) -> Result<()> {
    if format == Format::Json {
        return output::print(&output::summaries(jobs, Format::Json)?);
    }
    print_with_files(text, path, page)
}

pub fn print_with_files(text: &str, path: &Path, page: Option<&Path>) -> Result<()> {
    let shown = |path: &Path| printable(&path.to_string_lossy());
    let report = page.map_or_else(
        || format!("`{}` draws it.", NextCommand::on(path, "report").for_terminal()),
        |page| format!("Report: {}", shown(page)),
    );
    output::print(&format!("\n{}\n\nResult file: {}\n{report}", text.trim_end(), shown(path)))
}

fn default_dir(origin: &Origin) -> Option<PathBuf> {
    if origin.lab_disk.is_none() {
        return Some(STATE_DIR.into());
    }
    Some(etcetera::choose_base_strategy().ok()?.state_dir()?.join("isobench/lab"))
}

fn committed(dir: Option<PathBuf>, origin: &Origin) -> Result<BenchFile> {
    let dir =
        dir.or_else(|| default_dir(origin)).context("HOME is not set; name a work directory with -d DIR")?;
    // On a host this is root's to read, in a folder that may be another user's.
    if origin.lab_disk.is_none() {
        for path in isobench_store::bench_file::FILES.map(|name| dir.join(name)) {
            isobench_linux::private::exists(&path)
                .with_context(|| format!("cannot use {}", path.display()))?;
        }
    }
    Ok(BenchFile::open(&dir, origin)?)
}
