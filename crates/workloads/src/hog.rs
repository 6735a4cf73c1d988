//! The memory hog fills fresh pages at a set rate and never reads them again: a leak.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use isobench_results::sample::HogSample;
use isobench_results::units::{Bytes, Seconds};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::time::{ClockId, clock_gettime};

use crate::WorkloadError;
use crate::mapping::{Mapping, PAGE, pages_in};
use crate::shared::{AtomicF64, Board};

/// What falls further behind schedule than this is lost.
const MAX_LAG: Seconds = Seconds(10.0);
const STEP: Bytes = Bytes::mib(1);
const REGION: Bytes = Bytes::gib(1);

#[repr(C)]
pub struct HogBoard {
    rate: AtomicU64,
    started: AtomicF64,
    written: AtomicU64,
    lost: AtomicU64,
}

// SAFETY: atomics alone.
unsafe impl Board for HogBoard {}

impl HogBoard {
    /// Sets the schedule going, at `rate` bytes a second.
    pub fn start(&self, rate: Bytes) {
        self.rate.store(rate.0, Relaxed);
        self.started.set(monotonic_now().0);
    }

    /// Goes by the clock, so it is right even while the hog is stalled.
    pub fn progress(&self) -> HogSample {
        let age = Seconds(monotonic_now().0 - self.started.get());
        let [rate, written, lost] =
            [&self.rate, &self.written, &self.lost].map(|value| Bytes(value.load(Relaxed)));
        let progress = account(rate, age, written, lost);
        self.lost.fetch_max(progress.lost.0, Relaxed);
        progress
    }
}

fn account(rate: Bytes, age: Seconds, written: Bytes, lost: Bytes) -> HogSample {
    let behind = rate.scaled(age.0) - written;
    let lost = lost.max(behind - rate.scaled(MAX_LAG.0));
    HogSample { written, debt: behind - lost, lost }
}

fn monotonic_now() -> Seconds {
    let now = clock_gettime(ClockId::Monotonic);
    Seconds(now.tv_sec as f64 + now.tv_nsec as f64 / 1e9)
}

pub fn run(board: &HogBoard) -> Result<Infallible, WorkloadError> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(board.started.get().to_bits());
    let rate = Bytes(board.rate.load(Relaxed)).as_f64();
    let nap = Seconds((STEP.as_f64() / rate).clamp(0.001, 0.1)).duration();
    loop {
        let region = Mapping::reserve(pages_in(REGION))?;
        let mut fresh = 0..region.pages();
        while !fresh.is_empty() {
            let debt = board.progress().debt;
            for page in fresh.by_ref().take(pages_in(debt.min(STEP))) {
                region.fill(page, &mut rng);
                board.written.fetch_add(PAGE as u64, Relaxed);
            }
            if debt < STEP {
                std::thread::sleep(nap);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_beyond_ten_seconds_is_lost_for_good() {
        let at = |age, written, lost| account(Bytes(100), Seconds(age), Bytes(written), Bytes(lost));
        assert_eq!(at(5.0, 100, 0), HogSample { written: Bytes(100), debt: Bytes(400), lost: Bytes(0) });
        assert_eq!(at(15.0, 100, 0), HogSample { written: Bytes(100), debt: Bytes(1000), lost: Bytes(400) });
        assert_eq!(at(16.0, 1200, 400), HogSample { written: Bytes(1200), debt: Bytes(0), lost: Bytes(400) });
    }
}
