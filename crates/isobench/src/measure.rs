//! Runs jobs into a result file.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_experiments::rig::Rig;
use isobench_experiments::{BenchError, Host, Options, Order, Overrides, Parameters, Plan};
use isobench_host::Takeover;
use isobench_host::rig_process::RigProcess;
use isobench_model::annex::Origin;
use isobench_model::event::Event;
use isobench_model::file::{self, FileError, WriteLock};
use isobench_model::job::Job;
use isobench_model::profile::Profile;
use isobench_model::records::IocostParamsRecord;
use isobench_model::spec::JobSpec;
use isobench_model::units::Bytes;
use serde_json::json;

use crate::cli::{Cli, Command, MemProfile, UsageError};
use crate::committed::Committed;
use crate::host_run::{self, Forecast, Permit};
use crate::lab_rig::LabRig;
use crate::progress::Progress;
use crate::stored::Stored;
use crate::{output, setting};

const EMULATOR_RETRIES: u32 = 2;

pub fn check(specs: &[JobSpec]) -> Result<(), UsageError> {
    plan(&Order::Jobs(specs.to_vec()), &[], Parameters::default(), &Profile::new(false, false)).map(drop)
}

fn plan(order: &Order, stored: &[Job], committed: Parameters, profile: &Profile) -> Result<Plan, UsageError> {
    order.plan(stored, committed, profile).map_err(|error| UsageError(error.to_string()))
}

/// Returns the jobs of the command, prerequisites included, in the order in which they ran; `None`
/// after a dry run.
pub fn measure(
    cli: &Cli,
    origin: Origin,
    path: &Path,
    order: &Order,
    committed: Option<Committed>,
) -> Result<Option<Vec<Job>>> {
    let _lock = WriteLock::take(path)?;
    let jobs = if path.exists() { file::load(path)? } else { Vec::new() };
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
    file::check_writable(path)?;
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
        let stored = jobs.iter().find_map(|job| Some(job.record::<IocostParamsRecord>().ok()?.model));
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
    let host = CommandHost { progress, path, committed, saved: false };
    let mut run = Run { cli, host, jobs, options: options(cli, origin) };
    match permit {
        Some(permit) => run.on_host(&steps, permit).map(Some),
        None => run.in_lab(order, parameters).map(Some),
    }
}

struct Run<'a> {
    cli: &'a Cli,
    host: CommandHost<'a>,
    jobs: Vec<Job>,
    options: Options,
}

impl Run<'_> {
    /// The guest boots only if there is something to measure.
    fn in_lab(&mut self, order: &Order, parameters: Parameters) -> Result<Vec<Job>> {
        let (logger, mut retries) = (self.host.progress.logger(), 0..EMULATOR_RETRIES);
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
        self.host.progress.logger().line("putting the machine back");
        match (takeover.end(), outcome) {
            (Ok(()), outcome) => outcome,
            (Err(undoing), Ok(_)) => {
                Err(anyhow!("the result is in {}, but {undoing}", self.host.path.display()))
            }
            (Err(undoing), Err(error)) => Err(anyhow!("{error:#}\nAlso, {undoing}")),
        }
    }

    fn carry_out(&mut self, steps: &Plan, rig: &mut dyn Rig) -> Result<Vec<Job>> {
        let path = self.host.path.display();
        match isobench_experiments::run(steps, &mut self.jobs, rig, &mut self.host, self.options.clone()) {
            Ok(places) => Ok(places.into_iter().map(|place| self.jobs[place].clone()).collect()),
            Err(error @ (BenchError::Rig(_) | BenchError::Spoiled(_) | BenchError::Void(_)))
                if self.host.saved =>
            {
                bail!("{error}\nWhat was finished is in {path}; the same command resumes from there.")
            }
            Err(error @ BenchError::File(FileError::BadJob { .. } | FileError::NewerFormat { .. })) => {
                Err(anyhow!(error).context(path.to_string()))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Goes through finished jobs as [`measure`] does, and so works their results out again. The caller
/// holds the file's lock.
pub fn reanalyse(cli: &Cli, mut stored: Stored<'_>, specs: &[JobSpec]) -> Result<Vec<Job>> {
    let origin = setting::origin(cli, false)?;
    let steps = plan(&Order::Jobs(specs.to_vec()), &stored.jobs, Parameters::default(), &origin.profile)?;
    ensure!(!steps.measures(), "a job is unfinished; the command that began it resumes it");
    let mut host =
        CommandHost { progress: Progress::plain(cli), path: stored.path, committed: None, saved: false };
    let mut idle_rig = LabRig::new(cli, None, host.progress.logger());
    let places =
        isobench_experiments::run(&steps, &mut stored.jobs, &mut idle_rig, &mut host, options(cli, origin))?;
    Ok(places.into_iter().map(|place| stored.jobs[place].clone()).collect())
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
        solve: cli.solve(),
        caveats: Vec::new(),
        overrides: cli.inherited.overrides(),
        dither_draw: RandomState::new().hash_one(0) as f64 / u64::MAX as f64,
    }
}

/// A file goes on by the method that began it, so that its jobs fit together.
pub fn as_begun(jobs: &[Job], origin: Origin) -> Origin {
    let is_older = |job: &Job| job.annex().ok().flatten().is_some_and(|annex| annex.origin.is_first_method());
    if jobs.first().is_some_and(is_older) { origin.as_of_first_method() } else { origin }
}

/// Jobs from another disk or profile would be reused as if they were this one's.
pub fn check_origin(jobs: &[Job], origin: &Origin) -> Result<()> {
    for job in jobs {
        let theirs = match job.annex()? {
            Some(annex) if annex.origin == *origin => continue,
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

struct CommandHost<'a> {
    progress: Progress,
    path: &'a Path,
    committed: Option<Committed>,
    saved: bool,
}

impl Host for CommandHost<'_> {
    fn event(&mut self, event: Event<'_>) {
        self.progress.show(event);
    }

    fn save(&mut self, jobs: &[Job]) -> Result<(), FileError> {
        self.saved = true;
        self.progress.saved(jobs);
        file::save(self.path, jobs)
    }

    fn commit(&mut self, parameters: &Parameters) -> Result<(), FileError> {
        self.committed.as_mut().map_or(Ok(()), |committed| committed.commit(parameters))
    }
}
