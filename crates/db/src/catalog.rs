//! Merges a database's runs into one solved result for each model and firmware.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use isobench_analysis::failures;
use isobench_analysis::merge::{MergeError, MergeOptions, Merger, by_speed};
use isobench_analysis::trust::Judged;
use isobench_analysis::tune::{MIN_VRATES, Solve};
use isobench_model::job::{Job, JobData};
use isobench_model::records::{Fate, SourceFate};
use isobench_model::sysinfo::{Drive, SystemReport};
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::units::Bytes;
use isobench_report::Worth;
use rayon::prelude::*;

use crate::index::{DriveEntry, FORMAT_VERSION, Index, Listing, Offer};
use crate::policy::Policy;
use crate::source::{self, Source, Standing};
use crate::{DbError, layout};

pub struct Catalog {
    pub(crate) root: PathBuf,
    /// The drives, sorted by model and firmware.
    pub(crate) drives: Vec<Merged>,
    sources: Vec<Listing>,
}

pub(crate) struct Merged {
    pub entry: DriveEntry,
    /// A `merge-info` job, then the solved one.
    pub jobs: Vec<Job>,
    pub safe_solutions: BTreeMap<String, Solution>,
    /// The entry's warnings that the result itself does not hold.
    pub cautions: Vec<String>,
    standing: Standing,
}

/// Model and firmware, and the size where the name may be that of several models.
type DriveKey = (String, String, Option<Bytes>);

pub(crate) fn key_of(drive: &Drive) -> DriveKey {
    (drive.model().to_owned(), drive.firmware().to_owned(), drive.model_may_be_cut().then_some(drive.size))
}

impl Catalog {
    /// A file that cannot be used is listed, and stops nothing. What is in `output` is passed over.
    pub fn read(folder: &Path, solve: Solve, output: Option<&Path>) -> Result<Self, DbError> {
        let root = layout::root_of(folder);
        let (found, mut sources) = source::read_all(&root, output)?;
        let mut by_drive: BTreeMap<DriveKey, Vec<Source>> = BTreeMap::new();
        for source in found {
            by_drive.entry(key_of(&source.run.drive)).or_default().push(source);
        }
        let mut drives = Vec::new();
        let groups: Vec<_> = by_drive.into_values().collect();
        for (winner, listings) in
            groups.into_par_iter().map(|rivals| decide(rivals, solve)).collect::<Vec<_>>()
        {
            drives.extend(winner);
            sources.extend(listings);
        }
        sources.sort_by(|a, b| a.file.cmp(&b.file));
        if drives.is_empty() {
            return Err(DbError::Empty { path: folder.to_owned(), left_out: sources });
        }
        let mut ranked: Vec<&mut Merged> = drives.iter_mut().collect();
        ranked
            .sort_by_key(|drive| (drive.standing, Reverse((drive.entry.runs, drive.entry.measured.clone()))));
        ranked.into_iter().enumerate().for_each(|(rank, drive)| drive.entry.rank = rank);
        Ok(Self { root, drives, sources })
    }

    /// Leaves each drive only what `policy` allows.
    pub fn restrict(&mut self, policy: &Policy) -> Result<(), DbError> {
        policy.check(&self.root, &self.index().drives)?;
        self.drives.iter_mut().for_each(|drive| drive.restrict(policy));
        Ok(())
    }

    pub fn index(&self) -> Index {
        let drives = self.drives.iter().map(|drive| drive.entry.clone()).collect();
        Index { format_version: FORMAT_VERSION, drives, sources: self.sources.clone() }
    }
}

