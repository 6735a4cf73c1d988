//! What is known of a disk, and the model that follows from it. The names of the fields are those of the stored file.

use isobench_model::iocost::Model;
use isobench_model::recipe::{self, LEAST_SPLIT};
use isobench_model::units::{Bytes, Seconds};
use isobench_model::volume::MARGIN;
use serde::{Deserialize, Serialize};

use crate::load::{Costs, Kind, Load};

/// No disk reaches this model, so it holds nobody back.
pub const OPEN: Model = Model {
    rbps: 1 << 40,
    rseqiops: 1 << 27,
    rrandiops: 1 << 27,
    wbps: 1 << 40,
    wseqiops: 1 << 27,
    wrandiops: 1 << 27,
};
/// No rate of a model is further under the most that the disk has done. A volume whose burst credit ends falls
/// about this far: gp2's goes from 3000 IOPS to 100.
const DEEPEST_FALL: f64 = 32.0;
const MOST_POINTS: usize = 8;
/// Points that disagree would twist the model further with each sweep, so there are few.
const SWEEPS: usize = 20;
/// A kind counts as measured once it has been this share of a point.
const MEASURED: f64 = 0.4;
/// Until neighbours have filled the disk both by count and by bytes, the other cost is this many times under the usual one.
/// A cost that is too low is mended in a second or two, while one that is too high holds the service back.
const OPTIMISM: f64 = 16.0;

/// A load that uses all of the budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Point {
    pub load: Load,
    /// That load over the one that fills the disk.
    pub share: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Learned {
    /// The parameters that the user gave.
    start: Option<Model>,
    /// There is one for each kind of load, and the latest is the last.
    pub(crate) points: Vec<Point>,
    /// The most of each rate in any second.
    peak: Load,
    most_iops: f64,
    most_bps: f64,
    /// Whether a neighbour has filled the disk by the count of its IOs, and whether one has by their bytes.
    filled_by_small: bool,
    filled_by_large: bool,
    /// The disk's latency while no neighbour used it.
    pub(crate) alone: Option<Seconds>,
}

impl Learned {
    pub fn starting_from(start: Option<Model>) -> Self {
        let rates = start.map(|model| [model.rrandiops.max(model.wrandiops), model.rbps.min(model.wbps)]);
        let [most_iops, most_bps] = rates.unwrap_or_default().map(|rate| rate as f64);
        Self { start, most_iops, most_bps, filled_by_large: start.is_some(), ..Self::default() }
    }

    pub fn start(&self) -> Option<Model> {
        self.start
    }

    /// Whether all figures are ones that a disk can have shown. Those of a damaged file may not be.
    pub fn is_sound(&self) -> bool {
        let is_rate = |rate: f64| (0.0..OPEN.rbps as f64).contains(&rate);
        let is_point = |point: &Point| {
            point.load.terms().into_iter().all(is_rate)
                && point.load.iops() > 0.0
                && point.share > 0.0
                && point.share <= 1.0
        };
        self.points.len() <= MOST_POINTS
            && self.points.iter().all(is_point)
            && self.peak.terms().into_iter().chain([self.most_iops, self.most_bps]).all(is_rate)
            && self.alone.is_none_or(|latency| latency.0 >= 0.0)
    }

    /// The model that keeps the disk just short of full. There is none until it has been full, unless one was given.
    pub fn model(&self) -> Option<Model> {
        self.costs().map(Costs::model)
    }

    /// The kinds of IO whose cost was seen, and is not a guess.
    pub fn measured(&self) -> Vec<Kind> {
        let is_seen = |index: usize| self.points.iter().any(|point| point.load.make_up()[index] >= MEASURED);
        (0..Kind::ALL.len()).filter(|index| is_seen(*index)).map(|index| Kind::ALL[index]).collect()
    }

    /// The least of each rate that any model allows.
    pub fn floor(&self) -> Load {
        self.peak.scaled(DEEPEST_FALL.recip())
    }

    /// Whether all rates of a load are under the floor, where no model could hold it back.
    pub(crate) fn is_under_floor(&self, load: Load) -> bool {
        load.terms().into_iter().zip(self.floor().terms()).all(|(rate, least)| rate <= least)
    }

    /// Each sweep scales each cost by as much as it has a part in a point's error. The latest point is met exactly.
    pub(crate) fn costs(&self) -> Option<Costs> {
        let Some(latest) = self.points.last() else {
            return self.start.map(|model| self.floored(Costs::of(model)));
        };
        let mut costs = self.start.map_or_else(|| self.guess(), Costs::of);
        for point in self.points.iter().cycle().take(SWEEPS * self.points.len()) {
            let (usage, shares) = (costs.usage(point.load), costs.shares(point.load));
            costs.0.iter_mut().zip(shares).for_each(|(cost, share)| *cost /= usage.powf(share));
        }
        Some(self.floored(costs.scaled(costs.usage(latest.load).recip())))
    }

    /// The usual shape, at the mean speed of the points.
    fn guess(&self) -> Costs {
        let [io, byte] = [self.filled_by_small, self.filled_by_large]
            .map(|is_seen| if is_seen { 1.0 } else { OPTIMISM.recip() });
        let [read_io, read_byte, write_io, write_byte] = Costs::USUAL.0;
        let shape = Costs([read_io * io, read_byte * byte, write_io * io, write_byte * byte]);
        let logs = self.points.iter().map(|point| shape.usage(point.load).ln());
        shape.scaled((-logs.sum::<f64>() / self.points.len() as f64).exp())
    }

