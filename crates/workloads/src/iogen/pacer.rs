//! Spaces one job's IOs evenly under a cap that all jobs share.

use std::time::Duration;

use super::plan::FittedJob;

/// A late wake-up is made good, but turns missed in a longer stall are dropped: a burst would
/// queue up and spoil the latencies that a capped run is there to measure.
const MAX_LAG: Duration = Duration::from_millis(10);

/// The jobs take turns, so that they do not all submit at once.
pub struct Pacer {
    turns_per_second: f64,
    jobs: u64,
    next_turn: u64,
}

impl Pacer {
    /// A plan without a cap has no pacer.
    pub fn new(plan: &FittedJob, job: usize) -> Option<Self> {
        plan.iops_cap.map(|cap| Self { turns_per_second: cap, jobs: plan.jobs as u64, next_turn: job as u64 })
    }

    /// When the next IO is due, counted from the start of the run.
    pub fn due(&self) -> Duration {
        Duration::try_from_secs_f64(self.next_turn as f64 / self.turns_per_second).unwrap_or(Duration::MAX)
    }

    /// Uses up the turn that is due.
    pub fn advance(&mut self, now: Duration) {
        let oldest_kept = (now.saturating_sub(MAX_LAG).as_secs_f64() * self.turns_per_second) as u64;
        let rounds = oldest_kept.saturating_sub(self.next_turn) / self.jobs + 1;
        self.next_turn = self.next_turn.saturating_add(rounds.saturating_mul(self.jobs));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_take_turns_at_the_shared_rate() {
        let due_millis = |job| {
            let mut pacer = Pacer { turns_per_second: 100.0, jobs: 2, next_turn: job };
            [(); 3].map(|()| {
                let due = pacer.due();
                pacer.advance(due);
                (due.as_secs_f64() * 1e3).round()
            })
        };
        assert_eq!((due_millis(0), due_millis(1)), ([0.0, 20.0, 40.0], [10.0, 30.0, 50.0]));
    }

    #[test]
    fn a_stall_is_not_followed_by_a_burst() {
        let mut pacer = Pacer { turns_per_second: 1000.0, jobs: 1, next_turn: 0 };
        let now = Duration::from_secs(5);
        let mut at_once = 0;
        while pacer.due() <= now {
            pacer.advance(now);
            at_once += 1;
        }
        assert!((10..=12).contains(&at_once), "{at_once}");
    }
}
