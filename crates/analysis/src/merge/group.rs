//! Comparable runs, less the duplicates and those not to be trusted.

use std::cmp::Reverse;

use isobench_model::records::{Fate, MergeEntry, MergeSource, SourceFate};
use isobench_model::spec::Kind;

use super::key::Key;
use super::run::TunedRun;
use super::speed::by_speed;
use super::{MergeOptions, models};

pub struct Group {
    pub key: Key,
    /// The runs that are kept, oldest first.
    pub runs: Vec<TunedRun>,
    pub left_out: Vec<SourceFate>,
    /// The group's rank among the groups of this key, which differ in speed. The first is the one to believe.
    pub speed_class: usize,
}

impl Group {
    /// Makes one group for each speed, and at least one.
    pub fn screen(key: Key, mut runs: Vec<TunedRun>, options: MergeOptions) -> Vec<Self> {
        // Larger sources go first, so that a merged file is kept rather than one of its own runs.
        runs.sort_by_cached_key(|run| {
            (
                Reverse(run.result.measured.points()),
                run.digests.clone(),
                run.source.file.clone(),
                run.source.id.clone(),
            )
        });
        let mut group = Self { key, runs: Vec::new(), left_out: Vec::new(), speed_class: 0 };
        for run in runs {
            match group.objection(&run, options) {
                Some((fate, reason)) => group.left_out.push(SourceFate::new(&run.source, fate, reason)),
                None => group.runs.push(run),
            }
        }
        group.reject_outliers();
        let mut classes = by_speed(std::mem::take(&mut group.runs), |run| run);
        classes.resize_with(classes.len().max(1), Vec::new);
        let group_for = |(speed_class, mut runs): (usize, Vec<TunedRun>)| {
            runs.sort_by_cached_key(|run| {
                (run.period.1, Reverse(run.result.measured.points()), run.digests.clone())
            });
            Self { key: group.key.clone(), runs, left_out: std::mem::take(&mut group.left_out), speed_class }
        };
        classes.into_iter().enumerate().map(group_for).collect()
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
                Some(reason) => self.left_out.push(SourceFate::new(&run.source, Fate::Rejected, reason)),
                None => self.runs.push(run),
            }
        }
    }

    /// The most runs win, and then the latest, or else the earliest.
    pub fn strength(&self, options: MergeOptions) -> (usize, bool, Option<i128>) {
        let time = match options.prefers_earliest {
            true => self.runs.iter().map(|run| -i128::from(run.period.0.0)).max(),
            false => self.runs.last().map(|run| run.period.1.0.into()),
        };
        (self.runs.iter().map(|run| run.digests.len()).sum(), self.speed_class == 0, time)
    }

    pub fn lost_to(&self, winner: &Self) -> Vec<SourceFate> {
        let reason = |run: &TunedRun| match self.key == winner.key {
            true => {
                let gap = run.gap_to(&winner.runs).unwrap_or_else(|| "it is nearer to others".to_owned());
                format!("it is too far in speed from the kept runs to be the same drive ({gap})")
            }
            false => format!("it differs from the kept runs in {}", self.key.differences(&winner.key)),
        };
        let verdict = |run: &TunedRun| {
            SourceFate::new(&run.source, Fate::Dropped, reason(run) + "; --multiple merges each group")
        };
        self.runs.iter().map(verdict).collect()
    }

    pub fn entry(&self, losers: &[&Self]) -> MergeEntry {
        let reject =
            |SourceFate { file, id, reason, .. }| (MergeSource { file, kind: Kind::IocostTune, id }, reason);
        MergeEntry {
            mid: self.key.merge_id(self.runs.last()),
            srcs: self.runs.iter().map(|run| run.source.clone()).collect(),
            rejects: self.left_out.iter().cloned().map(reject).collect(),
            dropped: losers.iter().map(|loser| loser.entry(&[])).collect(),
        }
    }
}
