//! Runs jobs into a result file.

use std::path::Path;

use anyhow::{Context, Result, bail};
use isobench_experiments::{Options, Overrides, Session};
use isobench_host::MemProfile;
use isobench_jobs::{Jobs, Plan, Request, Store, check_origin};
use isobench_lab::LabChoice;
use isobench_model::annex::Origin;
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::profile::Profile;
use isobench_model::rig::Rig;
use isobench_model::spec::JobSpec;
use isobench_model::units::Bytes;
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store::bench_file::BenchFile;
use isobench_store::{FileError, WriteLock};
use isobench_tui::Progress;

use crate::host_run::{self, Forecast, Permit};
use crate::request::{Consent, Measuring, Purpose, UsageError};
use crate::rig_run;
use crate::run_log::RunLog;

pub fn check(specs: &[JobSpec]) -> Result<(), UsageError> {
    plan(&Request::Jobs(specs.to_vec()), &[], Parameters::default(), &Profile::standard()).map(drop)
}

pub fn plan(
    order: &Request,
    stored: &[Job],
    committed: Parameters,
    profile: &Profile,
) -> Result<Plan, UsageError> {
    order.plan(stored, committed, profile).map_err(|error| UsageError(error.to_string()))
}

/// Returns the jobs of the command, prerequisites included, in the order in which they ran; `None`
/// after a dry run.
pub fn measure(
    request: &Measuring,
    origin: Origin,
    path: &Path,
    order: &Request,
    committed: Option<BenchFile>,
) -> Result<Option<Vec<Job>>> {
    let _lock = WriteLock::take(path)?;
    let file = if path.exists() { ResultFile::open(path)? } else { ResultFile::empty(path) };
    let jobs = file.all(StoredJob::read_mended)?;
    measure_into(request, origin, FileStore::new(file, committed), jobs, order)
}

/// As [`measure`], on jobs that are in no file.
pub fn measure_unstored(
    request: &Measuring,
    origin: Origin,
    jobs: Vec<Job>,
    order: &Request,
) -> Result<Option<Vec<Job>>> {
    measure_into(request, origin, FileStore::default(), jobs, order)
}

fn measure_into(
    request: &Measuring,
    origin: Origin,
    mut store: FileStore,
    jobs: Vec<Job>,
    order: &Request,
) -> Result<Option<Vec<Job>>> {
    let (path, committed) = (store.file.as_ref().map(|file| file.path.clone()), &store.committed);

    let mut parameters = committed.as_ref().map(BenchFile::parameters).unwrap_or_default();
    if request.uses_live_model {
        let live = request.machine.disk.survey().iocost().and_then(|state| state.active());
        parameters.iocost =
            Some(live.context("--iocost-from-sys needs iocost to be on for the disk; `apply` turns it on")?);
    }
    let steps = plan(order, &jobs, parameters, &origin.profile)?;
    let in_lab = request.machine.lab.is_some();
    let on_host = !in_lab && steps.measures();
    let added_to = path.as_ref().filter(|_| !order.only_verifies());
    if let Some(path) = added_to.filter(|_| in_lab || on_host) {
        check_origin(&jobs, &origin).with_context(|| format!("cannot add to {}", path.display()))?;
    }
    path.as_deref().map(isobench_store::check_writable).transpose()?;
    if request.overrides != Overrides::default() && !jobs.is_empty() {
        isobench_tui::notice(
            "overrides hold for jobs measured now; finished jobs are reused as they were measured",
        );
    }
    if let Some(committed) = committed.as_ref().filter(|_| steps.uses_committed() && !request.uses_live_model)
    {
        isobench_tui::log(&format!("using the parameters committed to {}", committed.path().display()));
    }

    let (time, generating) = steps.estimate(&origin.profile);
    let permit = if on_host {
        let stored = jobs.iter().find_map(|job| Some(job.model_record()?.model));
        let wbps = stored.or(parameters.iocost.map(|params| params.model)).map(|model| Bytes(model.wbps));
        let Some(permit) = host_run::permit(
            request,
            &origin,
            &Forecast { demands: steps.demands(), time, generating, wbps },
        )?
        else {
            return Ok(None);
        };
        Some(permit)
    } else if request.consent == Consent::DryRun {
        return host_run::rehearse_elsewhere(request, time).map(|()| None);
    } else {
        None
    };
    if let Some(path) = added_to.filter(|_| steps.measures()) {
        isobench_tui::log(&format!(
            "The result goes to {}. If this is interrupted, the same command resumes.",
            path.display()
        ));
    }

    // What is only analysed again may be from any machine, so it is not committed to this one.
    store.committed.take_if(|_| !in_lab && !on_host);
    let title = format!("isobench {}: {origin}", request.purpose);
    let progress = if steps.measures() {
        Progress::of_run(request.console, title, request.purpose == Purpose::Demo)
    } else {
        Progress::plain(request.console)
    };
    let mut run = Measurement { request, progress, store, jobs, options: options(request, origin) };
    let findings = permit
        .as_ref()
        .map_or_else(|| "This run was in the lab.\n".to_owned(), |permit| permit.findings.clone());
    let outcome = match (permit, &request.machine.lab) {
        (Some(permit), _) => run.on_host(&steps, permit),
        (None, Some(lab)) if steps.measures() => run.in_lab(lab, order, parameters),
        (None, _) => return run.carry_out(&steps, None).map(Some),
    };
    drop(run);
    let ending = outcome.as_ref().err().map(|error| format!("error: {error:#}\n")).unwrap_or_default();
    if let Some(Err(cause)) =
        path.map(|path| RunLog { findings, log: isobench_tui::transcript() + &ending }.add_to(&path))
    {
        isobench_tui::notice(&format!("the log is not kept for pack: {cause}"));
    }
    outcome.map(Some)
}

