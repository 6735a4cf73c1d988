//! The result file: a JSON list of jobs, in the shape of resctl-bench 2.2.

mod job;
mod layout;
mod migrate;
mod scrub;
mod tune;
mod unknown_keys;

use std::path::{Path, PathBuf};

use isobench_analysis::tune as solving;
use isobench_model::job::{Job, JobError};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::tune::TuneResult;
use isobench_report::NextCommand;
use isobench_store::{Family, FileError, Header, brief, read_text, save_json};

pub use self::job::StoredJob;
pub use self::scrub::scrubbed;

const MAX_JOBS: usize = 20_000;

#[derive(Debug, thiserror::Error)]
pub enum ResultError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path} is not a result file ({cause}); name one written by isobench or resctl-bench")]
    NotResults { path: PathBuf, cause: String },
    #[error("{path} holds microbenchmarks; only summary, format, report and compare take those")]
    Micro { path: PathBuf },
    #[error(
        "{path} is from `isobench try`; only try, summary, format, report, compare, protect and apply take those"
    )]
    ControlComparison { path: PathBuf },
    #[error("{path}: {cause}{}", cure(path, cause))]
    Job { path: PathBuf, cause: JobError },
    #[error("{path} has no finished {wanted} job (it has {held}); `{maker}` makes one")]
    NoSuchJob { path: PathBuf, wanted: String, held: String, maker: String },
}

fn cure(path: &Path, cause: &JobError) -> String {
    match cause {
        JobError::BadSolution { .. } => {
            format!("; `{}` works them out again", NextCommand::on(path, "solve iocost-tune").for_terminal())
        }
        _ => String::new(),
    }
}

/// A file that has been read, and can be written back with nothing lost.
#[derive(Clone, Debug)]
pub struct ResultFile {
    pub path: PathBuf,
    pub jobs: Vec<StoredJob>,
}

impl ResultFile {
    pub fn empty(path: &Path) -> Self {
        Self { path: path.to_owned(), jobs: Vec::new() }
    }

    pub fn open(path: &Path) -> Result<Self, ResultError> {
        Self::parse(path, &read_text(path)?)
    }

