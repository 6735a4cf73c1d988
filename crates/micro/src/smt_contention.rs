//! Which samples had the core to themselves, at its full clock rate. Both are judged against the best
//! that the run has seen.

use std::thread;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::os;
use crate::probe::Probe;
use crate::reading::RoundSamples;
use crate::settings::MIN_ROUNDS;

/// A sibling adds at least a third. The usual steps of a boosted clock stay below this.
const TOLERANCE: f64 = 1.15;
/// This many of the lowest probes are ignored, since they may be flukes.
const FLUKES: usize = 4;
/// The probes in one look at the core. They take about a millisecond together.
const GLANCE: usize = 64;

/// The states are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CoreState {
    Undisturbed,
    SlowClock,
    Shared,
}

/// What a run has learnt of its core so far. It passes from each worker to the next.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ContentionWatch {
    least_crowding: Option<f64>,
    least_pace: Option<f64>,
    samples: u64,
    shared_samples: u64,
}

impl ContentionWatch {
    pub fn learn(&mut self, probes: &[Probe]) {
        let least = |so_far: Option<f64>, part: fn(&Probe) -> f64| {
            let mut sorted: Vec<f64> = probes.iter().map(part).collect();
            sorted.sort_by(f64::total_cmp);
            so_far.into_iter().chain(sorted.get(FLUKES).copied()).reduce(f64::min)
        };
        self.least_crowding = least(self.least_crowding, |probe| probe.crowding);
        self.least_pace = least(self.least_pace, |probe| probe.pace);
        self.samples += probes.len() as u64;
        self.shared_samples +=
            probes.iter().filter(|probe| self.judge(**probe) == CoreState::Shared).count() as u64;
    }

    pub fn judge(&self, probe: Probe) -> CoreState {
        let exceeds = |value: f64, least: Option<f64>| least.is_some_and(|least| value > TOLERANCE * least);
        match (exceeds(probe.crowding, self.least_crowding), exceeds(probe.pace, self.least_pace)) {
            (true, _) => CoreState::Shared,
            (false, true) => CoreState::SlowClock,
            (false, false) => CoreState::Undisturbed,
        }
    }

    /// A round that was not watched counts as undisturbed.
    pub fn state_of(&self, round: &RoundSamples) -> CoreState {
        round.probe.map_or(CoreState::Undisturbed, |probe| self.judge(probe))
    }

    /// Whether `cpu` is undisturbed a quarter of the time, now or by `deadline`. It spins, since an idle CPU
    /// may slow its clock, and a host may wake a virtual one on another core.
    pub fn await_calm(&self, cpu: usize, deadline: Instant) -> bool {
        let is_calm = || {
            4 * (0..GLANCE).filter(|_| self.judge(Probe::now()) == CoreState::Undisturbed).count() > GLANCE
        };
        let wait = || {
            while !is_calm() {
                if Instant::now() >= deadline {
                    return false;
                }
            }
            true
        };
        thread::scope(|scope| {
            let waiter = thread::Builder::new().spawn_scoped(scope, || os::pin_to(cpu).is_ok() && wait());
            waiter.is_ok_and(|waiter| waiter.join().unwrap_or_default())
        })
    }

    /// Drops the disturbed rounds, but keeps the least disturbed that an interval needs. Gives the state
    /// that the median of those rests on. `rounds` is not empty.
    pub fn drop_disturbed(&self, rounds: &mut Vec<&RoundSamples>) -> CoreState {
        let slowness = |round: &RoundSamples| round.probe.map_or(0.0, |probe| probe.crowding * probe.pace);
        rounds.sort_by(|one, other| {
            self.state_of(one).cmp(&self.state_of(other)).then(slowness(one).total_cmp(&slowness(other)))
        });
        let undisturbed = rounds.partition_point(|round| self.state_of(round) == CoreState::Undisturbed);
        rounds.truncate(undisturbed.max(MIN_ROUNDS as usize));
        self.state_of(rounds[rounds.len() / 2])
    }

    /// The share of the watched samples that had a shared core, if any were watched.
    pub fn shared_share(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.shared_samples as f64 / self.samples as f64)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::CoreState::{Shared, SlowClock, Undisturbed};
    use super::*;

    const CALM: Probe = Probe { crowding: 2.0, pace: 3.0 };
    const SLOW: Probe = Probe { pace: 4.0, ..CALM };
    const CROWDED: Probe = Probe { crowding: 4.0, ..CALM };

    fn having_seen(probe: Probe) -> ContentionWatch {
        let mut watch = ContentionWatch::default();
        watch.learn(&[probe; 10]);
        watch
    }

    #[test]
    fn calm_is_learnt_from_the_best_samples_but_not_from_a_fluke() {
        let mut watch = ContentionWatch::default();
        assert!(watch.judge(CROWDED) == Undisturbed && watch.shared_share().is_none());
        watch.learn(&[&[SLOW; 10][..], &[CROWDED; 10], &[Probe { crowding: 0.1, pace: 0.1 }]].concat());
        let probes = [Probe { crowding: 2.1, pace: 3.3 }, SLOW, CROWDED];
        assert_eq!(probes.map(|probe| watch.judge(probe)), [Undisturbed, SlowClock, Shared]);
        watch.learn(&[CROWDED; 19]);
        assert_eq!((watch.judge(CROWDED), watch.shared_share()), (Shared, Some(29.0 / 40.0)));
    }

    #[test]
    fn waiting_for_calm_ends_with_it_or_at_the_deadline() {
        let (cpu, start) = (rustix::thread::sched_getcpu(), Instant::now());
        let seen_at = |least| having_seen(Probe { crowding: least, pace: least });
        let deadline = start + Duration::from_millis(20);
        assert!(!seen_at(0.0).await_calm(cpu, deadline) && Instant::now() >= deadline);
        assert!(seen_at(f64::INFINITY).await_calm(cpu, start));
    }

    #[test]
    fn disturbed_rounds_go_as_long_as_five_are_left() {
        let kept = |probes: &[Option<Probe>]| {
            let round = |&probe| RoundSamples { probe, ..RoundSamples::times("any", Vec::new()) };
            let readings: Vec<RoundSamples> = probes.iter().map(round).collect();
            let mut rounds = readings.iter().collect();
            let state = having_seen(CALM).drop_disturbed(&mut rounds);
            (rounds.iter().map(|round| round.probe).collect::<Vec<_>>(), state)
        };
        assert_eq!(kept(&[CROWDED, SLOW, CALM].map(Some).repeat(6)), (vec![Some(CALM); 6], Undisturbed));
        let mixed = [CALM, CALM, SLOW, SLOW, CROWDED].map(Some).to_vec();
        assert_eq!(kept(&[CROWDED, SLOW, CALM].map(Some).repeat(2)), (mixed, SlowClock));
        assert_eq!(kept(&[None; 7]), (vec![None; 7], Undisturbed));
    }
}
