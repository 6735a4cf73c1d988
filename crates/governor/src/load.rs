//! A mix of IO, and what iocost charges for it.

use std::array;

use isobench_model::iocost::Model;
use serde::{Deserialize, Serialize};

/// The four things that iocost charges for. An IO's count decides the cost of a small one, and its bytes that of a large one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Kind {
    SmallReads,
    LargeReads,
    SmallWrites,
    LargeWrites,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::SmallReads, Self::LargeReads, Self::SmallWrites, Self::LargeWrites];
}

/// The rates for one second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub read_iops: f64,
    pub read_bps: f64,
    pub write_iops: f64,
    pub write_bps: f64,
}

/// Two loads are of one kind if they have this much of their costs in the same terms.
const ALIKE: f64 = 0.75;

impl Load {
    /// The rates are in the order of [`Kind::ALL`].
    pub fn terms(self) -> [f64; 4] {
        [self.read_iops, self.read_bps, self.write_iops, self.write_bps]
    }

    pub fn from_terms([read_iops, read_bps, write_iops, write_bps]: [f64; 4]) -> Self {
        Self { read_iops, read_bps, write_iops, write_bps }
    }

    pub fn iops(self) -> f64 {
        self.read_iops + self.write_iops
    }

    pub fn bps(self) -> f64 {
        self.read_bps + self.write_bps
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self::from_terms(self.terms().map(|rate| rate * factor))
    }

    pub fn combined(self, other: Self, combine: fn(f64, f64) -> f64) -> Self {
        Self::from_terms(array::from_fn(|index| combine(self.terms()[index], other.terms()[index])))
    }

    /// Each term's share of this load. It does not depend on what has been learned, so a load keeps its kind.
    pub(crate) fn make_up(self) -> [f64; 4] {
        Costs::USUAL.shares(self)
    }

    /// Whether the count of its IOs costs more than their bytes.
    pub(crate) fn is_small(self) -> bool {
        let [small_reads, large_reads, small_writes, large_writes] = self.make_up();
        small_reads + small_writes > large_reads + large_writes
    }

    pub(crate) fn is_like(self, other: Self) -> bool {
        self.make_up().into_iter().zip(other.make_up()).map(|(ours, theirs)| ours.min(theirs)).sum::<f64>()
            >= ALIKE
    }
}

/// The seconds of iocost's budget for each IO and each byte, in the order of [`Kind::ALL`]. No counter tells
/// sequential IO from random IO, so both cost the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Costs(pub [f64; 4]);

/// A model may charge nothing for an IO's count, but a cost of zero could never be scaled.
const LEAST_IO_SHARE: f64 = 0.01;

impl Costs {
    /// The shape of a disk of which nothing is known. An IO costs as much as 32 KiB do, as on common cloud volumes.
    pub const USUAL: Self = Self([32768.0, 1.0, 32768.0, 1.0]);

    pub fn of(model: Model) -> Self {
        let pair = |iops: u64, bps: u64| {
            let (page, byte) = ((iops.max(1) as f64).recip(), (bps.max(1) as f64).recip());
            [(page - Model::PAGE.as_f64() * byte).max(LEAST_IO_SHARE * page), byte]
        };
        let [[a, b], [c, d]] = [pair(model.rrandiops, model.rbps), pair(model.wrandiops, model.wbps)];
        Self([a, b, c, d])
    }

    pub fn model(self) -> Model {
        let [read_io, read_byte, write_io, write_byte] = self.0;
        let rate = |cost: f64| (cost.recip().ceil() as u64).max(1);
        let [reads, writes] = [(read_io, read_byte), (write_io, write_byte)]
            .map(|(io, byte)| rate(io + Model::PAGE.as_f64() * byte));
        Model::from_values([rate(read_byte), reads, reads, rate(write_byte), writes, writes])
    }

    /// The share of the budget that a load uses.
    pub fn usage(self, load: Load) -> f64 {
        self.0.into_iter().zip(load.terms()).map(|(cost, rate)| cost * rate).sum()
    }

    pub fn shares(self, load: Load) -> [f64; 4] {
        let whole = self.usage(load).max(f64::MIN_POSITIVE);
        array::from_fn(|index| self.0[index] * load.terms()[index] / whole)
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self(self.0.map(|cost| cost * factor))
    }
}