struct Measurement<'a> {
    request: &'a Measuring,
    progress: Progress,
    store: FileStore,
    jobs: Vec<Job>,
    options: Options,
}

impl Measurement<'_> {
    fn in_lab(&mut self, lab: &LabChoice, order: &Request, parameters: Parameters) -> Result<Vec<Job>> {
        let lab = LabChoice { disk: self.options.origin.lab_disk, ..lab.clone() };
        rig_run::in_lab(&lab, &self.progress.logger(), |rig| {
            self.carry_out(&plan(order, &self.jobs, parameters, &self.options.origin.profile)?, Some(rig))
        })
    }

    fn on_host(&mut self, steps: &Plan, permit: Permit) -> Result<Vec<Job>> {
        self.options.caveats.clone_from(&permit.caveats);
        let (logger, file) = (self.progress.logger(), self.store.file.as_ref().map(|file| file.path.clone()));
        // The demo's first half leaves iocost as it finds it.
        let with_iocost_off = self.request.purpose == Purpose::Demo;
        rig_run::on_host(&permit, with_iocost_off, &logger, file.as_deref(), |rig| {
            self.carry_out(steps, Some(rig))
        })
    }

    fn carry_out(&mut self, steps: &Plan, rig: Option<&mut dyn Rig>) -> Result<Vec<Job>> {
        let (jobs, solve) = (Jobs { all: &mut self.jobs, store: &mut self.store }, self.request.solve);
        let outcome = match rig {
            Some(rig) => isobench_jobs::run(
                steps,
                jobs,
                &mut Session::new(rig, &mut self.progress, self.options.clone()),
                solve,
            ),
            None => isobench_jobs::study(steps, jobs, &mut self.progress, solve),
        };
        match (outcome, self.store.file.as_ref().filter(|_| self.store.saved)) {
            (Ok(places), _) => Ok(places.into_iter().map(|place| self.jobs[place].clone()).collect()),
            (Err(error), Some(file)) if error.may_pass() => {
                let path = file.path.display();
                bail!("{error}\nWhat was finished is in {path}; the same command resumes from there.")
            }
            (Err(error), _) => Err(error.into()),
        }
    }
}

pub fn options(request: &Measuring, origin: Origin) -> Options {
    let is_unbounded =
        request.machine.lab.is_none() && request.machine.profile.memory == Some(MemProfile::Off);
    Options {
        available_memory: request.available_memory.or(is_unbounded.then_some(origin.profile.memory.share)),
        origin,
        force: request.force,
        caveats: Vec::new(),
        overrides: request.overrides,
        dither_draw: rand::random(),
    }
}

#[derive(Default)]
pub struct FileStore {
    file: Option<ResultFile>,
    committed: Option<BenchFile>,
    saved: bool,
}

impl FileStore {
    pub fn new(file: ResultFile, committed: Option<BenchFile>) -> Self {
        Self { file: Some(file), committed, saved: false }
    }
}

impl Store for FileStore {
    fn save(&mut self, place: usize, job: &Job) -> Result<(), FileError> {
        let Some(file) = &mut self.file else { return Ok(()) };
        self.saved = true;
        file.put(place, job)?;
        file.save()
    }

    fn commit(&mut self, parameters: &Parameters) -> Result<(), FileError> {
        self.committed.as_mut().map_or(Ok(()), |committed| committed.commit(parameters))
    }
}
