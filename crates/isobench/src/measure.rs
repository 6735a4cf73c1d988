//! Runs jobs into a result file.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_bench::rig::RigError;
use isobench_bench::{BenchError, Host, Options, Overrides, Parameters, Plan};
use isobench_results::annex::Origin;
use isobench_results::event::Event;
use isobench_results::file::{self, FileError, WriteLock};
use isobench_results::job::Job;
use isobench_results::profile::Profile;
use isobench_results::spec::JobSpec;

use crate::cli::{Cli, UsageError};
use crate::committed::Committed;
use crate::lab_rig::LabRig;
use crate::progress::Progress;
use crate::stored::Stored;
use crate::{output, setting};

const EMULATOR_RETRIES: u32 = 2;
const HOST_REFUSAL: &str = "measuring this machine's own disk is not supported yet, because isobench cannot yet undo \
                            its changes after a crash; add --lab to measure an emulated disk in a QEMU guest";

pub fn check(specs: &[JobSpec]) -> Result<(), UsageError> {
    plan(specs, &[], Parameters::default(), &Profile::new(false, false)).map(drop)
}

fn plan(
    specs: &[JobSpec],
    stored: &[Job],
    committed: Parameters,
    profile: &Profile,
) -> Result<Plan, UsageError> {
    Plan::new(specs, stored, committed, profile).map_err(|error| UsageError(error.to_string()))
}

/// Returns the jobs of the command, prerequisites included, in the order in which they ran.
pub fn measure(
    cli: &Cli,
    origin: Origin,
    path: &Path,
    specs: &[JobSpec],
    committed: Option<Committed>,
) -> Result<Vec<Job>> {
    let _lock = WriteLock::take(path)?;
    let mut jobs = if path.exists() { file::load(path)? } else { Vec::new() };
    let parameters = committed.as_ref().map(Committed::parameters).unwrap_or_default();
    let mut steps = plan(specs, &jobs, parameters, &origin.profile)?;
    ensure!(cli.lab || !steps.measures(), HOST_REFUSAL);
    if cli.lab {
        check_origin(&jobs, &origin).with_context(|| format!("cannot add to {}", path.display()))?;
    }
    file::check_writable(path)?;
    if cli.inherited.overrides() != Overrides::default() && !jobs.is_empty() {
        output::notice(
            "overrides hold for jobs measured now; finished jobs are reused as they were measured",
        );
    }

    let mut host = CommandHost { progress: Progress::new(cli.verbose), path, committed, saved: false };
    let logger = host.progress.logger();
    if let Some(committed) = host.committed.as_ref().filter(|_| steps.uses_committed()) {
        logger.line(&format!("using the parameters committed to {}", committed.path().display()));
    }
    let mut retries = 0..EMULATOR_RETRIES;
    loop {
        let mut rig = LabRig::new(cli, logger.clone());
        match isobench_bench::run(&steps, &mut jobs, &mut rig, &mut host, options(cli, origin.clone())) {
            Ok(places) => return Ok(places.into_iter().map(|place| jobs[place].clone()).collect()),
            Err(_) if rig.fell_to_emulator_bug() && retries.next().is_some() => {
                logger.line("the guest crashed on a known race in QEMU's emulation; resuming in a new one");
                steps = plan(specs, &jobs, parameters, &origin.profile)?;
            }
            Err(
                error @ (BenchError::Rig(RigError::Lost(_) | RigError::Failed(_)) | BenchError::Spoiled(_)),
            ) if host.saved => {
                let path = path.display();
                bail!("{error}\nWhat was finished is in {path}; the same command resumes from there.");
            }
            Err(error @ BenchError::File(FileError::BadJob { .. } | FileError::NewerFormat { .. })) => {
                return Err(anyhow!(error).context(path.display().to_string()));
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// Goes through finished jobs as [`measure`] does, and so works their results out again. The caller
/// holds the file's lock.
pub fn reanalyse(cli: &Cli, mut stored: Stored<'_>, specs: &[JobSpec]) -> Result<Vec<Job>> {
    let origin = setting::origin(cli, false)?;
    let steps = plan(specs, &stored.jobs, Parameters::default(), &origin.profile)?;
    ensure!(!steps.measures(), "a job is unfinished; the command that began it resumes it");
    let mut host = CommandHost {
        progress: Progress::new(cli.verbose),
        path: stored.path,
        committed: None,
        saved: false,
    };
    let mut idle_rig = LabRig::new(cli, host.progress.logger());
    let places =
        isobench_bench::run(&steps, &mut stored.jobs, &mut idle_rig, &mut host, options(cli, origin))?;
    Ok(places.into_iter().map(|place| stored.jobs[place].clone()).collect())
}

fn options(cli: &Cli, origin: Origin) -> Options {
    Options {
        origin,
        force: cli.force,
        available_memory: cli.inherited.mem_avail.filter(|size| size.0 > 0),
        overrides: cli.inherited.overrides(),
        dither_draw: RandomState::new().hash_one(0) as f64 / u64::MAX as f64,
    }
}

/// Jobs from another disk or profile would be reused as if they were this one's.
pub fn check_origin(jobs: &[Job], origin: &Origin) -> Result<()> {
    for job in jobs {
        let theirs = match job.annex()? {
            Some(annex) if annex.origin == *origin => continue,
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
        file::save(self.path, jobs)
    }

    fn commit(&mut self, parameters: &Parameters) -> Result<(), FileError> {
        self.committed.as_mut().map_or(Ok(()), |committed| committed.commit(parameters))
    }
}
