//! Has workers take the schedule's turns, and gathers what they find.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::harness::Hindsight;
use crate::pool;
use crate::reading::RoundResult;
use crate::result::{Bench, Conditions};
use crate::schedule::{self, Turn};
use crate::settings::{MIN_ROUNDS, Settings};
use crate::smt_contention::ContentionWatch;
use crate::worker::{self, Stop};

pub type WorkerOutcome = Result<Vec<RoundResult>, Stop>;

#[derive(Default)]
pub struct Gathered {
    pub outcomes: BTreeMap<Bench, WorkerOutcome>,
    pub watch: ContentionWatch,
}

struct Taker<'a> {
    settings: &'a Settings,
    conditions: &'a Conditions,
    progress: &'a mut dyn FnMut(Bench, f64),
    /// The share of the planned turns that is done.
    done: f64,
    extra_turns: u32,
    latest_extra: Option<Bench>,
    gathered: Gathered,
}

pub fn take_all(
    settings: &Settings,
    conditions: &Conditions,
    progress: &mut dyn FnMut(Bench, f64),
) -> Gathered {
    let (turns, start, gathered) = (schedule::turns(settings), Instant::now(), Gathered::default());
    let mut taker =
        Taker { settings, conditions, progress, done: 0.0, extra_turns: 0, latest_extra: None, gathered };
    let mut extra_time = Duration::ZERO;
    for (number, turn) in (1..).zip(&turns) {
        taker.take(turn.clone());
        taker.done = f64::from(number) / turns.len() as f64;
        let (now, left) =
            (Instant::now(), schedule::extra_time_due(settings, taker.done).saturating_sub(extra_time));
        taker.catch_up(schedule::calm_rounds_due(settings, taker.done), now + left, now);
        extra_time += now.elapsed();
    }
    let end = Instant::now() + schedule::closing_time(settings, start.elapsed());
    // The figures that have no interval from an undisturbed core yet come first.
    for wanted in [MIN_ROUNDS as usize, schedule::calm_rounds_due(settings, 1.0)] {
        taker.catch_up(wanted, end, end);
    }
    taker.gathered
}

impl Taker<'_> {
    /// A benchmark that has stopped once gets no further turn.
    fn take(&mut self, (bench, rounds): Turn) {
        let outcome = self.gathered.outcomes.entry(bench).or_insert(Ok(Vec::new()));
        let Ok(findings) = outcome else { return };
        (self.progress)(bench, self.done);
        let hindsight = Hindsight::of(findings, self.gathered.watch);
        match worker::delegate(bench, self.settings, self.conditions, rounds, hindsight) {
            Ok((more, learnt)) => {
                findings.extend(more);
                self.gathered.watch = learnt;
            }
            Err(stop) => *outcome = Err(stop),
        }
    }

    /// Gives extra turns until `end` to the benchmarks with fewer than `wanted` rounds from an undisturbed
    /// core. A turn on a disturbed core would be wasted, so this waits for calm until `end_of_patience`.
    fn catch_up(&mut self, wanted: usize, end: Instant, end_of_patience: Instant) {
        while Instant::now() < end
            && let Some(bench) = self.next_short_of(wanted)
            && self.gathered.watch.await_calm(self.conditions.pinned_cpu, end_of_patience)
        {
            self.take(schedule::extra_turn(self.settings, bench, self.extra_turns));
            (self.extra_turns, self.latest_extra) = (self.extra_turns + 1, Some(bench));
        }
    }

    /// The benchmarks take turns, so that one that never finds the core free cannot starve the others.
    fn next_short_of(&self, wanted: usize) -> Option<Bench> {
        let Gathered { outcomes, watch } = &self.gathered;
        let is_short = |outcome: &WorkerOutcome| {
            outcome.as_ref().is_ok_and(|found| pool::has_fewer_calm_rounds(wanted, found, watch))
        };
        let short = outcomes.iter().filter(|(_, outcome)| is_short(outcome)).map(|(bench, _)| *bench);
        short.min_by_key(|bench| (Some(*bench) <= self.latest_extra, *bench))
    }
}