/// Of the runs at the speed that most agree on, those of the best standing that can be merged speak for
/// the drive. So no run outranks others by its version alone.
fn decide(sources: Vec<Source>, solve: Solve) -> (Option<Merged>, Vec<Listing>) {
    let (mut winner, mut listings) = (None::<Merged>, Vec::new());
    let mut rivals = BTreeMap::<Standing, Vec<Source>>::new();
    let (stand_ins, real) = sources.into_iter().partition(|source| source.standing().is_stand_in);
    for sources in [real, stand_ins] {
        let mut classes = by_speed(sources, |source: &Source| &source.run).into_iter();
        let believed = classes.next().unwrap_or_default();
        listings.extend(classes.flatten().map(|Source { run, .. }| {
            let gap = run.gap_to(believed.iter().map(|source| &source.run)).unwrap_or_default();
            let reason =
                format!("it is too far in speed from this drive's other runs to be pooled with them ({gap})");
            Listing::left_out(&run.source.file, Fate::Rejected, reason)
        }));
        believed.into_iter().for_each(|source| rivals.entry(source.standing()).or_default().push(source));
    }
    for sources in rivals.values() {
        let (fate, reason) = match winner.as_ref().ok_or_else(|| merge(sources, solve)) {
            Ok(better) => (Fate::Dropped, format!("this drive has runs by {}", better.standing)),
            Err(Err(error)) => (Fate::Rejected, error.to_string()),
            Err(Ok((merged, verdicts))) => {
                listings.extend(verdicts.into_iter().map(|SourceFate { file, fate, reason, .. }| Listing {
                    file,
                    fate,
                    reason,
                    drive: (fate == Fate::Kept).then(|| merged.entry.id.clone()),
                }));
                winner = Some(merged);
                continue;
            }
        };
        let leave_out = |source: &Source| Listing::left_out(&source.run.source.file, fate, reason.clone());
        listings.extend(sources.iter().map(leave_out));
    }
    (winner, listings)
}

fn merge(sources: &[Source], solve: Solve) -> Result<(Merged, Vec<SourceFate>), MergeError> {
    let mut merger = Merger::new(MergeOptions { prefers_earliest: true, ..MergeOptions::default() });
    for source in sources {
        merger.add(&source.run.source.file, std::slice::from_ref(&source.job));
    }
    let jobs = merger.finish(solve)?;
    let [Job { data: JobData::MergeInfo(info), .. }, job @ Job { data: JobData::Tune(_, result), .. }, ..] =
        &jobs[..]
    else {
        return Err(MergeError::NothingLeft(Vec::new()));
    };
    let verdicts = info.verdicts.clone();
    let is_kept = |source: &&Source| {
        verdicts.iter().any(|verdict| verdict.fate == Fate::Kept && verdict.file == source.run.source.file)
    };
    let kept: Vec<&Source> = sources.iter().filter(is_kept).collect();
    Ok((Merged::of(jobs.clone(), job, result, &kept), verdicts))
}

