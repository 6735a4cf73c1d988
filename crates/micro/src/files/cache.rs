//! `file-cache`: the largest part of a file that can be read again without the disk.

use std::time::Duration;

use isobench_model::units::Bytes;
use rustix::fs::Advice;

use super::scratch::{CHUNK, Scratch};
use crate::error::Unable;
use crate::harness::Harness;
use crate::machine::memory_room;
use crate::os::{Mapping, Usage};
use crate::pool::Pooled;
use crate::reading::{RoundResult, RoundSamples};
use crate::result::{Across, Bench, Entry, Estimate, Figure, Unit};
use crate::timing::timed;

const CURVE: &str = "reread";
/// The first sizes go by quarters of the memory that can be had, up to this many.
const MOST_QUARTERS: u64 = 5;
/// The search ends when its bracket is this share of that memory.
const PRECISION: f64 = 1.0 / 32.0;
/// A size fits if no more than this share of it is fetched again, or is missing from the cache.
const MAX_MISSED_SHARE: f64 = 0.05;
/// Rereads are few, since each may take minutes.
const REREADS: usize = 2;

pub fn measure(harness: &mut Harness) -> Result<(), Unable> {
    let room = memory_room();
    let mut scratch = Scratch::create(harness.settings.folder(), first_size(room, MOST_QUARTERS))
        .map_err(|Unable(why)| Unable(format!("{why}, or run it in a cgroup with less memory")))?;
    let mut tried = Vec::new();
    let (fitting, too_large) = search(room, |size| {
        let (rates, fits) = reread(&mut scratch, size)?;
        tried.push((size, rates));
        Ok(fits)
    })?;

    let interval = (fitting.as_f64(), too_large.as_f64());
    let estimate = Estimate { median: interval.0, interval, samples: tried.len() as u64 };
    let figure = Figure { nominal: Some(room.as_f64()), ..Figure::new(Unit::Bytes, estimate) };
    harness.report(RoundResult::Settled { metric: "size".to_owned(), figure });
    for (size, rates) in tried {
        // Each reread is a round.
        for rate in rates {
            harness.record(
                RoundSamples::new(CURVE, Unit::BytesPerSecond, vec![rate]).at(Across::FileSize, size),
            );
        }
    }
    Ok(())
}

/// Adds the curve's two ends as entries.
pub fn conclude(pooled: &mut Pooled) {
    let Some(curve) = pooled.curves.iter().find(|curve| curve.metric == CURVE) else { return };
    for (metric, end) in [("reread-within", curve.points.first()), ("reread-beyond", curve.points.last())] {
        pooled
            .entries
            .extend(end.map(|end| Entry::measured(Bench::FileCache, metric, end.figure(curve.unit))));
    }
}

fn whole_chunks(size: u64) -> Bytes {
    Bytes(size.max(1).next_multiple_of(CHUNK.0))
}

fn first_size(room: Bytes, quarters: u64) -> Bytes {
    whole_chunks(room.0 / 4 * quarters)
}

/// The largest size found to fit, and the smallest found not to.
fn search(
    room: Bytes,
    mut fits: impl FnMut(Bytes) -> Result<bool, Unable>,
) -> Result<(Bytes, Bytes), Unable> {
    let (mut fitting, mut too_large) = (Bytes(0), None);
    for size in (1..=MOST_QUARTERS).map(|quarters| first_size(room, quarters)) {
        match fits(size)? {
            true if too_large.is_none() => fitting = size,
            _ => too_large = too_large.or(Some(size)),
        }
    }
    let mut too_large = too_large
        .ok_or_else(|| Unable(format!("even {fitting} stayed cached, with {room} of memory available")))?;
    while too_large - fitting > room.scaled(PRECISION).max(CHUNK) {
        let middle = whole_chunks(fitting.0.midpoint(too_large.0));
        *(if fits(middle)? { &mut fitting } else { &mut too_large }) = middle;
    }
    match fitting {
        Bytes(0) => Err(Unable(format!("not even {too_large} stayed in the page cache"))),
        _ => Ok((fitting, too_large)),
    }
}

/// The bytes per second of each reread of the file's first `size` bytes, and whether they fit.
fn reread(scratch: &mut Scratch, size: Bytes) -> Result<(Vec<f64>, bool), Unable> {
    scratch.grow_to(size, Duration::MAX)?;
    // What an earlier, larger size left in the cache would compete with this one.
    scratch.advise(size, Advice::DontNeed)?;
    // A `Vec` starts within a page, where some CPUs copy a sixth more slowly.
    let mut pages = Mapping::small_pages(CHUNK)?;
    let buffer = pages.bytes();
    let mut pass = || {
        let mut offsets = (0..size.0).step_by(buffer.len());
        let (time, outcome) = timed(|| offsets.try_for_each(|offset| scratch.read_at(buffer, offset)));
        outcome.map(|()| size.as_f64() / time.as_secs_f64())
    };
    pass()?;
    let before = Usage::now();
    let rates = (0..REREADS).map(|_| pass()).collect::<Result<_, _>>()?;
    let fetched_share = before.growth().fetched.as_f64() / (REREADS as f64 * size.as_f64());
    Ok((rates, fetched_share.max(1.0 - scratch.cached_share(size)?) <= MAX_MISSED_SHARE))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_search_brackets_the_cache_closely_in_few_steps(mib in 64..1_000_000u64, share in 0.1..1.2f64) {
            let (room, mut steps) = (Bytes::mib(mib), 0);
            let cache = room.scaled(share);
            let (fitting, too_large) = search(room, |size| { steps += 1; Ok(size <= cache) }).unwrap();
            prop_assert!(fitting <= cache && cache < too_large);
            prop_assert!(too_large - fitting <= room.scaled(PRECISION) && steps <= 9);
        }
    }

    #[test]
    fn no_edge_is_made_up() {
        for fits in [true, false] {
            assert!(search(Bytes::gib(1), |_| Ok(fits)).is_err());
        }
    }
}
