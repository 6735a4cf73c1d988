//! The runs in a file, and whether a database may use them.

use std::cmp::Reverse;
use std::fmt;
use std::path::Path;

use isobench_analysis::merge::{TunedRun, Unusable};
use isobench_analysis::trust::{IntendedUse, MeasuredOn, Refusal, SafetyReport, Waivers};
use isobench_model::environment::Environment;
use isobench_model::extension::{METHOD_VERSION, Provenance};
use isobench_model::job::{Job, JobError};
use isobench_model::percentile::Criterion;
use isobench_model::profile::MemoryProfile;
use isobench_model::records::{Fate, MergeSource};
use isobench_model::spec::Kind;
use isobench_resctl::file::{ResultError, ResultFile};
use rayon::prelude::*;

use crate::DbError;
use crate::index::Listing;
use crate::layout::Contents;

/// No standard gives a model's name more than 40 characters.
const MAX_NAME_CHARS: usize = 128;
const RESCTL_BENCH_RELEASES: [(u32, u32); 2] = [(2, 1), (2, 2)];
/// Reading more files at once would multiply the memory that the largest file takes.
const FILES_AT_ONCE: usize = 2;

#[derive(Debug, thiserror::Error)]
pub enum Objection {
    #[error(transparent)]
    File(#[from] ResultError),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Unusable(#[from] Unusable),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is unfinished, with no solved iocost-tune job; the command that began it finishes it")]
    Unfinished,
    #[error(
        "it is one of resctl-bench's merges, whose scales refer to different models; the original runs serve instead"
    )]
    ForeignMerge,
    #[error("it pools several firmware versions; use the original runs")]
    PooledFirmware,
    #[error("its drive's model or firmware has over {MAX_NAME_CHARS} characters, which no drive's has")]
    LongName,
    #[error(
        "its profile is {0:?}, which compares with no standard run; measure with --no-mglru, and without --quick or other profile flags"
    )]
    NotStandard(String),
    #[error(
        "it claims to be by {0}, which this isobench does not know; upgrade isobench if there is such a version"
    )]
    UnknownMethod(String),
    #[error(transparent)]
    Judge(#[from] Refusal),
}

/// The method that sorts first is preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    Isobench(Reverse<u32>),
    ResctlBench(Reverse<(u32, u32)>),
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Isobench(Reverse(version)) => write!(f, "isobench method {version}"),
            Self::ResctlBench(Reverse((major, minor))) => write!(f, "resctl-bench {major}.{minor}"),
        }
    }
}

/// Among the runs of one drive, those with the least standing speak for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    pub is_stand_in: bool,
    pub method: Method,
    has_odd_memory: bool,
    has_odd_criterion: bool,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let disk = if self.is_stand_in { "" } else { " on hardware" };
        let memory = if self.has_odd_memory { "" } else { " at the standard memory profile" };
        write!(f, "{}{disk}{memory}", self.method)
    }
}

/// One solved `iocost-tune` job.
pub struct Source {
    pub job: Job,
    pub run: TunedRun,
}

impl Source {
    /// The file's sources, of which there is at least one.
    pub fn all_in(name: &str, file: &ResultFile) -> Result<Vec<Self>, Objection> {
        let is_merge = file.jobs.iter().any(|job| job.spec().kind == Kind::MergeInfo);
        let sources = file
            .tuning_jobs()
            .map(|job| Self::read(name, file.with_context(job.read_to_solve()?), is_merge))
            .collect::<Result<Vec<_>, _>>()?;
        if sources.is_empty() { Err(Objection::Unfinished) } else { Ok(sources) }
    }

    fn read(name: &str, job: Job, is_merge: bool) -> Result<Self, Objection> {
        let run = TunedRun::read(
            MergeSource { file: name.to_owned(), kind: job.spec.kind, id: job.spec.id.clone() },
            &job,
        );
        let run = match run {
            Ok(run) if run.result.measured.pool.is_some() => run,
            Ok(_) | Err(Unusable::NoPoints) if is_merge => return Err(Objection::ForeignMerge),
            run => run?,
        };
        let source = Self { job, run };
        source.objection().map_or(Ok(source), Err)
    }

