//! Runs jobs into a result file.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use isobench_experiments::{Options, Overrides, Session};
use isobench_host::Takeover;
use isobench_host::rig_process::RigProcess;
use isobench_jobs::{Jobs, Plan, Request, Store};
use isobench_model::annex::Origin;
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::profile::Profile;
use isobench_model::rig::Rig;
use isobench_model::spec::JobSpec;
use isobench_model::units::Bytes;
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store::{self as store, FileError, WriteLock};
use serde_json::json;

use crate::cli::{Cli, Command, MemProfile, UsageError};
use crate::committed::Committed;
use crate::host_run::{self, Forecast, Permit};
use crate::lab_rig::LabRig;
use crate::progress::Progress;
use crate::{output, setting};

const EMULATOR_RETRIES: u32 = 2;

pub fn check(specs: &[JobSpec]) -> Result<(), UsageError> {
    plan(&Request::Jobs(specs.to_vec()), &[], Parameters::default(), &Profile::standard()).map(drop)
}

fn plan(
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
    cli: &Cli,
    origin: Origin,
    path: &Path,
    order: &Request,
    committed: Option<Committed>,
) -> Result<Option<Vec<Job>>> {
    let _lock = WriteLock::take(path)?;
    let file = if path.exists() { ResultFile::open(path)? } else { ResultFile::empty(path) };
    let jobs = file.all(StoredJob::read_mended)?;
    let origin = if order.only_verifies() { origin } else { as_begun(&jobs, origin) };
    let mut parameters = committed.as_ref().map(Committed::parameters).unwrap_or_default();
    if cli.inherited.iocost_from_sys && !cli.lab {
        let live = setting::survey(cli).iocost().and_then(|state| state.active());
        parameters.iocost =
            Some(live.context("--iocost-from-sys needs iocost to be on for the disk; `apply` turns it on")?);
    }
    let steps = plan(order, &jobs, parameters, &origin.profile)?;
    let on_host = !cli.lab && steps.measures();
    if (cli.lab || on_host) && !order.only_verifies() {
        check_origin(&jobs, &origin).with_context(|| format!("cannot add to {}", path.display()))?;
    }
    store::check_writable(path)?;
    if cli.inherited.overrides() != Overrides::default() && !jobs.is_empty() {
        output::notice(
            "overrides hold for jobs measured now; finished jobs are reused as they were measured",
        );
    }
    if let Some(committed) =
        committed.as_ref().filter(|_| steps.uses_committed() && !cli.inherited.iocost_from_sys)
    {
        output::log(&format!("using the parameters committed to {}", committed.path().display()));
    }

    let (time, generating) = steps.estimate(&origin.profile);
    let permit = if on_host {
        let stored = jobs.iter().find_map(|job| Some(job.model_record()?.model));
        let wbps = stored.or(parameters.iocost.map(|params| params.model)).map(|model| Bytes(model.wbps));
        let Some(permit) = host_run::permit(cli, &origin, &Forecast { time, generating, wbps })? else {
            return Ok(None);
        };
        Some(permit)
    } else if cli.dry_run {
        let text =
            format!("This changes nothing on this machine, and takes about {}.", host_run::duration(time));
        let document = json!({"changes": [], "lasting": [], "warnings": [], "seconds": time, "writes": null});
        return output::print(&if cli.json { format!("{document:#}") } else { text }).map(|()| None);
    } else {
        None
    };
    if steps.measures() && !order.only_verifies() {
        output::log(&format!(
            "The result goes to {}. If this is interrupted, the same command resumes.",
            path.display()
        ));
    }

    // What is only analysed again may be from any machine, so it is not committed to this one.
    let committed = committed.filter(|_| cli.lab || on_host);
    let progress = if steps.measures() { Progress::of_run(cli, &origin) } else { Progress::plain(cli) };
    let store = FileStore { file, committed, saved: false };
    let mut run = Run { cli, progress, store, jobs, options: options(cli, origin) };
    match permit {
        Some(permit) => run.on_host(&steps, permit).map(Some),
        None => run.in_lab(order, parameters).map(Some),
    }
}

struct Run<'a> {
    cli: &'a Cli,
    progress: Progress,
    store: FileStore,
    jobs: Vec<Job>,
    options: Options,
}

