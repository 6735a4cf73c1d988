//! A result file, and the jobs in it that a command names.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::{file, parse};

pub struct Stored<'a> {
    pub path: &'a Path,
    pub jobs: Vec<Job>,
}

impl<'a> Stored<'a> {
    pub fn load(path: &'a Path) -> Result<Self> {
        Ok(Self { path, jobs: file::load(path)? })
    }

    /// The places of the finished jobs that `spec` names; at least one.
    pub fn find(&self, spec: &JobSpec) -> Result<Vec<usize>> {
        let is_named = |place: &usize| self.jobs[*place].is_finished() && spec.names(&self.jobs[*place].spec);
        let places: Vec<usize> = (0..self.jobs.len()).filter(is_named).collect();
        if places.is_empty() {
            let finished: Vec<String> =
                self.jobs.iter().filter(|job| job.is_finished()).map(|job| job.spec.label()).collect();
            let held = if finished.is_empty() { "none".to_owned() } else { finished.join(", ") };
            let maker = match spec.kind {
                Kind::MergeInfo => "merge".to_owned(),
                kind => format!("run {}", JobSpec { id: spec.id.clone(), ..JobSpec::new(kind) }),
            };
            bail!(
                "{} has no finished {} job (it has {held}); `{maker}` makes one",
                self.path.display(),
                spec.label()
            );
        }
        Ok(places)
    }

    /// Fails unless isobench measured a job here, which is what leaves per-second samples.
    pub fn require_samples(&self, command: &str) -> Result<()> {
        let path = self.path.display();
        let mut measured =
            self.jobs.iter().filter(|job| !matches!(job.spec.kind, Kind::IocostTune | Kind::MergeInfo));
        let reason = match measured.next() {
            None => "it holds no measured job",
            Some(job) if job.annex().with_context(|| path.to_string())?.is_none() => {
                "resctl-bench keeps them outside its results"
            }
            Some(_) => return Ok(()),
        };
        bail!(
            "{path} has no per-second samples to {command}, as {reason}; \
             `isobench -r FILE solve iocost-tune` works the solutions out again from the stored points"
        )
    }
}

pub fn solution_named<'a>(result: &'a TuneResult, name: &str) -> Result<&'a Solution> {
    result.solved.solutions.get(name).with_context(|| {
        let stored: Vec<&str> = result.solved.solutions.keys().map(String::as_str).collect();
        let why = result.solved.unsolved.get(name).cloned().unwrap_or_else(|| parse::suggest(name, &stored));
        format!("it has no solution {name:?}: {why}")
    })
}

/// `disk` from `disk.json.gz`.
pub fn stem_of(name: &Path) -> PathBuf {
    let without = |name: PathBuf, extension: &str| match name.extension() {
        Some(found) if found == extension => name.with_extension(""),
        _ => name,
    };
    without(without(name.to_owned(), "gz"), "json")
}

/// `runs/disk.pdf` for `runs/disk.json.gz`.
pub fn beside(result: &Path, extension: &str) -> PathBuf {
    let mut name = stem_of(result).into_os_string();
    name.push(format!(".{extension}"));
    name.into()
}
