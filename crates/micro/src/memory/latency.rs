//! `memory-latency`: loads that each depend on the last, in one random cycle through a working set.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use isobench_model::units::Bytes;
use isobench_telemetry::counters::keyed;
use isobench_telemetry::pseudo_file;
use rand::{Rng, RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::error::Unable;
use crate::harness::Harness;
use crate::os::Mapping;
use crate::pool::LARGEST_PRIVATE_CACHE;
use crate::reading::RoundSamples;
use crate::result::Across;
use crate::schedule;

pub const CURVE: &str = "load";
const SMALLEST: Bytes = Bytes::kib(4);
const USUAL_LINE: usize = 64;
const WINDOW_MILLIS: u64 = 3;
/// Laps before sampling, which let the caches settle on what they keep.
const WARM_UP_LAPS: usize = 3;
const WARM_UP_MILLIS: u64 = 40;
const LOADS_BETWEEN_CLOCK_READS: u64 = 1024;

/// 4K, 6K, 8K, 12K and so on: the steps of the curve.
pub fn steps() -> impl Iterator<Item = Bytes> {
    (0..40).flat_map(|doublings| [2, 3].map(|halves| Bytes((SMALLEST.0 / 2 * halves) << doublings)))
}

pub fn measure(harness: &mut Harness) -> Result<(), Unable> {
    // The large sizes are slow to set up, so the extra rounds leave them out.
    let footprint = match schedule::is_full_round(&harness.settings, harness.rounds.start) {
        true => super::footprint(harness, &[harness.conditions.pinned_cpu]),
        false => LARGEST_PRIVATE_CACHE,
    };
    let line = harness.conditions.caches.first().map_or(0, |cache| cache.line.0 as usize).max(USUAL_LINE);
    let mut memory = Mapping::huge_pages(footprint)?;
    let mut chain = Chain::new(memory.bytes(), line);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(harness.rounds.start.into());
    for size in steps().take_while(|size| *size <= footprint) {
        chain.grow_to(size.0 as usize / line, &mut rng);
        let is_beyond_caches = harness.conditions.caches.last().is_some_and(|last| size > last.size);
        chain.warm_up(harness.window(if is_beyond_caches { WINDOW_MILLIS } else { WARM_UP_MILLIS }));
        let mut follow = |count| {
            chain.follow(count);
            Ok(())
        };
        let [times] = harness.batches(harness.window(WINDOW_MILLIS), [&mut follow])?;
        harness.record(RoundSamples::times(CURVE, times).at(Across::WorkingSet, size));
    }
    if in_huge_pages() < footprint.scaled(0.5) {
        harness.warn(
            "the kernel gave no huge pages, so TLB misses add to the latencies and may look like a cache",
        );
    }
    Ok(())
}

fn in_huge_pages() -> Bytes {
    let totals = pseudo_file::read("/proc/self/smaps_rollup").unwrap_or_default();
    Bytes::kib(keyed(&totals, "AnonHugePages").unwrap_or(0))
}

/// The first word of each linked cache line holds the address of the next.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Link(*mut Link);

struct Chain<'a> {
    start: *mut u8,
    line: usize,
    capacity: usize,
    linked: usize,
    at: Link,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> Chain<'a> {
    fn new(memory: &'a mut [u8], line: usize) -> Self {
        let start = memory.as_mut_ptr();
        assert!(
            memory.len() >= line
                && start.cast::<Link>().is_aligned()
                && line.is_multiple_of(size_of::<Link>())
        );
        let first = Link(start.cast());
        // SAFETY: the memory is borrowed, aligned and at least a line long.
        unsafe { first.0.write(first) };
        Self { start, line, capacity: memory.len() / line, linked: 1, at: first, memory: PhantomData }
    }

    /// Each new line goes in after a random old one, which keeps it one cycle, every order as likely.
    fn grow_to(&mut self, lines: usize, rng: &mut impl Rng) {
        for index in self.linked..lines.min(self.capacity) {
            // SAFETY: both lines lie within the memory, and the old one holds a link.
            unsafe {
                let [old, new] =
                    [rng.random_range(0..index), index].map(|at| self.start.add(at * self.line).cast());
                std::ptr::write(new, std::ptr::replace(old, Link(new)));
            }
            self.linked += 1;
        }
    }

    fn follow(&mut self, loads: u64) {
        let mut at = self.at;
        for _ in 0..loads {
            // SAFETY: every link leads to a linked line.
            at = unsafe { at.0.read_volatile() };
        }
        self.at = at;
    }

    fn warm_up(&mut self, limit: Duration) {
        let start = Instant::now();
        let stretches = (WARM_UP_LAPS * self.linked).div_ceil(LOADS_BETWEEN_CLOCK_READS as usize);
        (0..stretches)
            .take_while(|_| start.elapsed() < limit)
            .for_each(|_| self.follow(LOADS_BETWEEN_CLOCK_READS));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn one_lap_visits_every_line_in_no_order_that_a_prefetcher_could_learn(seed: u64, first in 1..500usize, more in 100..500usize) {
            let mut memory = Mapping::small_pages(Bytes::kib(64)).unwrap();
            let (mut chain, mut rng) = (Chain::new(memory.bytes(), 64), Xoshiro256PlusPlus::seed_from_u64(seed));
            chain.grow_to(first, &mut rng);
            chain.follow(seed % 100);
            chain.grow_to(first + more, &mut rng);
            let start = chain.at;
            let lap: Vec<usize> = (0..first + more).map(|_| { chain.follow(1); chain.at.0.addr() }).collect();
            prop_assert_eq!(chain.at, start);
            prop_assert_eq!(lap.iter().collect::<BTreeSet<_>>().len(), first + more);
            let strides: BTreeSet<_> = lap.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect();
            prop_assert!(strides.len() > lap.len() / 2);
        }
    }
}