impl Run<'_> {
    /// The guest boots only if there is something to measure.
    fn in_lab(&mut self, order: &Request, parameters: Parameters) -> Result<Vec<Job>> {
        let (logger, mut retries) = (self.progress.logger(), 0..EMULATOR_RETRIES);
        loop {
            let mut rig = LabRig::new(self.cli, self.options.origin.lab_disk, logger.clone());
            match self
                .carry_out(&plan(order, &self.jobs, parameters, &self.options.origin.profile)?, &mut rig)
            {
                Err(_) if rig.fell_to_emulator_bug() && retries.next().is_some() => {
                    logger
                        .line("the guest crashed on a known race in QEMU's emulation; resuming in a new one");
                }
                outcome => return outcome,
            }
        }
    }

    fn on_host(&mut self, steps: &Plan, Permit { journal, plan, caveats }: Permit) -> Result<Vec<Job>> {
        self.options.caveats = caveats;
        // The demo's first half leaves iocost as it finds it.
        let takeover = Takeover::begin(&journal, &plan, matches!(self.cli.command, Some(Command::Demo)))?;
        let outcome = RigProcess::start(&takeover)
            .map_err(Into::into)
            .and_then(|mut rig| self.carry_out(steps, &mut rig));
        self.progress.logger().line("putting the machine back");
        match (takeover.end(), outcome) {
            (Ok(()), outcome) => outcome,
            (Err(undoing), Ok(_)) => {
                Err(anyhow!("the result is in {}, but {undoing}", self.store.file.path.display()))
            }
            (Err(undoing), Err(error)) => Err(anyhow!("{error:#}\nAlso, {undoing}")),
        }
    }

    fn carry_out(&mut self, steps: &Plan, rig: &mut dyn Rig) -> Result<Vec<Job>> {
        let (jobs, session) = (
            Jobs { all: &mut self.jobs, store: &mut self.store },
            &mut Session::new(rig, &mut self.progress, self.options.clone()),
        );
        match isobench_jobs::run(steps, jobs, session, self.cli.solve()) {
            Ok(places) => Ok(places.into_iter().map(|place| self.jobs[place].clone()).collect()),
            Err(error) if error.may_pass() && self.store.saved => {
                let path = self.store.file.path.display();
                bail!("{error}\nWhat was finished is in {path}; the same command resumes from there.")
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Goes through finished jobs as [`measure`] does, and so works their results out again. The caller
/// holds the file's lock.
pub fn reanalyse(cli: &Cli, file: ResultFile, mut jobs: Vec<Job>, specs: &[JobSpec]) -> Result<Vec<Job>> {
    let steps = plan(&Request::Jobs(specs.to_vec()), &jobs, Parameters::default(), &Profile::standard())?;
    let store = &mut FileStore { file, committed: None, saved: false };
    let places =
        isobench_jobs::study(&steps, Jobs { all: &mut jobs, store }, &mut Progress::plain(cli), cli.solve())?;
    Ok(places.into_iter().map(|place| jobs[place].clone()).collect())
}

fn options(cli: &Cli, origin: Origin) -> Options {
    let is_unbounded = !cli.lab && cli.inherited.mem_profile == Some(MemProfile::Off);
    Options {
        available_memory: cli
            .inherited
            .mem_avail
            .filter(|size| size.0 > 0)
            .or(is_unbounded.then_some(origin.profile.memory.share)),
        origin,
        force: cli.force,

        caveats: Vec::new(),
        overrides: cli.inherited.overrides(),
        dither_draw: RandomState::new().hash_one(0) as f64 / u64::MAX as f64,
    }
}

/// A file goes on by the method that began it, so that its jobs fit together.
pub fn as_begun(jobs: &[Job], origin: Origin) -> Origin {
    if jobs.first().and_then(Job::origin).is_some_and(Origin::is_first_method) {
        origin.as_of_first_method()
    } else {
        origin
    }
}

/// Jobs from another disk or profile would be reused as if they were this one's.
pub fn check_origin(jobs: &[Job], origin: &Origin) -> Result<()> {
    for job in jobs {
        let theirs = match job.annex() {
            Some(annex) if annex.origin.is_comparable_with(origin) => continue,
            Some(annex)
                if annex.origin.to_string() == origin.to_string() && annex.origin.host != origin.host =>
            {
                "from another drive or filesystem".to_owned()
            }
            Some(annex) if annex.origin.to_string() == origin.to_string() => {
                "measured with other profile values".to_owned()
            }
            Some(annex) => annex.origin.to_string(),
            None => "from resctl-bench".to_owned(),
        };
        bail!(
            "its {} job is {theirs}, but this run is {origin}; name another file with -r",
            job.spec.label()
        );
    }
    Ok(())
}

struct FileStore {
    file: ResultFile,
    committed: Option<Committed>,
    saved: bool,
}

impl Store for FileStore {
    fn save(&mut self, place: usize, job: &Job) -> Result<(), FileError> {
        self.saved = true;
        self.file.put(place, job)?;
        self.file.save()
    }

    fn commit(&mut self, parameters: &Parameters) -> Result<(), FileError> {
        self.committed.as_mut().map_or(Ok(()), |committed| committed.commit(parameters))
    }
}