    fn objection(&self) -> Option<Objection> {
        let TunedRun { drive, extension, result, .. } = &self.run;
        let names = drive.spellings().into_iter().flat_map(|names| [names.model, names.firmware]);
        let profile = extension.as_ref().map(|extension| &extension.origin.profile.name);
        let odd_profile = profile.filter(|name| !name.is_standard()).map(ToString::to_string);
        // An emulated disk is filed only on request, and then ranks last.
        if let Err(refusal) = self.safety_report().overridden("", Waivers::new(false, true)) {
            Some(refusal.into())
        } else if names.map(|name| name.chars().count()).max() > Some(MAX_NAME_CHARS) {
            Some(Objection::LongName)
        } else if result.measured.pool.as_ref().is_some_and(|pool| pool.firmwares.len() > 1) {
            Some(Objection::PooledFirmware)
        } else if let Some(name) = odd_profile.filter(|_| self.provenance() == Provenance::Hardware) {
            Some(Objection::NotStandard(name.clone()))
        } else {
            self.unknown_method().map(Objection::UnknownMethod)
        }
    }

    /// A run by an unknown method would outrank every real one.
    fn unknown_method(&self) -> Option<String> {
        let Some(version) = self.run.method_version() else {
            // A part without a version is 0.0.
            let [bench, parts @ ..] = self.run.releases();
            let unknown = |release: &(u32, u32)| !RESCTL_BENCH_RELEASES.contains(release);
            let odd = parts.into_iter().find(|part| part.0 > 0 && unknown(part));
            return Some(bench)
                .filter(unknown)
                .or(odd)
                .map(|(major, minor)| format!("resctl-bench {major}.{minor}"));
        };
        (!(1..=METHOD_VERSION).contains(&version)).then(|| format!("isobench method {version}"))
    }

    /// What stands against filing this run.
    pub fn safety_report(&self) -> SafetyReport {
        IntendedUse::Database(&MeasuredOn::of(&self.job), self.run.model()).safety_report()
    }

    pub fn provenance(&self) -> Provenance {
        self.run.provenance
    }

    pub fn standing(&self) -> Standing {
        Standing {
            is_stand_in: self.provenance() != Provenance::Hardware,
            method: match self.run.method_version() {
                Some(version) => Method::Isobench(Reverse(version)),
                None => Method::ResctlBench(Reverse(self.run.release())),
            },
            has_odd_memory: self.run.result.measured.mem_profile != Some(MemoryProfile::STANDARD_GIB)
                || self.run.system.page_size() != Environment::USUAL_PAGE_SIZE,
            has_odd_criterion: self.run.result.measured.criterion != Criterion::default(),
        }
    }
}

/// Every usable run of a database, and a word on each file that has none.
pub fn read_all(root: &Path, output: Option<&Path>) -> Result<(Vec<Source>, Vec<Listing>), DbError> {
    let Contents { files, unreadable } = Contents::of(root, output)?;
    let rejected = |path: &Path, reason| Listing::left_out(&path.to_string_lossy(), Fate::Rejected, reason);
    let mut left_out: Vec<Listing> =
        unreadable.iter().map(|(path, cause)| rejected(path, cause.to_string())).collect();
    let mut sources = Vec::new();
    let shares = files.par_chunks(files.len().div_ceil(FILES_AT_ONCE).max(1));
    let outcomes: Vec<_> =
        shares.flat_map_iter(|share| share.iter().map(|path| read_one(root, path))).collect();
    for (path, outcome) in files.iter().zip(outcomes) {
        match outcome {
            Ok(found) => sources.extend(found),
            Err(expected @ Objection::ForeignMerge) => {
                left_out.push(Listing { fate: Fate::Dropped, ..rejected(path, expected.to_string()) });
            }
            // The index must not depend on where the database lies.
            Err(objection) => {
                let full = root.join(path);
                left_out.push(rejected(path, objection.to_string().replace(&*full.to_string_lossy(), "it")));
            }
        }
    }
    Ok((sources, left_out))
}

fn read_one(root: &Path, relative: &Path) -> Result<Vec<Source>, Objection> {
    let path = root.join(relative);
    // Opening a pipe would wait for ever.
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        return Err(Objection::NotAFile);
    }
    Source::all_in(&relative.to_string_lossy(), &ResultFile::open(&path)?)
}
