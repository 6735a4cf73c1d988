//! The settings that iocost needs beside its parameters. Each follows from the disk's speed, and a fast drive gets none.

use serde::{Deserialize, Serialize};

use crate::dist::Direction;
use crate::iocost::{Model, Setting};
use crate::units::{Bytes, Seconds};

/// The longest that one IO may take. A service's read can do nothing but wait for it.
pub const LONGEST_IO: Seconds = Seconds::millis(10.0);
/// No database's page is larger, so splitting tears none.
pub const LEAST_SPLIT: Bytes = Bytes::kib(16);
/// The kernel's own limit is about this size.
pub(crate) const USUAL_SPLIT: Bytes = Bytes::mib(1);
/// The most work that the disk's queue may hold.
const LONGEST_QUEUE: Seconds = Seconds::millis(20.0);
const LEAST_DEPTH: u64 = 8;
/// The deepest queue that drivers give a disk by default.
pub const USUAL_DEPTH: u64 = 1024;
/// The disk may have as many dirty pages as it writes in this time.
const LONGEST_WRITEBACK: Seconds = Seconds(1.0);
/// ext4 writes up to this much under one journal handle (`MAX_WRITEPAGES_EXTENT_LEN`).
pub const EXT4_EXTENT: Bytes = Bytes::mib(8);
/// io.max lets this much of its rate through at once (`DFL_THROTL_SLICE`).
pub const IO_MAX_SLICE: Seconds = Seconds::millis(100.0);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The kernel splits any larger IO.
    pub largest_io: Option<Bytes>,
    /// iocost cannot hold back swap-out or the journal, so only a short queue bounds the wait behind them.
    pub queue_depth: Option<u64>,
    /// What iocost lets large writes do in a second, when nothing competes.
    pub write_rate: Option<Bytes>,
    /// The reads and the writes that all background units together may do in a second, where the model does not count IOs.
    pub background_iops: [Option<u64>; 2],
    /// What all background units together may write in a second, on a disk that falls behind its parameters beside reads.
    pub write_bound: Option<Bytes>,
    /// The disk's percentage of the machine's dirty pages. The writes that wait in io.max each hold some of ext4's journal
    /// credits, and once those run out, the service's `fsync` waits too.
    pub dirty_percent: Option<u64>,
}

impl Recipe {
    /// The kernel's own model says nothing of the disk, so it gets an empty recipe.
    pub fn of(setting: &Setting, write_bound: Option<Bytes>) -> Self {
        let Some(params) = setting.params() else { return Self::default() };
        let model = params.model.scaled(params.qos.max / 100.0);
        let recipe = Self::splitting(model, largest_io(model, LEAST_SPLIT));
        // The bound is of bytes alone, and each IO has a cost of its own too.
        let efficiency = recipe.write_rate.map_or(1.0, |rate| rate.as_f64() / model.wbps as f64);
        Self { write_bound: write_bound.map(|bound| bound.scaled(efficiency)), ..recipe }
    }

    /// Bounds the disk's dirty pages where its writes are bounded, or are so slow that one extent keeps its credits for
    /// longer than all writeback should take. The whole machine may have `dirty_limit` of them.
    pub fn with_dirty_limit(self, dirty_limit: Bytes) -> Self {
        let allowed = (self.write_rate.map(|rate| rate.scaled(LONGEST_WRITEBACK.0)))
            .filter(|allowed| self.write_bound.is_some() || *allowed < EXT4_EXTENT);
        let percent = allowed.map(|allowed| (100.0 * allowed.as_f64() / dirty_limit.as_f64()).ceil() as u64);
        Self { dirty_percent: percent.filter(|percent| *percent < 100), ..self }
    }

