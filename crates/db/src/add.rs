//! Checks a submitted result and files it.

use std::fs;
use std::path::{Path, PathBuf};

use isobench_analysis::merge::by_speed;
use isobench_analysis::trust::{self, Judged, Waivers};
use isobench_analysis::tune::{self, Rules};
use isobench_model::job::JobError;
use isobench_model::tune::TuneResult;
use isobench_resctl::file::{ResultError, ResultFile, StoredJob, scrubbed};
use isobench_store::{self as store, FileError, WriteLock};

use crate::catalog::key_of;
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
    #[error(transparent)]
    Judge(#[from] trust::Refusal),
    #[error(
        "it is too far in speed from the database's runs of this drive ({0}); --force files it, though it counts only \
         once most runs agree with it"
    )]
    OtherSpeed(String),
    #[error("it is a duplicate: the database has this run in {0}")]
    Duplicate(String),
    #[error("it holds runs of several drives; give each a file of its own")]
    SeveralDrives,
    #[error(
        "it is a merge whose runs disagree; run `isobench verify --back-off` on it, or add the original runs"
    )]
    DoubtfulMerge,
}

/// A database that is open for adding, which one command at a time may do.
pub struct Intake {
    root: PathBuf,
    known: Vec<Source>,
    waivers: Waivers,
    _lock: WriteLock,
}

impl Intake {
    /// Makes the folder if there is none.
    pub fn open(folder: &Path, waivers: Waivers) -> Result<Self, DbError> {
        let root = layout::root_of(folder);
        fs::create_dir_all(&root).map_err(unwritable(&root))?;
        let lock = WriteLock::take(&root.join("*"))?;
        Ok(Self { known: source::read_all(&root, None)?.0, root, waivers, _lock: lock })
    }

    /// Returns where the result was filed, and what its submitter should know.
    pub fn add(&mut self, submitted: &Path) -> Result<(PathBuf, Vec<String>), Refusal> {
        let file = ResultFile::open(submitted)?;
        if let Some(job) = file.jobs.iter().find(|job| !job.is_finished()) {
            return Err(Refusal::Unfinished(job.spec().label()));
        }
        let mut sources = Source::all_in("", &file)?;
        let mut warnings = Vec::new();
        for source in &sources {
            warnings.extend(self.check(source, &sources[0])?);
        }

        let mut read = |stored: &StoredJob| match stored.read() {
            Err(JobError::BadSolution { cause, .. }) => {
                warnings.push(format!(
                    "a stored solution is not valid ({cause}), so it is filed without its solutions"
                ));
                stored.read_to_solve()
            }
            outcome => outcome,
        };
        let jobs = file.jobs.iter().map(&mut read).collect::<Result<_, _>>()?;
        drop(file);
        let (packed, run) = (pack(submitted, scrubbed(jobs)?)?, &sources[0].run);
        let relative = layout::result_path(run.release(), run.drive.model(), &packed);
        warnings.extend(run.drive.short_names_warning());
        layout::make_folders(&self.root, relative.parent().unwrap_or(&relative))?;
        let path = self.root.join(&relative);
        store::replace_unfollowed(&path, |out| out.write_all(&packed))?;
        for source in &mut sources {
            source.run.source.file = relative.to_string_lossy().into_owned();
        }
        self.known.extend(sources);
        Ok((path, warnings))
    }

    /// Returns a line for each guard that a flag overrode.
    fn check(&self, source: &Source, first: &Source) -> Result<Vec<String>, Refusal> {
        let (run, mut overridden) = (&source.run, source.safety_report().overridden("", self.waivers)?);
        let known = || self.known.iter().map(|known| &known.run);
        let holders: Vec<_> = known().filter(|known| known.overlaps(run) || run.overlaps(known)).collect();
        // The same run is filed again if it has since been verified, or a failure would never be heard of.
        let is_filed = |verification| {
            holders.iter().flat_map(|it| &it.result.verifications).any(|it| it.is_copy_of(verification))
        };
        if let Some(holder) = holders.first().filter(|_| run.result.own_verifications().all(is_filed)) {
            return Err(Refusal::Duplicate(holder.source.file.clone()));
        }
        if run.drive.model() != first.run.drive.model() {
            return Err(Refusal::SeveralDrives);
        }
        if run.result.measured.pool.as_ref().is_some_and(|pool| !pool.warnings.is_empty())
            && !is_proven(&run.result)
        {
            return Err(Refusal::DoubtfulMerge);
        }
        let rivals = known()
            .filter(|known| key_of(&known.drive) == key_of(&run.drive) && known.provenance == run.provenance);
        let believed = by_speed(rivals.collect(), |run| run).into_iter().next().unwrap_or_default();
        match run.gap_to(believed) {
            Some(gap) if !self.waivers.force => return Err(Refusal::OtherSpeed(gap)),
            gap => overridden.extend(
                gap.map(|gap| format!("--force overrode the speed guard: against the filed runs, {gap}")),
            ),
        }
        Ok(overridden)
    }
}

/// Whether a kernel has passed the very solution that a build would work out from it.
fn is_proven(result: &TuneResult) -> bool {
    tune::solve(&result.measured, &result.verifications, &Rules::default()).is_ok_and(|solved| {
        let result = TuneResult { solved, ..result.clone() };
        result.recommended().is_some_and(|solution| result.is_verified(solution))
    })
}

/// A file that came from a database keeps its bytes, and so its name, whichever zlib packed it.
fn pack(submitted: &Path, clean: Vec<StoredJob>) -> Result<Vec<u8>, FileError> {
    let text = store::encode(&clean)?;
    drop(clean);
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
