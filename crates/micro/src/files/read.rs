//! `file-read`: reads of a file that is in no page cache, one at a time.

use std::iter;
use std::time::Duration;

use isobench_model::units::Bytes;
use rand::seq::index;
use rand::{Rng, RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::fs::Advice;

use super::scratch::Scratch;
use crate::error::Unable;
use crate::harness::{Harness, sample};
use crate::os::{Mapping, Usage};
use crate::pool::Pooled;
use crate::reading::{Check, RoundSamples};
use crate::result::{Across, Bench, Entry, Unit};
use crate::timing::timed;

const USUAL_FILE_SIZE: Bytes = Bytes::mib(256);
const QUICK_FILE_SIZE: Bytes = Bytes::mib(32);
/// Writing stops after this long, so a slow disk gets a smaller file than usual.
const WRITING_TIME: Duration = Duration::from_secs(3);
const SMALL: Bytes = Bytes::kib(4);
const LARGE: Bytes = Bytes::mib(1);
const READ_SIZES: [Bytes; 5] = [SMALL, Bytes::kib(16), Bytes::kib(64), Bytes::kib(256), LARGE];
const SMALLEST_FILE: Bytes = Bytes::mib(4);
const WHOLE_FILE: &str = "whole-file";
/// After a file that takes this long, no larger one is read whole unless the user named its size.
const SLOW_WHOLE_READ: Duration = Duration::from_millis(150);
/// No disk does this many reads in a window.
const MAX_READS: usize = 1 << 16;
const WINDOW_MILLIS: u64 = 24;
/// The window of the reads that are entries as well as points of a curve.
const HEADLINE_MILLIS: u64 = 80;

#[derive(Clone, Copy, PartialEq)]
enum ReadPattern {
    Sequential,
    Random,
}

impl ReadPattern {
    /// Distinct blocks of `count`, starting anywhere.
    fn blocks(self, count: usize, rng: &mut impl Rng) -> Vec<usize> {
        let wanted = count.min(MAX_READS);
        match self {
            Self::Sequential => (0..count).cycle().skip(rng.random_range(0..count)).take(wanted).collect(),
            Self::Random => index::sample(rng, count, wanted).into_vec(),
        }
    }
}

type TimedRead<'a> = &'a mut dyn FnMut(u64) -> Result<Duration, Unable>;

struct Reader {
    scratch: Scratch,
    buffer: Mapping,
    rng: Xoshiro256PlusPlus,
    counts_fetches: bool,
}

struct Reads {
    size: Bytes,
    times: Vec<Duration>,
    check: Option<Check>,
}

pub fn measure(harness: &mut Harness) -> Result<(), Unable> {
    let mut reader = Reader::new(harness)?;
    let mut largest_whole = None;
    for _ in harness.rounds.clone() {
        if !reader.scratch.bypass_cache(true) {
            harness.warn(
                "the filesystem has no direct IO, so reads go through the page cache with readahead off",
            );
        }
        by_read_size(harness, &mut reader)?;
        random_by_file_size(harness, &mut reader)?;
        reader.scratch.bypass_cache(false);
        largest_whole = Some(whole_by_file_size(harness, &mut reader, largest_whole)?);
    }
    Ok(())
}

fn by_read_size(harness: &mut Harness, reader: &mut Reader) -> Result<(), Unable> {
    for (name, order) in [("sequential", ReadPattern::Sequential), ("random", ReadPattern::Random)] {
        for size in READ_SIZES {
            let is_headline =
                [(ReadPattern::Sequential, LARGE), (ReadPattern::Random, SMALL)].contains(&(order, size));
            let window = harness.window(if is_headline { HEADLINE_MILLIS } else { WINDOW_MILLIS });
            let reads = reader.sample(order, size, reader.scratch.size, window)?;
            harness.record(reads.rate(name).at(Across::ReadSize, size));
            match order {
                ReadPattern::Sequential if is_headline => harness.record(reads.rate("sequential-1m")),
                ReadPattern::Random if is_headline => {
                    harness.record(harness.singles("random-4k", reads.times).checked(reads.check));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// A larger file means longer seeks, and less help from the drive's own cache.
fn random_by_file_size(harness: &mut Harness, reader: &mut Reader) -> Result<(), Unable> {
    for span in file_sizes(reader.scratch.size) {
        let reads = reader.sample(ReadPattern::Random, SMALL, span, harness.window(WINDOW_MILLIS / 2))?;
        harness.record(
            harness.singles("random-4k", reads.times).checked(reads.check).at(Across::FileSize, span),
        );
    }
    Ok(())
}

/// Gives the largest size that it read, which later rounds take as `largest`.
fn whole_by_file_size(
    harness: &mut Harness,
    reader: &mut Reader,
    largest: Option<Bytes>,
) -> Result<Bytes, Unable> {
    let may_stop_early = largest.is_none() && harness.settings.file_size.is_none();
    let mut reached = Bytes(0);
    for span in file_sizes(reader.scratch.size).filter(|span| largest.is_none_or(|largest| *span <= largest))
    {
        let reads = reader.read_whole(span)?;
        harness.record(reads.rate(WHOLE_FILE).at(Across::FileSize, span));
        reached = span;
        if may_stop_early && reads.time() > SLOW_WHOLE_READ {
            break;
        }
    }
    Ok(reached)
}

/// Sizes that each are four times the last, and then `whole`.
fn file_sizes(whole: Bytes) -> impl Iterator<Item = Bytes> {
    let steps = iter::successors(Some(SMALLEST_FILE), |size| Some(Bytes(4 * size.0)));
    steps.take_while(move |size| *size < whole).chain([whole])
}

/// Adds the largest file that was read whole as an entry.
pub fn conclude(pooled: &mut Pooled) {
    let Some(curve) = pooled.curves.iter().find(|curve| curve.metric == WHOLE_FILE) else { return };
    let largest = curve.points.last().map(|point| point.figure(curve.unit));
    pooled.entries.extend(largest.map(|figure| Entry::measured(Bench::FileRead, WHOLE_FILE, figure)));
}

impl Reader {
    fn new(harness: &mut Harness) -> Result<Self, Unable> {
        let usual = if harness.settings.quick { QUICK_FILE_SIZE } else { USUAL_FILE_SIZE };
        let scratch = Scratch::filled(harness, usual, WRITING_TIME)?;
        let is_remote = harness.conditions.has_remote_files();
        if is_remote {
            harness.warn("the file is cold on this machine, but its server may have it cached");
        }
        // Most programs read into small pages. In huge pages, a large read would need fewer requests.
        let mut buffer = Mapping::small_pages(LARGE)?;
        buffer.bytes().fill(1);
        Ok(Self { scratch, buffer, rng: Xoshiro256PlusPlus::seed_from_u64(1), counts_fetches: !is_remote })
    }

    /// Reads within the file's first `span` bytes for `window`, and no part of them twice.
    fn sample(
        &mut self,
        order: ReadPattern,
        size: Bytes,
        span: Bytes,
        window: Duration,
    ) -> Result<Reads, Unable> {
        let blocks = order.blocks((span.0 / size.0) as usize, &mut self.rng);
        let (limit, mut offsets) = (blocks.len(), blocks.into_iter().map(|block| block as u64 * size.0));
        self.cold(size, Advice::Random, |read| {
            sample(window, limit, || read(offsets.next().unwrap_or_default()))
        })
    }

    /// Reads `span` bytes as a program reads a whole file. They end our file, so readahead has nothing beyond them.
    fn read_whole(&mut self, span: Bytes) -> Result<Reads, Unable> {
        let offsets = ((self.scratch.size - span).0..self.scratch.size.0).step_by(LARGE.0 as usize);
        self.cold(LARGE, Advice::Normal, |read| offsets.map(read).collect())
    }

    /// Evicts the file, lets `reading` time reads at its offsets, and checks that they reached storage.
    fn cold(
        &mut self,
        size: Bytes,
        readahead: Advice,
        reading: impl FnOnce(TimedRead) -> Result<Vec<Duration>, Unable>,
    ) -> Result<Reads, Unable> {
        self.scratch.evict()?;
        self.scratch.advise(Bytes(0), readahead)?;
        let buffer = &mut self.buffer.bytes()[..size.0 as usize];
        let (mut asked, before) = (0, Usage::now());
        let times = reading(&mut |offset| {
            asked += size.0;
            let (time, outcome) = timed(|| self.scratch.read_at(buffer, offset));
            outcome.map(|()| time)
        })?;
        let check = Check::of_storage("bytes from storage", Bytes(asked), before.growth().fetched);
        Ok(Reads { size, times, check: self.counts_fetches.then_some(check) })
    }
}

impl Reads {
    fn time(&self) -> Duration {
        self.times.iter().sum()
    }

    /// All bytes over all time, so that stalls count.
    fn rate(&self, metric: &str) -> RoundSamples {
        let rate = self.size.as_f64() * self.times.len() as f64 / self.time().as_secs_f64();
        RoundSamples::new(metric, Unit::BytesPerSecond, vec![rate]).checked(self.check.clone())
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
        fn no_block_is_read_twice_or_beyond_the_file(seed: u64, count in 1..300usize) {
            let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
            let [in_turn, shuffled] = [ReadPattern::Sequential, ReadPattern::Random].map(|order| order.blocks(count, &mut rng));
            prop_assert!(in_turn.windows(2).all(|pair| pair[1] == (pair[0] + 1) % count));
            prop_assert!(in_turn.len() == count && shuffled.len() == count);
            prop_assert_eq!(BTreeSet::from_iter(shuffled), (0..count).collect::<BTreeSet<_>>());
        }
    }

    #[test]
    fn the_file_sizes_end_with_the_whole_file() {
        let mibs = |whole| file_sizes(Bytes::mib(whole)).map(|size| size.0 >> 20).collect::<Vec<_>>();
        assert_eq!([mibs(1), mibs(64), mibs(100)], [vec![1], vec![4, 16, 64], vec![4, 16, 64, 100]]);
    }
}
