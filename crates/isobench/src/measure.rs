//! Runs jobs into a result file.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use isobench_bench::rig::RigError;
use isobench_bench::{BenchError, Host, Options, Parameters, Plan};
use isobench_results::annex::Origin;
use isobench_results::event::Event;
use isobench_results::file::{self, FileError};
use isobench_results::job::Job;
use isobench_results::spec::JobSpec;

use crate::cli::{Cli, UsageError};
use crate::committed::Committed;
use crate::lab_rig::LabRig;
use crate::progress::Progress;

const HOST_REFUSAL: &str = "measuring this machine's own disk is not supported yet, because isobench cannot yet undo \
                            its changes after a crash; add --lab to measure an emulated disk in a QEMU guest";

/// Returns the jobs of the command, prerequisites included, in the order in which they ran.
pub fn measure(
    cli: &Cli,
    origin: Origin,
    path: &Path,
    specs: &[JobSpec],
    mut committed: Option<Committed>,
) -> Result<Vec<Job>> {
    let usage = |error| UsageError(format!("{error}"));
    let parameters = committed.as_ref().map(Committed::parameters).unwrap_or_default();
    // Mistakes on the command line come before any complaint about the file.
    Plan::new(specs, &[], parameters, &origin.profile).map_err(usage)?;
    let mut jobs = if path.exists() { file::load(path)? } else { Vec::new() };
    let plan = Plan::new(specs, &jobs, parameters, &origin.profile).map_err(usage)?;
    ensure!(cli.lab || !plan.measures(), HOST_REFUSAL);
    if cli.lab {
        check_origin(&jobs, &origin).with_context(|| format!("cannot add to {}", path.display()))?;
    }
    file::check_writable(path)?;

    let progress = Progress::new(cli.verbose);
    if let Some(committed) = committed.as_ref().filter(|_| plan.uses_committed()) {
        progress.logger().line(&format!("using the parameters committed to {}", committed.path().display()));
    }
    let mut rig = LabRig::new(cli, progress.logger());
    let mut host = CommandHost { progress, path, committed: committed.as_mut(), saved: false };
    let dither_draw = RandomState::new().hash_one(0) as f64 / u64::MAX as f64;
    let options = Options { origin, force: cli.force, available_memory: cli.mem_avail, dither_draw };
    match isobench_bench::run(&plan, &mut jobs, &mut rig, &mut host, options) {
        Ok(places) => Ok(places.into_iter().map(|place| jobs[place].clone()).collect()),
        Err(error @ (BenchError::Rig(RigError::Lost(_) | RigError::Failed(_)) | BenchError::Spoiled(_)))
            if host.saved =>
        {
            Err(anyhow!(
                "{error}\nWhat was finished is in {}; the same command resumes from there.",
                path.display()
            ))
        }
        Err(error) => Err(error.into()),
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
    committed: Option<&'a mut Committed>,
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
