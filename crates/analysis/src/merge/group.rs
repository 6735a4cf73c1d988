//! Comparable runs, less the duplicates and those not to be trusted.

use std::cmp::Reverse;

use isobench_model::records::{Fate, MergeEntry, MergeSource, Verdict};
use isobench_model::spec::Kind;
use isobench_model::units::UnixTime;

use super::key::Key;
use super::run::TunedRun;
use super::{MergeOptions, models};

pub struct Group {
    pub key: Key,
    /// Oldest first.
    pub runs: Vec<TunedRun>,
    pub left_out: Vec<Verdict>,
}

impl Group {
    pub fn screen(key: Key, mut runs: Vec<TunedRun>, options: MergeOptions) -> Self {
        // Larger sources go first, so that a merged file is kept rather than one of its own runs.
        runs.sort_by_cached_key(|run| {
            (
                Reverse(run.result.measured.points()),
                run.digests.clone(),
                run.source.file.clone(),
                run.source.id.clone(),
            )
        });
        let mut group = Self { key, runs: Vec::new(), left_out: Vec::new() };
        for run in runs {
            match group.objection(&run, options) {
                Some((fate, reason)) => group.left_out.push(Verdict::new(&run.source, fate, reason)),
                None => group.runs.push(run),
            }
        }
        group.reject_outliers();
        group.runs.sort_by_key(|run| run.period.1);
        group
    }

    fn objection(&self, run: &TunedRun, options: MergeOptions) -> Option<(Fate, String)> {
        let missed: Vec<String> = run.sysinfo.sysreqs_missed.keys().map(|name| format!("{name:?}")).collect();
        if !missed.is_empty() && !options.ignore_sysreqs {
            let reason = format!("it missed requirements ({}); --ignore-sysreqs takes it", missed.join(", "));
            return Some((Fate::Rejected, reason));
        }
        let holder = self.runs.iter().find(|kept| kept.overlaps(run))?;
        let file = &holder.source.file;
        let reason = if holder.digests == run.digests {
            format!("a duplicate of the run in {file}")
        } else if run.digests.len() == 1 || holder.digests.is_superset(&run.digests) {
            format!("a duplicate of what is already merged into {file}")
        } else {
            format!("some of its runs are already merged into {file}; merge the original files instead")
        };
        Some((Fate::Dropped, reason))
    }

    fn reject_outliers(&mut self) {
        let models: Vec<_> = self.runs.iter().map(|run| run.result.measured.base.model).collect();
        for (run, oddity) in std::mem::take(&mut self.runs).into_iter().zip(models::outliers(&models)) {
            match oddity {
                Some(reason) => self.left_out.push(Verdict::new(&run.source, Fate::Rejected, reason)),
                None => self.runs.push(run),
            }
        }
    }

    /// The most runs win, and then the latest.
    pub fn strength(&self) -> (usize, Option<UnixTime>) {
        (self.runs.iter().map(|run| run.digests.len()).sum(), self.runs.last().map(|run| run.period.1))
    }

    pub fn lost_to(&self, winner: &Self) -> Vec<Verdict> {
        let differences = self.key.differences(&winner.key);
        let reason = format!("it differs from the kept runs in {differences}; --multiple merges each group");
        self.runs.iter().map(|run| Verdict::new(&run.source, Fate::Dropped, &reason)).collect()
    }

    pub fn entry(&self, losers: &[&Self]) -> MergeEntry {
        let reject =
            |Verdict { file, id, reason, .. }| (MergeSource { file, kind: Kind::IocostTune, id }, reason);
        MergeEntry {
            mid: self.key.merge_id(self.runs.last()),
            srcs: self.runs.iter().map(|run| run.source.clone()).collect(),
            rejects: self.left_out.iter().cloned().map(reject).collect(),
            dropped: losers.iter().map(|loser| loser.entry(&[])).collect(),
        }
    }
}