    /// Parses the text that was read at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, ResultError> {
        let path = path.to_owned();
        let cause = match serde_json::from_str::<Vec<_>>(text) {
            Ok(jobs) if jobs.len() > MAX_JOBS && !isobench_store::are_limits_lifted() => {
                return Err(FileError::TooLarge { path, excess: format!("more than {MAX_JOBS} jobs") }.into());
            }
            Ok(jobs) => return Ok(Self { path, jobs }),
            Err(_) if text.trim().is_empty() => "it is empty".to_owned(),
            Err(_) if !text.trim_start().starts_with('[') => {
                match Header::of(&path, text)?.map(|header| header.format) {
                    Some(Family::Try) => return Err(ResultError::ControlComparison { path }),
                    Some(Family::Micro) => return Err(ResultError::Micro { path }),
                    None => "it is not a JSON list of jobs".to_owned(),
                }
            }
            Err(error) if error.is_eof() => return Err(FileError::Truncated { path }.into()),
            Err(error) => brief(&error),
        };
        Err(ResultError::NotResults { path, cause })
    }

    /// The indices of the finished jobs that `spec` names; at least one.
    pub fn find(&self, spec: &JobSpec) -> Result<Vec<usize>, ResultError> {
        let finished = || self.jobs.iter().enumerate().filter(|(_, job)| job.is_finished());
        let indices: Vec<usize> =
            finished().filter(|(_, job)| spec.names(job.spec())).map(|(index, _)| index).collect();
        if !indices.is_empty() {
            return Ok(indices);
        }
        let held: Vec<String> = finished().map(|(_, job)| job.spec().label()).collect();
        let held = if held.is_empty() { "none".to_owned() } else { held.join(", ") };
        let maker = match spec.kind {
            Kind::MergeInfo => "merge".to_owned(),
            kind => format!("run {}", JobSpec { id: spec.id.clone(), ..JobSpec::new(kind) }),
        };
        Err(ResultError::NoSuchJob { path: self.path.clone(), wanted: spec.label(), held, maker })
    }

    pub fn job(&self, index: usize) -> Result<Job, ResultError> {
        self.jobs[index].read().map_err(|cause| self.blame(cause))
    }

    /// Every job, by [`StoredJob::read`] or [`StoredJob::read_mended`].
    pub fn all(&self, read: fn(&StoredJob) -> Result<Job, JobError>) -> Result<Vec<Job>, ResultError> {
        let with_context = |stored| read(stored).map(|job| self.with_context(job));
        self.jobs.iter().map(with_context).collect::<Result<_, _>>().map_err(|cause| self.blame(cause))
    }

    /// An older tuning result lacks what the jobs beside it found of iocost off, and of its model.
    pub fn with_context(&self, mut job: Job) -> Job {
        let Some(TuneResult { measured, .. }) = job.tuned_mut() else { return job };
        let of_kind = |kind| self.jobs.iter().rev().filter(move |job| job.spec().kind == kind);
        if measured.off.is_none() && measured.search.is_none() {
            let probe =
                of_kind(Kind::IocostQos).find_map(|job| job.probe_with_iocost_off(measured.base.model));
            measured.off = probe.map(|probe| solving::off_probe(&probe, measured.criterion));
        }
        if measured.model_checks.is_empty() {
            let models: Vec<Job> = of_kind(Kind::IocostParams).filter_map(|job| job.read().ok()).collect();
            measured.model_checks = solving::model_checks(&models, measured.base.model);
        }
        job
    }

    /// The file's latest model, if no sweep or search was begun on it.
    pub fn lone_model(&self) -> Result<Option<Job>, ResultError> {
        let is_tuned =
            self.jobs.iter().any(|job| matches!(job.spec().kind, Kind::IocostQos | Kind::IocostTune));
        let index =
            self.jobs.iter().rposition(|job| job.spec().kind == Kind::IocostParams && job.is_finished());
        index.filter(|_| !is_tuned).map(|index| self.job(index)).transpose()
    }

    /// The finished `iocost-tune` jobs.
    pub fn tuning_jobs(&self) -> impl Iterator<Item = &StoredJob> {
        self.jobs.iter().filter(|job| job.spec().kind == Kind::IocostTune && job.is_finished())
    }

    pub fn blame(&self, cause: JobError) -> ResultError {
        ResultError::Job { path: self.path.clone(), cause }
    }

    /// Replaces the job at `index`, or adds one after the last.
    pub fn put(&mut self, index: usize, job: &Job) -> Result<(), FileError> {
        let outcome = match self.jobs.get_mut(index) {
            Some(stored) => stored.update(job),
            None => StoredJob::new(job).map(|new| self.jobs.push(new)),
        };
        outcome.map_err(FileError::Encode)
    }

    pub fn save(&self) -> Result<(), FileError> {
        save_json(&self.path, &self.jobs)
    }
}

pub fn load(path: &Path) -> Result<Vec<Job>, ResultError> {
    ResultFile::open(path)?.all(StoredJob::read)
}

/// Writes a new file of these jobs.
pub fn save(path: &Path, jobs: &[Job]) -> Result<(), FileError> {
    save_json(path, &stored(jobs)?)
}

pub fn stored(jobs: &[Job]) -> Result<Vec<StoredJob>, FileError> {
    jobs.iter().map(StoredJob::new).collect::<Result<_, _>>().map_err(FileError::Encode)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const ONE_JOB: &str = r#"[{"spec": {"kind": "storage", "id": "é", "by": "me", "props": [{}]}, "period": [1, 2],
        "sysinfo": {"odd": 1.50}, "record": null, "note": "mine"}]"#;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let with_bom = format!("\u{feff}{ONE_JOB}");
        let mut gzip = Vec::new();
        isobench_store::compress(&mut gzip, ONE_JOB.as_bytes()).unwrap();
        let forms = [
            with_bom.clone().into_bytes(),
            with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            gzip,
        ];
        for bytes in forms {
            let path = folder.path().join("r.json");
            fs::write(&path, bytes).unwrap();
            assert_eq!(ResultFile::open(&path).unwrap().jobs[0].spec().id.as_deref(), Some("é"));
        }
        let path = folder.path().join("unmarked.json");
        fs::write(&path, ONE_JOB.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
        assert!(ResultFile::open(&path).unwrap_err().to_string().contains("save it as UTF-8"));
    }

    #[test]
    fn rewriting_keeps_unknown_keys() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("r.json.gz");
        fs::write(&path, ONE_JOB).unwrap();
        ResultFile::open(&path).unwrap().save().unwrap();
        assert!(fs::read(&path).unwrap().starts_with(&[0x1f, 0x8b]));
        let text = read_text(&path).unwrap();
        for kept in [r#"{"odd": 1.50}"#, r#""note": "mine""#, r#""by": "me""#] {
            assert!(text.contains(kept), "{text}");
        }
    }
}
