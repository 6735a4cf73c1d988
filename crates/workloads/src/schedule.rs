//! When requests are due, and how long they took, in memory that the rig shares.
//!
//! A request's latency counts from when it was due, so a stall counts against every request that it delays.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use isobench_model::load::Requests;
use isobench_model::request_latency::Latencies;
use isobench_model::units::{Micros, Seconds};
use rand::{Rng, RngExt};

use crate::histogram::{LatencyCounts, LatencyWindow};
use crate::shared::{AtomicF64, SharedCounters, monotonic_now};

/// The most requests that are served at once.
pub(crate) const THREADS: usize = 32;
/// How soon a new schedule is noticed.
const LONGEST_NAP: Duration = Duration::from_millis(50);
/// A longer backlog is counted in groups.
const MOST_AGES: f64 = 1000.0;

/// Times are those of the monotonic clock, and 0 is never.
#[repr(C)]
pub struct Schedule {
    rate: AtomicF64,
    began: AtomicF64,
    next_due: AtomicF64,
    /// When each thread's request was due.
    in_hand: [AtomicF64; THREADS],
    is_ready: AtomicU64,
    failed: AtomicU64,
    latencies: LatencyCounts,
}

// SAFETY: atomics alone.
unsafe impl SharedCounters for Schedule {}

impl Schedule {
    /// Forgets the requests that wait. With `None`, no more become due.
    pub fn begin(&self, rate: Option<f64>) {
        let now = monotonic_now().0;
        self.began.set(now);
        self.rate.set(rate.unwrap_or(1.0));
        self.next_due.set(rate.map_or(0.0, |_| now));
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed) != 0
    }

    pub(crate) fn mark_ready(&self) {
        self.is_ready.store(1, Relaxed);
    }

    /// Waits until the next request is due, and hands it to this thread. One thread at a time may call it.
    pub(crate) fn take(&self, thread: usize, rng: &mut impl Rng) {
        loop {
            let due = self.next_due.get();
            let wait = if due == 0.0 { LONGEST_NAP } else { Seconds(due - monotonic_now().0).duration() };
            if !wait.is_zero() {
                std::thread::sleep(wait.min(LONGEST_NAP));
            // Even gaps could fall into step with a neighbour, or with the controller's period.
            } else if self.next_due.replace(due, due + rng.random_range(0.5..1.5) / self.rate.get()) {
                return self.in_hand[thread].set(due);
            }
        }
    }

    pub(crate) fn finish(&self, thread: usize, has_succeeded: bool) {
        let due = self.in_hand[thread].get();
        self.in_hand[thread].set(0.0);
        self.record(self.age(due));
        self.failed.fetch_add(u64::from(!has_succeeded), Relaxed);
    }

    pub(crate) fn record(&self, latency: Micros) {
        self.latencies.record(latency);
    }

    fn age(&self, due: f64) -> Micros {
        Seconds(monotonic_now().0 - due.max(self.began.get())).micros()
    }

    /// What happened since `window` was last used.
    pub fn sample(&self, window: &mut LatencyWindow) -> Requests {
        window.advance(&self.latencies);
        let in_hand = self.in_hand.iter().map(AtomicF64::get).filter(|due| *due > 0.0);
        let mut waiting: Latencies = in_hand.map(|due| self.age(due)).collect();
        let (first, rate) = (self.next_due.get(), self.rate.get());
        let untaken = if first > 0.0 { ((monotonic_now().0 - first) * rate).max(0.0).ceil() } else { 0.0 };
        let group = (untaken / MOST_AGES).ceil().max(1.0);
        for index in (0..untaken as usize).step_by(group as usize) {
            waiting.add(self.age(first + index as f64 / rate), group as u32);
        }
        Requests { ended: window.recent.clone(), failed: self.failed.swap(0, Relaxed), waiting }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::Shared;

    #[test]
    fn a_stall_counts_against_every_request_that_it_delays() {
        let (schedule, mut window) = (Shared::<Schedule>::create().unwrap().0, LatencyWindow::default());
        schedule.begin(Some(100.0));
        let minute_ago = monotonic_now().0 - 60.0;
        let stalled_for = if minute_ago > 0.0 { 60.0 } else { monotonic_now().0 - 1.0 };
        [&schedule.began, &schedule.next_due]
            .iter()
            .for_each(|time| time.set(monotonic_now().0 - stalled_for));
        let Requests { ended, waiting, .. } = schedule.sample(&mut window);
        let is_near = |found: f64, wanted: f64| (found / wanted - 1.0).abs() < 0.2;
        assert!(ended.count() == 0 && is_near(waiting.count() as f64, 100.0 * stalled_for), "{waiting:?}");
        assert!(is_near(waiting.percentile(50.0).unwrap().seconds().0, stalled_for / 2.0));

        for _ in 0..10 {
            schedule.take(0, &mut rand::rng());
            schedule.finish(0, false);
        }
        let Requests { ended, failed, .. } = schedule.sample(&mut window);
        assert!(failed == 10 && is_near(ended.percentile(0.0).unwrap().seconds().0, stalled_for));

        schedule.begin(None);
        assert_eq!(schedule.sample(&mut window), Requests::default());
    }
}
