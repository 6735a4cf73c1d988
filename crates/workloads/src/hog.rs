//! The memory hog fills fresh pages at a set rate and never reads them again: a leak. When asked,
//! it gives back its oldest pages, which are in swap by then, so that it can go on for any time.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use isobench_model::sample::HogSample;
use isobench_model::units::{Bytes, Seconds};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::WorkloadError;
use crate::mapping::{Mapping, PAGE, pages_in};
use crate::shared::{AtomicF64, SharedCounters, monotonic_now};

/// What falls further behind schedule than this is lost.
const MAX_LAG: Seconds = Seconds(10.0);
const STEP: Bytes = Bytes::mib(1);
const REGION: Bytes = Bytes::gib(1);

#[repr(C)]
pub struct HogCounters {
    rate: AtomicU64,
    started: AtomicF64,
    written: AtomicU64,
    lost: AtomicU64,
    released: AtomicU64,
    to_release: AtomicU64,
}

// SAFETY: atomics alone.
unsafe impl SharedCounters for HogCounters {}

impl HogCounters {
    /// Sets the schedule going, at `rate` bytes a second.
    pub fn start(&self, rate: Bytes) {
        self.rate.store(rate.0, Relaxed);
        self.started.set(monotonic_now().0);
    }

    /// Asks for this much to be given back, in place of any request that is not yet met.
    pub fn release(&self, size: Bytes) {
        self.to_release.store(self.released.load(Relaxed) + size.0, Relaxed);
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

/// Pages in the order in which they were filled.
struct Leak {
    region_pages: usize,
    regions: VecDeque<Mapping>,
    /// The pages that are held, counted from the start of the first region.
    held: Range<usize>,
}

impl Leak {
    fn new(region_pages: usize) -> Self {
        Self { region_pages, regions: VecDeque::new(), held: 0..0 }
    }

    fn fill_page(&mut self, rng: &mut impl Rng) -> Result<(), WorkloadError> {
        let (region, page) = (self.held.end / self.region_pages, self.held.end % self.region_pages);
        if region == self.regions.len() {
            self.regions.push_back(Mapping::reserve(self.region_pages)?);
        }
        self.regions[region].fill(page, rng);
        self.held.end += 1;
        Ok(())
    }

    /// Returns how many pages it gave back: up to `pages`, from one region.
    fn release_oldest(&mut self, pages: usize) -> Result<usize, WorkloadError> {
        let oldest = self.held.start..(self.held.start + pages).min(self.held.end).min(self.region_pages);
        if !oldest.is_empty() {
            self.regions[0].release(oldest.clone())?;
            self.held.start = oldest.end;
        }
        // An empty region is used again, or its page tables would leak.
        if self.held.start == self.region_pages {
            self.regions.rotate_left(1);
            self.held = 0..self.held.end - self.region_pages;
        }
        Ok(oldest.len())
    }
}

pub fn run(counters: &HogCounters) -> Result<Infallible, WorkloadError> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(counters.started.get().to_bits());
    let rate = Bytes(counters.rate.load(Relaxed)).as_f64();
    let nap = Seconds((STEP.as_f64() / rate).clamp(0.001, 0.1)).duration();
    let mut leak = Leak::new(pages_in(REGION));
    loop {
        // Memory is released in whole steps, which are whole pages on any CPU.
        let owed = Bytes(counters.to_release.load(Relaxed)) - Bytes(counters.released.load(Relaxed));
        let released = leak.release_oldest(pages_in(Bytes(owed.0 - owed.0 % STEP.0)))?;
        counters.released.fetch_add((released * PAGE) as u64, Relaxed);

        let debt = counters.progress().debt;
        for _ in 0..pages_in(debt.min(STEP)) {
            leak.fill_page(&mut rng)?;
            counters.written.fetch_add(PAGE as u64, Relaxed);
        }
        if debt < STEP {
            std::thread::sleep(nap);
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

    #[test]
    fn the_oldest_pages_go_first_and_their_regions_are_used_again() {
        let (mut leak, mut rng) = (Leak::new(64), Xoshiro256PlusPlus::seed_from_u64(1));
        assert_eq!(leak.release_oldest(32).unwrap(), 0);
        for round in 0..20 {
            (0..32).for_each(|_| leak.fill_page(&mut rng).unwrap());
            if round >= 3 {
                assert_eq!(leak.release_oldest(32).unwrap(), 32);
            }
        }
        let pages = leak.regions.iter().flat_map(|region| (0..64).map(|page| region.page(page)));
        let filled = pages.enumerate().filter(|(_, page)| page[0].load(Relaxed) != 0).map(|(index, _)| index);
        assert!(filled.eq(leak.held.clone()) && leak.held.len() == 96 && leak.regions.len() <= 3);
    }
}
