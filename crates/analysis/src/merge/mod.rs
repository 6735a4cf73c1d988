//! Pools the `iocost-tune` jobs of several runs of one drive. The order of the sources never
//! matters, and each gets a verdict.

mod combine;
mod group;
mod key;
mod models;
mod run;
mod speed;

use std::collections::BTreeMap;

use isobench_model::extension::BENCH_VERSION;
use isobench_model::iocost::Model;
use isobench_model::job::{Job, JobData};
use isobench_model::records::{Fate, MergeRecord, MergeSource, SourceFate};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Sysinfo;
use isobench_model::units::Span;
use isobench_model::verification::Verification;

use self::group::Group;
use self::key::Key;
pub use self::run::{TunedRun, Unusable};
pub use self::speed::by_speed;
use crate::tune::{Solve, SolveError};

#[derive(Clone, Copy, Debug, Default)]
pub struct MergeOptions {
    /// Keep jobs with different ids apart.
    pub by_id: bool,
    pub ignore_versions: bool,
    pub ignore_sysreqs: bool,
    pub pool_firmware: bool,
    /// Merge every group, rather than the largest.
    pub multiple: bool,
    /// Keep the earliest of equally large groups, so that no single run displaces it.
    pub prefers_earliest: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error("no source can be merged:{}", list(.0))]
    NothingLeft(Vec<SourceFate>),
    #[error(transparent)]
    Solve(#[from] SolveError),
}

fn list(verdicts: &[SourceFate]) -> String {
    verdicts.iter().map(|verdict| format!("\n  {}: {}", verdict.file, verdict.reason)).collect()
}

/// Takes files one at a time, and keeps only the little that it needs of each.
#[derive(Default)]
pub struct Merger {
    options: MergeOptions,
    runs: Vec<TunedRun>,
    verdicts: Vec<SourceFate>,
}

impl Merger {
    pub fn new(options: MergeOptions) -> Self {
        Self { options, ..Self::default() }
    }

    pub fn add(&mut self, file: &str, jobs: &[Job]) {
        let mut tuned = jobs.iter().filter(|job| job.tuned().is_some()).peekable();
        if tuned.peek().is_none() {
            self.reject(file, None, "it has no finished iocost-tune job; `run iocost-tune` adds one");
        }
        for job in tuned {
            let id = job.spec.id.clone();
            match TunedRun::read(
                MergeSource { file: file.to_owned(), kind: Kind::IocostTune, id: id.clone() },
                job,
            ) {
                Ok(run) => self.runs.push(run),
                Err(reason) => self.reject(file, id, reason),
            }
        }
    }

    pub fn reject(&mut self, file: &str, id: Option<String>, reason: impl ToString) {
        let source = MergeSource { file: file.to_owned(), kind: Kind::IocostTune, id };
        self.verdicts.push(SourceFate::new(&source, Fate::Rejected, reason.to_string()));
    }

    /// A `merge-info` job, then one solved `iocost-tune` job for each group that was kept.
    pub fn finish(self, solve: Solve) -> Result<Vec<Job>, MergeError> {
        let Self { options, runs, mut verdicts } = self;
        // A run that is left out, as a duplicate is, may hold the only word of a failure.
        let mut tested: Vec<(Key, Model, Vec<Verification>)> = (runs.iter())
            .map(|run| (Key::of(run, options), run.model(), run.result.verifications.clone()))
            .collect();
        tested.retain(|(_, _, verifications)| !verifications.is_empty());
        // Sorting makes the result independent of the order of the sources.
        tested.sort_by_cached_key(|(_, _, verifications)| format!("{verifications:?}"));
        let mut by_key: BTreeMap<Key, Vec<TunedRun>> = BTreeMap::new();
        for run in runs {
            by_key.entry(Key::of(&run, options)).or_default().push(run);
        }
        let groups: Vec<Group> =
            by_key.into_iter().flat_map(|(key, runs)| Group::screen(key, runs, options)).collect();
        verdicts.extend(groups.iter().flat_map(|group| group.left_out.iter().cloned()));

        let (mut jobs, mut merges) = (Vec::new(), Vec::new());
        for (winner, losers) in winners(&groups, options) {
            let is_its_drive = |(key, model, _): &&(Key, Model, _)| {
                let is_as_fast = |run: &TunedRun| models::gap(*model, run.model(), run.provenance).is_none();
                key.shares_verifications_with(&winner.key) && winner.runs.iter().all(is_as_fast)
            };
            let verifications =
                tested.iter().filter(is_its_drive).flat_map(|(_, _, verifications)| verifications);
            let Some((job, kept)) = combine::combine(winner, verifications, solve)? else { continue };
            verdicts.extend(kept.into_iter().map(|kept| SourceFate { group: Some(jobs.len()), ..kept }));
            verdicts.extend(losers.iter().flat_map(|loser| loser.lost_to(winner)));
            merges.push(winner.entry(&losers));
            jobs.push(job);
        }
        verdicts.sort_by_key(|v| (v.fate, v.group, v.file.clone(), v.id.clone(), v.reason.clone()));
        // The time of the latest run rather than the clock's, so that the same input gives the same bytes.
        let Some(end) = jobs.iter().map(|job| job.period.1).max() else {
            return Err(MergeError::NothingLeft(verdicts));
        };
        let sysinfo = Sysinfo { bench_version: BENCH_VERSION.to_owned(), ..Sysinfo::default() };
        let record = MergeRecord { merges, verdicts };
        let (spec, data) = (JobSpec::new(Kind::MergeInfo), JobData::MergeInfo(record));
        jobs.insert(0, Job { spec, period: Span(end, end), sysinfo, data });
        Ok(jobs)
    }
}

/// Each group to merge, with those that lose to it.
fn winners(groups: &[Group], options: MergeOptions) -> Vec<(&Group, Vec<&Group>)> {
    groups
        .chunk_by(|a, b| !options.multiple && a.key.id == b.key.id)
        .filter_map(|rivals| {
            let winner = rivals.iter().max_by_key(|group| group.strength(options))?;
            Some((winner, rivals.iter().filter(|group| !std::ptr::eq(*group, winner)).collect()))
        })
        .collect()
}
