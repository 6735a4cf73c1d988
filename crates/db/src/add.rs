//! Checks a submitted result and files it.

use std::fs;
use std::path::{Path, PathBuf};

use isobench_analysis::tune::{self, Rules};
use isobench_model::annex::Provenance;
use isobench_model::job::JobError;
use isobench_model::tune::TuneResult;
use isobench_resctl::file::{ResultError, ResultFile, StoredJob, scrubbed};
use isobench_store::{self as store, FileError, WriteLock};

use crate::source::{self, Objection, Source};
use crate::{DbError, layout, unwritable};

/// A gzip file's first bytes, if its header holds no name or comment.
const PLAIN_GZIP: [u8; 4] = [0x1f, 0x8b, 8, 0];

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Objection(#[from] Objection),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Result(#[from] ResultError),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Database(#[from] DbError),
    #[error("it is unfinished, as its {0} job has no result; the command that began it finishes it")]
    Unfinished(String),
    #[error("its disk was {0}; --allow-emulated files it all the same")]
    StandIn(&'static str),
    #[error("it is a duplicate: the database has this run in {0}")]
    Duplicate(String),
    #[error("it holds runs of several drives; give each a file of its own")]
    SeveralDrives,
    #[error(
        "it is a merge whose runs disagree or failed verification; run `isobench verify --back-off` on it, or add the original runs"
    )]
    DoubtfulMerge,
}

/// A database that is open for adding, which one command at a time may do.
pub struct Intake {
    root: PathBuf,
    known: Vec<Source>,
    allow_emulated: bool,
    _lock: WriteLock,
}

impl Intake {
    /// Makes the folder if there is none.
    pub fn open(folder: &Path, allow_emulated: bool) -> Result<Self, DbError> {
        let root = layout::root_of(folder);
        fs::create_dir_all(&root).map_err(unwritable(&root))?;
        let lock = WriteLock::take(&root.join("*"))?;
        Ok(Self { known: source::read_all(&root)?.0, root, allow_emulated, _lock: lock })
    }

    /// Returns where it was filed, and what its submitter should know.
    pub fn add(&mut self, submitted: &Path) -> Result<(PathBuf, Vec<String>), Refusal> {
        let file = ResultFile::open(submitted)?;
        if let Some(job) = file.jobs.iter().find(|job| !job.is_finished()) {
            return Err(Refusal::Unfinished(job.spec().label()));
        }
        let mut sources = Source::all_in("", &file)?;
        sources.iter().try_for_each(|source| self.check(source, &sources[0]))?;

        let jobs = file.jobs.iter().map(StoredJob::read).collect::<Result<_, _>>()?;
        let (packed, run) = (pack(submitted, &scrubbed(jobs)?)?, &sources[0].run);
        let place = layout::place_of(run.release(), run.drive.model(), &packed);
        let warnings = run.drive.short_names_warning().into_iter().collect();
        layout::make_folders(&self.root, place.parent().unwrap_or(&place))?;
        let path = self.root.join(&place);
        store::replace_unfollowed(&path, |out| out.write_all(&packed))?;
        for source in &mut sources {
            source.run.source.file = place.to_string_lossy().into_owned();
        }
        self.known.extend(sources);
        Ok((path, warnings))
    }

    fn check(&self, source: &Source, first: &Source) -> Result<(), Refusal> {
        let run = &source.run;
        let holder = self
            .known
            .iter()
            .map(|known| &known.run)
            .find(|known| known.overlaps(run) || run.overlaps(known));
        if source.provenance() != Provenance::Hardware && !self.allow_emulated {
            Err(Refusal::StandIn(source.provenance().name()))
        } else if let Some(holder) = holder {
            Err(Refusal::Duplicate(holder.source.file.clone()))
        } else if run.drive.model() != first.run.drive.model() {
            Err(Refusal::SeveralDrives)
        } else if run.result.measured.pool.as_ref().is_some_and(|pool| !pool.warnings.is_empty())
            && !is_proven(&run.result)
        {
            Err(Refusal::DoubtfulMerge)
        } else {
            Ok(())
        }
    }
}

/// Whether a kernel has passed the very solution that a build would work out from it.
fn is_proven(result: &TuneResult) -> bool {
    tune::solve(&result.measured, &result.verifications, &Rules::default()).is_ok_and(|solved| {
        let result = TuneResult { solved, ..result.clone() };
        result.recommended().is_some_and(|solution| result.verification_of(solution).is_some())
    })
}

/// A file that came from a database keeps its bytes, and so its name, whichever zlib packed it.
fn pack(submitted: &Path, clean: &[StoredJob]) -> Result<Vec<u8>, FileError> {
    let text = store::encode(clean)?;
    if submitted.is_file() && store::read_text(submitted)?.as_bytes() == text {
        let bytes =
            fs::read(submitted).map_err(|cause| FileError::Read { path: submitted.to_owned(), cause })?;
        if bytes.starts_with(&PLAIN_GZIP) {
            return Ok(bytes);
        }
    }
    let mut packed = Vec::new();
    store::compress(&mut packed, &text).map_err(unwritable(submitted))?;
    Ok(packed)
}