    pub fn splitting(model: Model, largest_io: Option<Bytes>) -> Self {
        // A hard disk's sequential rate keeps its queue deep, which it needs to sort its seeks.
        let iops = [model.rseqiops, model.rrandiops, model.wseqiops, model.wrandiops].into_iter().max();
        let size = largest_io.unwrap_or(USUAL_SPLIT);
        let sequential = Model { wrandiops: model.wseqiops, ..model };
        let cost = sequential.random_cost(Direction::Write, size);
        Self {
            largest_io,
            queue_depth: iops.and_then(queue_depth),
            write_rate: Some(size.scaled(cost.0.recip())).filter(|rate| rate.0 > 0),
            ..Self::default()
        }
    }

    /// The io.max for a background unit's writes. It is no lower than what iocost allows, but a write waits for it in a
    /// queue, while it would sleep for iocost with ext4's journal held. It is of no use where one slice takes a whole extent.
    pub fn write_limit(&self) -> Option<Bytes> {
        self.write_rate.filter(|rate| rate.scaled(IO_MAX_SLICE.0) < EXT4_EXTENT)
    }

    /// The lower of that and its share of the bound, for each of `count` background units.
    pub fn writes_for_each_of(&self, count: u64) -> Option<Bytes> {
        self.write_limit().into_iter().chain(self.write_bound.map(|bound| Bytes(bound.0 / count))).min()
    }
}

pub(crate) fn largest_io(model: Model, least: Bytes) -> Option<Bytes> {
    largest_io_at(model.rbps.min(model.wbps) as f64, least)
}

/// The size at which to split IOs: a power of two, and no less than `least`.
pub fn largest_io_at(bps: f64, least: Bytes) -> Option<Bytes> {
    let in_time = (bps * LONGEST_IO.0) as u64;
    Some(Bytes(1 << in_time.max(least.0).max(LEAST_SPLIT.0).ilog2())).filter(|size| *size < USUAL_SPLIT)
}

/// The pages that dm-crypt may have on their way to swap. Swapping gets a tenth of the disk's queue.
pub fn swap_bios(queue_depth: u64) -> u64 {
    (queue_depth / 10).max(1)
}

pub fn queue_depth(iops: u64) -> Option<u64> {
    Some(((iops as f64 * LONGEST_QUEUE.0) as u64).max(LEAST_DEPTH)).filter(|depth| *depth < USUAL_DEPTH)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::iocost::{IocostParams, Qos};

    fn recipe(mib: u64, seqiops: u64, randiops: u64) -> Recipe {
        let model = Model::from_values([mib << 20, seqiops, randiops, mib << 20, seqiops, randiops]);
        Recipe::of(&Setting::User(IocostParams { model, qos: Qos::PINNED }), None)
    }

    #[test]
    fn a_slow_disk_gets_short_ios_and_a_short_queue_and_a_fast_one_nothing() {
        let slow = recipe(20, 1000, 1000);
        assert_eq!((slow.largest_io, slow.queue_depth), (Some(Bytes::kib(128)), Some(20)));
        // 128 KiB cost 6.25 ms by size, and 0.8 ms more as an IO.
        assert_eq!(slow.write_limit().unwrap().0 / 100_000, 185);

        let [fast, hard] = [recipe(500, 60_000, 60_000), recipe(150, 38_000, 300)];
        assert_eq!((fast.largest_io, fast.queue_depth, fast.write_limit()), (None, None, None));
        assert!(hard.largest_io.is_none() && hard.queue_depth > Some(256));
        assert_eq!(Recipe::of(&Setting::Auto, None), Recipe::default());
    }

    #[test]
    fn writes_that_are_slow_bound_the_dirty_pages_whether_by_the_model_or_by_a_bound() {
        let percent = |recipe: Recipe| recipe.with_dirty_limit(Bytes::mib(100)).dirty_percent;
        let [slow, usual] = [4, 20].map(|mib| recipe(mib, 1000, 1000));
        let bounded = Recipe { write_bound: Some(Bytes::mib(2)), ..usual };
        assert_eq!([slow, usual, bounded].map(percent), [Some(4), None, Some(18)]);
    }
}
