//! The jobs of a result while a command adds to them, and why it may fail to.

use isobench_analysis::study::NoSamples;
use isobench_analysis::tune::SolveError;
use isobench_experiments::ExperimentError;
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::spec::SpecError;
use isobench_resctl::file::ResultFile;
use isobench_store::FileError;
use isobench_store::bench_file::BenchFile;

/// Where a run's results go.
pub trait Store {
    /// A run saves after each job, probe and trial. `index` is that of an earlier job, or the next free one.
    fn save(&mut self, index: usize, job: &Job) -> Result<(), FileError>;
    /// Parameters to keep for later commands; those that are `None` stay as they are.
    fn commit(&mut self, parameters: &Parameters) -> Result<(), FileError>;
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Experiment(#[from] ExperimentError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Solve(#[from] SolveError),
    #[error(transparent)]
    Study(#[from] NoSamples),
    #[error("the stored rules cannot be read ({0}); `solve iocost-tune` replaces them")]
    Rules(#[from] SpecError),
    #[error("a job is unfinished; the command that began it resumes it")]
    Unfinished,
    #[error("{job} has no {kind} parameters to run with")]
    NoParameters { job: String, kind: &'static str },
    #[error("iocost-tune needs an iocost-qos job before it")]
    NoSweep,
    #[error("there is no solution {0:?}")]
    NoSolution(String),
}

impl RunError {
    /// Whether the same command may get further.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Experiment(error) if error.is_transient() || matches!(error, ExperimentError::Rig(_)))
    }
}

pub struct Jobs<'a> {
    pub all: &'a mut Vec<Job>,
    pub store: &'a mut dyn Store,
}

impl Jobs<'_> {
    pub(crate) fn put(&mut self, index: usize, job: Job) -> Result<(), FileError> {
        self.store.save(index, &job)?;
        match self.all.get_mut(index) {
            Some(stored) => *stored = job,
            None => self.all.push(job),
        }
        Ok(())
    }
}

/// The default store keeps nothing.
#[derive(Default)]
pub struct FileStore {
    pub file: Option<ResultFile>,
    pub committed: Option<BenchFile>,
    pub saved: bool,
}

impl FileStore {
    pub fn new(file: ResultFile, committed: Option<BenchFile>) -> Self {
        Self { file: Some(file), committed, saved: false }
    }
}

impl Store for FileStore {
    fn save(&mut self, index: usize, job: &Job) -> Result<(), FileError> {
        let Some(file) = &mut self.file else { return Ok(()) };
        self.saved = true;
        file.put(index, job)?;
        file.save()
    }

    fn commit(&mut self, parameters: &Parameters) -> Result<(), FileError> {
        self.committed.as_mut().map_or(Ok(()), |committed| committed.commit(parameters))
    }
}
