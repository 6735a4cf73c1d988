//! Runs jobs into a result file.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use etcetera::BaseStrategy;
use isobench_experiments::{Overrides, Session};
use isobench_jobs::{FileStore, Jobs, Request, RunError, check_origin};
use isobench_linux::journal::STATE_DIR;
use isobench_model::extension::Origin;
use isobench_model::iocost::IocostParams;
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::units::Bytes;
use isobench_resctl::file::{self, ResultFile, StoredJob};
use isobench_results::RunLog;
use isobench_store::WriteLock;
use isobench_store::bench_file::BenchFile;
use isobench_tui::Progress;

use crate::approved::{ApprovedRun, DryRunReport, Forecast};
use crate::request::{Measuring, Purpose};

/// Returns the jobs of the command, prerequisites included, in the order in which they ran.
pub fn measure(request: &Measuring, origin: Origin, path: &Path, order: &Request) -> Result<Vec<Job>> {
    // Only resctl-bench's `run` keeps parameters for later commands.
    let committed = (request.purpose == Purpose::Run)
        .then(|| committed(request.machine.disk.dir.clone(), &origin))
        .transpose()?;
    let _lock = WriteLock::take(path)?;
    let file = if path.exists() { ResultFile::open(path)? } else { ResultFile::empty(path) };
    let jobs = file.all(StoredJob::read_mended)?;
    measure_into(request, origin, FileStore::new(file, committed), jobs, order)
}

pub(crate) fn measure_into(
    request: &Measuring,
    origin: Origin,
    mut store: FileStore,
    mut jobs: Vec<Job>,
    order: &Request,
) -> Result<Vec<Job>> {
    let path = store.file.as_ref().map(|file| file.path.clone());
    let mut parameters = store.committed.as_ref().map(BenchFile::parameters).unwrap_or_default();
    parameters.iocost = request.live_model()?.or(parameters.iocost);
    let steps = order.plan(&jobs, parameters, &origin.profile)?;
    // What is only analysed again may be from any machine, so it is not committed to this one.
    let is_for_this_disk = request.machine.lab.is_some() || steps.measures();
    store.committed.take_if(|_| !is_for_this_disk);
    let added_to = path.as_ref().filter(|_| !order.only_verifies());
    if let Some(path) = added_to.filter(|_| is_for_this_disk) {
        check_origin(&jobs, &origin).with_context(|| format!("cannot add to {}", path.display()))?;
    }
    path.as_deref().map(isobench_store::check_writable).transpose()?;
    if request.overrides != Overrides::default() && !jobs.is_empty() {
        isobench_tui::notice(
            "overrides hold for jobs measured now; finished jobs are reused as they were measured",
        );
    }
    if let Some(committed) =
        store.committed.as_ref().filter(|_| steps.uses_committed() && !request.uses_live_model)
    {
        isobench_tui::log(&format!("using the parameters committed to {}", committed.path().display()));
    }

    let (time, generating) = steps.estimate(&origin.profile);
    if !steps.measures() {
        ensure!(!request.is_dry_run(), DryRunReport::without_changes(time));
        let stored = Jobs { all: &mut jobs, store: &mut store };
        let outcome =
            isobench_jobs::study(&steps, stored, &mut Progress::plain(request.console), request.solve);
        return finished(outcome, &jobs, &store);
    }
    let model = jobs.iter().find_map(|job| Some(job.model_record()?.model));
    let wbps = model.or(parameters.iocost.map(|params| params.model)).map(|model| Bytes(model.wbps));
    let approved = ApprovedRun::approve(
        request,
        origin,
        &Forecast { features: steps.features(), time, generating, wbps },
    )?;
    added_to.into_iter().for_each(|path| announce(path, ""));

    let title = format!("isobench {}: {}", request.purpose, approved.options.origin);
    let mut progress = Progress::for_run(request.console, title, request.purpose == Purpose::Demo);
    let outcome = approved.run(&progress.logger(), path.as_deref(), |rig| {
        let steps = order.plan(&jobs, parameters, &approved.options.origin.profile)?;
        let session = &mut Session::new(rig, &mut progress, approved.options.clone());
        let outcome =
            isobench_jobs::run(&steps, Jobs { all: &mut jobs, store: &mut store }, session, request.solve);
        finished(outcome, &jobs, &store)
    });
    drop(progress);
    let ending = outcome.as_ref().err().map(|error| format!("error: {error:#}\n")).unwrap_or_default();
    let log = RunLog { findings: approved.findings, log: isobench_tui::transcript() + &ending };
    if let Some(Err(cause)) = path.map(|path| log.add_to(&path)) {
        isobench_tui::notice(&format!("the log is not kept for pack: {cause}"));
    }
    outcome
}

pub(crate) fn announce(path: &Path, more: &str) {
    isobench_tui::log(&format!(
        "The result goes to {}. If this is interrupted, the same command resumes.{more}",
        path.display()
    ));
}

pub(crate) fn with_resume_advice(error: impl Display, path: &Path) -> anyhow::Error {
    anyhow!("{error}\nWhat was finished is in {}; the same command resumes from there.", path.display())
}

fn finished(outcome: Result<Vec<usize>, RunError>, jobs: &[Job], store: &FileStore) -> Result<Vec<Job>> {
    match (outcome, store.file.as_ref().filter(|_| store.saved)) {
        (Ok(indices), _) => Ok(indices.into_iter().map(|index| jobs[index].clone()).collect()),
        (Err(error), Some(file)) if error.may_pass() => Err(with_resume_advice(error, &file.path)),
        (Err(error), _) => Err(error.into()),
    }
}

/// The latest file of the same kind that `order` has something to add to, or else a new one.
pub fn default_result(name: &str, origin: &Origin, order: &Request) -> PathBuf {
    let is_resumable = |jobs: Vec<Job>| {
        // With --iocost-from-sys the model is known, and only its absence would be planned for.
        let known = Parameters { iocost: Some(IocostParams::default()), ..Parameters::default() };

        let plan = order.plan(&jobs, known, &origin.profile);
        plan.is_ok_and(|plan| plan.measures()) && check_origin(&jobs, origin).is_ok()
    };
    numbered_result(name, |path| file::load(path).is_ok_and(is_resumable))
}

/// The latest file of this name that is resumable, or else a new one.
pub(crate) fn numbered_result(name: &str, is_resumable: impl Fn(&Path) -> bool) -> PathBuf {
    let numbered = |number: u32| match number {
        1 => PathBuf::from(format!("isobench-{name}.json.gz")),
        _ => format!("isobench-{name}-{number}.json.gz").into(),
    };
    let taken = (1..).take_while(|number| numbered(*number).exists()).count() as u32;
    numbered((1..=taken).rfind(|number| is_resumable(&numbered(*number))).unwrap_or(taken + 1))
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
    // On a host, root reads these files from a folder that may be another user's.
    if origin.lab_disk.is_none() {
        for path in isobench_store::bench_file::FILES.map(|name| dir.join(name)) {
            isobench_linux::private::exists(&path)
                .with_context(|| format!("cannot use {}", path.display()))?;
        }
    }
    Ok(BenchFile::open(&dir, origin)?)
}