    fn floored(&self, Costs([read_io, read_byte, write_io, write_byte]): Costs) -> Costs {
        let floor = self.floor();
        let pair = |io: f64, byte: f64, iops: f64, bps: f64| {
            let byte = byte.min(bps.recip());
            let page = io + Model::PAGE.as_f64() * byte;
            [io, byte].map(|cost| cost / (page * iops).max(1.0))
        };
        let [[a, b], [c, d]] = [
            pair(read_io, read_byte, floor.read_iops, floor.read_bps),
            pair(write_io, write_byte, floor.write_iops, floor.write_bps),
        ];
        Costs([a, b, c, d])
    }

    pub(crate) fn point_like(&self, load: Load) -> Option<Point> {
        self.points.iter().rfind(|point| point.load.is_like(load)).copied()
    }

    /// The share of the full disk that such a load is allowed.
    pub(crate) fn share_for(&self, load: Load) -> f64 {
        self.point_like(load).map_or(MARGIN, |point| point.share)
    }

    pub(crate) fn allow(&mut self, load: Load, share: f64) {
        // A disk that has since done more of everything was only faltering then.
        let is_refuted = |point: &Point| {
            let full = point.load.scaled(point.share.recip());
            full.terms().into_iter().zip(load.terms()).all(|(then, now)| then <= now)
        };
        self.points.retain(|point| !point.load.is_like(load) && !is_refuted(point));
        self.points.push(Point { load, share });
        self.points.drain(..self.points.len().saturating_sub(MOST_POINTS));
    }

    /// `neighbours` is their part of the load.
    pub(crate) fn note_full(&mut self, load: Load, neighbours: Load) {
        self.filled_by_small |= neighbours.is_small();
        self.filled_by_large |= !neighbours.is_small();
        self.note_peak(load);
        self.allow(load.scaled(MARGIN), MARGIN);
    }

    pub(crate) fn note_peak(&mut self, load: Load) {
        self.peak = self.peak.combined(load, f64::max);
        self.most_iops = self.most_iops.max(load.iops());
        self.most_bps = self.most_bps.max(load.bps());
    }

    /// Whether a load is more than the disk has ever done, by its count if its IOs are small, and else by its bytes.
    pub(crate) fn is_past_peak(&self, load: Load) -> bool {
        if load.is_small() { load.iops() > self.most_iops } else { load.bps() > self.most_bps }
    }

    /// The size goes by the most that was ever seen. Smaller IOs may move less, which must not shrink them further.
    pub(crate) fn largest_io(&self) -> Option<Bytes> {
        recipe::largest_io_at(self.most_bps, LEAST_SPLIT).filter(|_| self.filled_by_large)
    }

    /// The depth is a power of two, so that it seldom changes.
    pub(crate) fn queue_depth(&self) -> Option<u64> {
        recipe::queue_depth(self.most_iops as u64).map(|depth| 1 << depth.ilog2())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn reads(iops: f64, size: f64) -> Load {
        Load { read_iops: iops, read_bps: iops * size, ..Load::default() }
    }

    #[test]
    fn a_second_kind_of_load_leaves_the_first_as_it_was_learned() {
        let (mut learned, small, large) = (Learned::default(), reads(600.0, 4096.0), reads(20.0, 524_288.0));
        learned.note_full(small, small);
        assert_eq!(learned.measured(), [Kind::SmallReads]);
        learned.note_full(large, large);
        let costs = learned.costs().unwrap();
        for load in [small, large] {
            assert!((costs.usage(load) * MARGIN - 1.0).abs() < 0.02, "{}", costs.usage(load));
        }
        assert_eq!((learned.largest_io(), learned.queue_depth()), (Some(Bytes::kib(64)), Some(8)));
    }

    #[test]
    fn a_load_that_is_more_of_everything_refutes_an_earlier_one_of_another_kind() {
        let faltering = Load::from_terms([55.0, 570e3, 12.0, 280e3]);
        let full = Load::from_terms([130.0, 4.5e6, 120.0, 6e6]);
        let mut learned = Learned::default();
        learned.note_full(faltering, faltering);
        learned.note_full(full, full);
        let usage = learned.costs().unwrap().usage(faltering);
        assert!(!faltering.is_like(full) && usage < 0.3, "{usage}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_points_give_a_model_that_the_kernel_takes_and_that_is_over_the_floor(
            loads in prop::collection::vec([0.0..6.0, 12.0..20.0, 0.0..6.0, 12.0..20.0f64], 1..20),
        ) {
            let mut learned = Learned::default();
            for [reads, read_size, writes, write_size] in loads {
                let [reads, writes] = [reads, writes].map(|power| 10f64.powf(power));
                let load = Load::from_terms([reads, reads * read_size.exp2() / 8.0, writes, writes * write_size.exp2() / 8.0]);
                learned.note_full(load, load);
            }
            let (model, floor) = (learned.model().unwrap(), learned.floor());
            prop_assert!(learned.is_sound() && model.values().iter().all(|value| *value > 0));
            for (allowed, least) in [model.rrandiops, model.rbps, model.wrandiops, model.wbps].into_iter().zip(floor.terms()) {
                prop_assert!(allowed as f64 >= 0.999 * least);
            }
        }
    }
}
