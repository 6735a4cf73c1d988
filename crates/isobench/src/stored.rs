//! What commands ask of a result file, and their words for what it lacks.

use anyhow::{Context, Result, bail};
use isobench_model::job::Job;
use isobench_model::spec::Kind;
use isobench_model::tune::TuneResult;
use isobench_report::NextCommand;
use isobench_resctl::file::ResultFile;

/// Fails unless isobench measured a job here, which is what leaves per-second samples.
pub fn require_samples(file: &ResultFile, command: &str) -> Result<()> {
    let path = file.path.display();
    let mut measured =
        file.jobs.iter().filter(|job| !matches!(job.spec().kind, Kind::IocostTune | Kind::MergeInfo));
    let reason = match measured.next() {
        None => "it holds no measured job",
        Some(job) if job.read_mended().with_context(|| path.to_string())?.annex().is_none() => {
            "resctl-bench keeps them outside its results"
        }
        Some(_) => return Ok(()),
    };
    bail!(
        "{path} has no per-second samples to {command}, as {reason}; `{}` works the solutions out again from the stored points",
        NextCommand::on(&file.path, "solve iocost-tune").for_terminal()
    )
}

pub fn tuned(job: &Job) -> Result<&TuneResult> {
    job.tuned().context("it has no tuning result")
}