impl Merged {
    fn of(jobs: Vec<Job>, job: &Job, result: &TuneResult, kept: &[&Source]) -> Self {
        let (standing, drive) =
            (kept[0].standing(), job.system().map(SystemReport::drive).unwrap_or_default());
        let mut safe_solutions = result.solved.solutions.clone();
        safe_solutions.retain(|_, solution| result.defect(solution).is_none());
        let protects = safe_solutions.values().any(|solution| solution.target.protects());
        let pool = result.measured.pool.clone().unwrap_or_default();

        let cautions = cautions(&drive, kept);
        let too_few_points =
            !protects && result.measured.search.is_none() && result.measured.points() < MIN_VRATES;
        let lack = match too_few_points {
            true => {
                format!("too few points to tell whether any solution protects: {}", result.measured.points())
            }
            false => format!("no solution protects a service on this drive: {}", why_none(result)),
        };
        let mut warnings: Vec<String> =
            (!protects).then_some(lack).into_iter().chain(cautions.clone()).collect();
        warnings.extend(pool.warnings);
        warnings.extend(failures::standing(&result.measured, &result.verifications).iter().map(|failure| {
            format!("a scale of {:.1}% failed verification on {}", 100.0 * failure.scale, failure.checks)
        }));
        warnings.extend(
            job.extension()
                .into_iter()
                .flat_map(|extension| &extension.warnings)
                .map(|warning| warning.text.clone()),
        );

        let (model, firmware, size) = key_of(&drive);
        let digest = layout::md5(format!("{model}\0{firmware}\0{}", size.unwrap_or_default().0).as_bytes());
        let entry = DriveEntry {
            id: format!("{}-{}", layout::safe_name(&format!("{model}-{firmware}")), &digest[..8]),
            model,
            firmware,
            drive,
            rank: 0,
            hwdb_lines: Vec::new(),
            method: standing.method.to_string(),
            provenance: kept[0].provenance(),
            solver: result.solved.solver.as_ref().map(ToString::to_string).unwrap_or_default(),
            mem_profile: result.measured.mem_profile.unwrap_or(0),
            runs: pool.runs.len(),
            points: result.measured.points(),
            measured: job.period.1.format("%Y-%m-%d"),
            days: job.period.days(),
            protects,
            too_few_points,
            worth: result.recommended().map(|solution| Worth::of(job, result, solution)),
            recommended: Some(result.default_solution().to_owned())
                .filter(|name| safe_solutions.contains_key(name)),
            solutions: safe_solutions
                .iter()
                .map(|(name, solution)| (name.clone(), Offer::of(result, solution)))
                .collect(),
            warnings,
        };
        Self { entry, jobs, safe_solutions, cautions, standing }
    }

    /// A chosen solution is the only one left, since systemd would take another by default.
    fn restrict(&mut self, policy: &Policy) {
        let chosen = policy.solution_for(&self.entry).map(str::to_owned);
        let entry = &mut self.entry;
        let Some(wanted) = chosen.clone().or(entry.recommended.clone()) else {
            return self.keep(policy, None);
        };
        let lack = match entry.solutions.get(&wanted) {
            Some(offer) => policy.shortfall(&wanted, offer),
            None => Some(format!("it has no safe solution {wanted:?}")),
        };
        let job = self.jobs.last_mut().filter(|_| chosen.is_some());
        job.and_then(Job::tuned_mut)
            .into_iter()
            .for_each(|result| result.solved.recommendation = chosen.clone());
        let worth = |job: &Job| Some(Worth::of(job, job.tuned()?, self.safe_solutions.get(&wanted)?));
        entry.worth = self.jobs.last().and_then(worth).filter(|_| lack.is_none());
        entry.recommended = lack.is_none().then_some(wanted);
        let lack = lack.map(|lack| format!("this database recommends nothing for it, since {lack}"));
        entry.warnings.extend(lack.clone());
        self.cautions.extend(lack);
        self.keep(policy, chosen.as_deref());
    }

    fn keep(&mut self, policy: &Policy, only: Option<&str>) {
        let offers = &mut self.entry.solutions;
        offers.retain(|name, offer| {
            only.is_none_or(|only| only == name) && policy.shortfall(name, offer).is_none()
        });
        self.safe_solutions.retain(|name, _| offers.contains_key(name));
    }
}

fn cautions(drive: &Drive, kept: &[&Source]) -> Vec<String> {
    let odd_size = kept
        .iter()
        .map(|source| &source.run.drive)
        .find(|other| other.differs_in_size(drive))
        .map(|other| other.size);
    let mixed = odd_size
        .map(|odd| format!("its runs are of drives of {} and {odd}, which may differ in speed", drive.size));
    drive.short_names_warning().into_iter().chain(mixed).collect()
}

fn why_none(result: &TuneResult) -> String {
    let name = result.default_solution();
    let defect = result.solved.solutions.get(name).and_then(|solution| result.defect(solution));
    let defect = defect.map(|defect| format!("{name} {defect}"));
    defect.or_else(|| result.solved.unsolved.get(name).map(ToString::to_string)).unwrap_or_default()
}
