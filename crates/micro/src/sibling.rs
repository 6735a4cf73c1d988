//! Tells whether the core's other hardware thread is busy. In a virtual machine that thread may be a
//! stranger's, which no kernel interface shows, and it can double a time or halve a cache.
//!
//! A run of no-ops is bound by the core's width, which a sibling takes half of. A chain of
//! multiplications is bound by latency, which it leaves alone. Their ratio, the crowding, therefore
//! rises with a sibling and does not move with the clock rate.

use std::arch::asm;
use std::thread;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::harness::{nanoseconds, timed};
use crate::os;
use crate::reading::Reading;
use crate::settings::MIN_ROUNDS;

/// Each of the two takes a microsecond or two.
const ITERATIONS: u32 = 1000;
/// A sibling adds at least half.
const TOLERANCE: f64 = 1.15;
/// The lowest few may be flukes.
const FLUKES: usize = 4;
/// Probes, which take about a millisecond together.
const GLANCE: usize = 64;

#[inline(never)]
pub fn crowding() -> f64 {
    let wide = || {
        for _ in 0..ITERATIONS {
            // SAFETY: these are no-ops.
            unsafe { asm!(".rept 32", "nop", ".endr", options(nomem, nostack, preserves_flags)) };
        }
    };
    let narrow = || {
        let mut value = 3usize;
        for _ in 0..ITERATIONS {
            // SAFETY: the assembly is only a comment.
            unsafe { asm!("/* {} */", inout(reg) value, options(nomem, nostack, preserves_flags)) };
            value = value.wrapping_mul(value);
        }
    };
    // The second try has warm caches, and an interrupt seldom hits both.
    let best = |work: &dyn Fn()| nanoseconds(timed(work).0.min(timed(work).0)).max(1.0);
    best(&wide) / best(&narrow)
}

/// What a run has learnt of the sibling so far. It passes from each worker to the next.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sibling {
    /// The crowding of a core with an idle sibling, as far as one has been seen.
    least: Option<f64>,
    samples: u64,
    crowded_samples: u64,
}

impl Sibling {
    pub fn learn(&mut self, crowdings: impl Iterator<Item = f64>) {
        let mut sorted: Vec<f64> = crowdings.collect();
        sorted.sort_by(f64::total_cmp);
        self.least = self.least.into_iter().chain(sorted.get(FLUKES).copied()).reduce(f64::min);
        self.samples += sorted.len() as u64;
        self.crowded_samples += sorted.iter().filter(|crowding| !self.was_idle(**crowding)).count() as u64;
    }

    pub fn was_idle(&self, crowding: f64) -> bool {
        self.least.is_none_or(|least| crowding <= TOLERANCE * least)
    }

    /// Whether the sibling of `cpu` is mostly idle now, or becomes so by `deadline`. It spins, since a
    /// host may wake a virtual CPU on another core.
    pub fn falls_idle(&self, cpu: usize, deadline: Instant) -> bool {
        let is_idle = || 2 * (0..GLANCE).filter(|_| self.was_idle(crowding())).count() > GLANCE;
        let watch = || {
            while !is_idle() {
                if Instant::now() >= deadline {
                    return false;
                }
            }
            true
        };
        thread::scope(|scope| {
            let watcher = thread::Builder::new().spawn_scoped(scope, || os::pin_to(cpu).is_ok() && watch());
            watcher.is_ok_and(|watcher| watcher.join().unwrap_or_default())
        })
    }

    /// Drops the rounds in which it was busy, but keeps the least crowded that an interval needs.
    pub fn drop_shared(&self, rounds: &mut Vec<&Reading>) {
        let crowding = |round: &Reading| round.crowding.unwrap_or_default();
        rounds.sort_by(|one, other| crowding(one).total_cmp(&crowding(other)));
        rounds.truncate(self.count_unshared(rounds).max(MIN_ROUNDS as usize));
    }

    pub fn count_unshared(&self, rounds: &[&Reading]) -> usize {
        rounds.iter().filter(|round| round.crowding.is_none_or(|crowding| self.was_idle(crowding))).count()
    }

    /// Of the samples that were watched, if any were.
    pub fn busy_share(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.crowded_samples as f64 / self.samples as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idleness_is_learnt_from_the_least_crowded_samples_but_not_from_a_fluke() {
        let mut sibling = Sibling::default();
        assert!(sibling.was_idle(4.0) && sibling.busy_share().is_none());
        sibling.learn([[2.0; 10], [4.0; 10]].concat().into_iter().chain([0.1]));
        assert!(sibling.was_idle(2.1) && !sibling.was_idle(3.0));
        sibling.learn([4.0; 19].into_iter());
        assert!(!sibling.was_idle(4.0));
        assert_eq!(sibling.busy_share(), Some(29.0 / 40.0));
    }

    #[test]
    fn waiting_for_an_idle_sibling_ends_with_one_or_at_the_deadline() {
        let (cpu, start) = (rustix::thread::sched_getcpu(), Instant::now());
        let seen_at = |least| Sibling { least: Some(least), ..Sibling::default() };
        let deadline = start + std::time::Duration::from_millis(20);
        assert!(!seen_at(0.0).falls_idle(cpu, deadline) && Instant::now() >= deadline);
        assert!(seen_at(f64::INFINITY).falls_idle(cpu, start));
    }

    #[test]
    fn shared_rounds_go_as_long_as_five_are_left() {
        let mut sibling = Sibling::default();
        sibling.learn([2.0; 10].into_iter());
        let kept = |crowdings: &[Option<f64>]| {
            let round = |&crowding| Reading { crowding, ..Reading::times("any", Vec::new()) };
            let readings: Vec<Reading> = crowdings.iter().map(round).collect();
            let mut rounds = readings.iter().collect();
            sibling.drop_shared(&mut rounds);
            rounds.iter().map(|round| round.crowding).collect::<Vec<_>>()
        };
        assert_eq!(kept(&[4.0, 2.0].map(Some).repeat(6)), [Some(2.0); 6]);
        assert_eq!(kept(&[4.0, 3.0, 2.0].map(Some).repeat(2)), [2.0, 2.0, 3.0, 3.0, 4.0].map(Some));
        assert_eq!(kept(&[None; 7]), [None; 7]);
    }
}
