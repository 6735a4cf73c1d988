//! The cost model of a cloud volume, worked out from what was provisioned.
//!
//! A volume has two separate caps, and iocost one sum of a cost for each IO and a cost for each byte. A sum that holds both
//! caps at all sizes charges twice where they meet. So `protect` has iocost charge for one cap, and holds the other another way.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dist::Direction;
use crate::iocost::{IocostParams, Model, Qos, Setting};
use crate::recipe::{self, LEAST_SPLIT, Recipe, USUAL_SPLIT};
use crate::units::Bytes;

/// The share of the caps that a model allows. The rest is for IO that no cgroup pays for, such as the journal's.
pub const MARGIN: f64 = 0.9;
/// Where the volume is overrun all the same, its short queue fills, and the kernel lowers vrate as far as this.
const LEAST_VRATE: f64 = 50.0;
/// Above this many IOPS, splitting large IOs at the knee would cost noticeable CPU time.
const MOST_SPLIT_IOPS: u64 = 20_000;
/// The kernel takes no model without a cost for size, so the largest IO costs at least this many times the smallest.
const LEAST_SLOPE: f64 = 1.001;
/// Where the model counts only bytes, the IOPS are parted evenly: the background's reads, its writes, and the services.
const IOPS_SHARES: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub iops: u64,
    pub bps: Bytes,
}

impl Caps {
    /// The IOs of this size that the volume does in a second.
    pub fn rate(self, size: Bytes) -> f64 {
        (self.iops as f64).min(self.bps.as_f64() / size.as_f64())
    }

    /// The IO size at which both caps are reached at once.
    pub fn knee(self) -> Bytes {
        Bytes(self.bps.0 / self.iops).max(Model::PAGE)
    }

    /// The bytes and the IOs a second of a model that is exact for one page and for IOs of `largest`.
    fn exact_up_to(self, largest: Bytes) -> [f64; 2] {
        let smallest = self.rate(Model::PAGE).recip();
        let extra = self.rate(largest).recip().max(LEAST_SLOPE * smallest) - smallest;
        [(largest - Model::PAGE).as_f64() / extra, smallest.recip()]
    }
}

/// Reads and writes are taken to share the volume, so each uses up the other's cap in proportion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volume {
    pub read: Caps,
    pub write: Caps,
}

impl Volume {
    pub fn caps(self, direction: Direction) -> Caps {
        if direction == Direction::Read { self.read } else { self.write }
    }

    /// `limits` gives the bytes and the IOs a second of one direction.
    fn model(self, limits: impl Fn(Caps) -> [f64; 2]) -> Model {
        let [[rbps, riops], [wbps, wiops]] =
            [self.read, self.write].map(|caps| limits(caps).map(|limit| (MARGIN * limit) as u64));
        Model::from_values([rbps, riops, riops, wbps, wiops, wiops])
    }

    /// Parameters that hold both caps with no other setting, unless they are raised to be exact at `usual_size`.
    pub fn lines(self, usual_size: Option<Bytes>) -> IocostParams {
        let model = self.model(|caps| {
            let (bps, iops) = (caps.bps.as_f64(), caps.rate(Model::PAGE));
            let cost = |size: Bytes| iops.recip() + (counted(size) - Model::PAGE).as_f64() / bps;
            let raise = usual_size.map_or(1.0, |size| cost(size) * caps.rate(size));
            [raise * bps, raise * iops]
        });
        IocostParams { model, qos: Qos::PINNED }
    }

    /// What `protect` gives the volume.
    pub fn set_up(self, has_background: bool) -> (IocostParams, Recipe) {
        let (model, recipe) = match has_background {
            true => self.charging_bytes(),
            false if self.needs_background() || self.largest_knee() == Model::PAGE => {
                let lines = self.lines(None);
                (lines.model, Recipe::of(&Setting::User(lines), None))
            }
            false => self.charging_count(),
        };
        (IocostParams { model, qos: Qos { min: LEAST_VRATE, ..Qos::PINNED } }, recipe)
    }

    /// io.max holds the background's IOs, so a service with small IOs and a backup with large ones each use their own cap.
    fn charging_bytes(self) -> (Model, Recipe) {
        let model = self.model(|caps| [caps.bps.as_f64(), caps.bps.as_f64() / Model::PAGE.as_f64()]);
        // Smaller pieces would use up the background's IOs before its bytes.
        let least = Bytes((IOPS_SHARES * self.largest_knee().0).next_power_of_two());
        let largest = recipe::largest_io(model, least);
        let mut recipe = Recipe {
            queue_depth: recipe::queue_depth(self.read.iops.max(self.write.iops)),
            background_iops: [self.read, self.write].map(|caps| Some(caps.iops / IOPS_SHARES)),
            ..Recipe::splitting(model, largest)
        };
        if recipe.write_limit().is_none() {
            return (model, recipe);
        }
        // Under io.max on both bytes and IOs, the rest of each split write goes to the back of the queue, and ext4's commits
        // then stall for seconds. So where the bytes are limited, the model counts the writes.
        recipe.background_iops[1] = None;
        let Model { wbps, wseqiops, wrandiops, .. } =
            self.model(|caps| caps.exact_up_to(largest.unwrap_or(USUAL_SPLIT)));
        (Model { wbps, wseqiops, wrandiops, ..model }, recipe)
    }

    /// No IO is left much larger than the knee, so the cap on IOs is the one that binds, whoever does them.
    fn charging_count(self) -> (Model, Recipe) {
        let knee = (self.read.knee().as_f64() * self.write.knee().as_f64()).sqrt();
        let largest = Bytes::from_f64(knee.log2().round().exp2()).max(LEAST_SPLIT);
        let model = self.model(|caps| caps.exact_up_to(largest));
        (model, Recipe::splitting(model, Some(largest)))
    }

    fn largest_knee(self) -> Bytes {
        self.read.knee().max(self.write.knee())
    }

    /// Whether the service loses up to half of the volume unless a background unit is named.
    pub fn needs_background(self) -> bool {
        self.read.iops.max(self.write.iops) > MOST_SPLIT_IOPS && self.largest_knee() > Model::PAGE
    }

    /// What `model` allows of IOs of this size, split at `largest`, over what the volume does.
    pub fn share_allowed(
        self,
        model: Model,
        largest: Option<Bytes>,
        direction: Direction,
        size: Bytes,
    ) -> f64 {
        let piece = largest.unwrap_or(size).min(size);
        let cost =
            |size: Bytes| if size.0 == 0 { 0.0 } else { model.random_cost(direction, counted(size)).0 };
        let whole = (size.0 / piece.0) as f64 * cost(piece) + cost(Bytes(size.0 % piece.0));
        whole.recip() / self.caps(direction).rate(size)
    }
}

impl fmt::Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [read, write] = [self.read, self.write].map(|Caps { iops, bps }| {
            format!("{iops} IOPS and {:.1} MiB/s", bps.as_f64() / Bytes::mib(1).as_f64())
        });
        match self.read == self.write {
            true => write!(f, "the model for caps of {read}"),
            false => write!(f, "the model for caps of {read} on reads, and {write} on writes"),
        }
    }
}

/// iocost counts whole pages, and at least one.
fn counted(size: Bytes) -> Bytes {
    Bytes(size.0 / Model::PAGE.0 * Model::PAGE.0).max(Model::PAGE)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::dist::Direction::{Read, Write};

    fn volume(iops: u64, mib: u64) -> Volume {
        let caps = Caps { iops, bps: Bytes::mib(mib) };
        Volume { read: caps, write: caps }
    }

    #[test]
    fn where_the_caps_meet_the_lines_charge_for_both_and_the_set_up_for_one() {
        // An IO of 8 pages costs what 15 do.
        let (volume, knee) = (volume(4000, 125), Bytes::kib(32));
        assert_eq!(volume.read.knee(), knee);
        assert!(
            (volume.share_allowed(volume.lines(None).model, None, Read, knee) - MARGIN * 8.0 / 15.0).abs()
                < 1e-3
        );
        let (params, recipe) = volume.set_up(false);
        assert_eq!((recipe.largest_io, recipe.queue_depth), (Some(knee), Some(72)));
        assert!((volume.share_allowed(params.model, recipe.largest_io, Read, knee) - MARGIN).abs() < 0.002);
    }

    #[test]
    fn beside_a_named_background_a_services_reads_lose_only_the_margin() {
        let volume = volume(600, 10);
        let (params, recipe) = volume.set_up(true);
        assert_eq!((recipe.largest_io, recipe.queue_depth), (Some(Bytes::kib(64)), Some(12)));
        assert_eq!((recipe.write_limit(), recipe.background_iops), (Some(Bytes::mib(9)), [Some(200), None]));
        for size in (1..300).map(|pages| Bytes::kib(4 * pages)) {
            assert!(volume.share_allowed(params.model, recipe.largest_io, Read, size) > MARGIN - 1e-6);
        }
    }

    #[test]
    fn a_fast_volume_is_not_split_and_its_background_is_held_to_a_share_of_the_ios() {
        let volume = volume(60_000, 1000);
        let (params, recipe) = volume.set_up(true);
        assert_eq!((recipe.largest_io, recipe.background_iops), (None, [Some(20_000); 2]));
        assert!(volume.share_allowed(params.model, None, Read, Bytes::kib(16)) > MARGIN - 1e-6);
        assert_eq!(volume.set_up(false).0.model, volume.lines(None).model);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn lines_keep_within_the_caps_or_are_exact_where_asked(iops in 100u64..500_000, mib in 1u64..10_000, pages in 1u64..1024) {
            let (volume, size) = (volume(iops, mib), Bytes::kib(4 * pages));
            let share = |usual| volume.share_allowed(volume.lines(usual).model, None, Read, size);
            prop_assert!((0.49 * MARGIN..=MARGIN + 1e-9).contains(&share(None)));
            prop_assert!((share(Some(size)) - MARGIN).abs() < 0.02);
        }

        #[test]
        fn a_set_up_holds_both_caps_of_each_direction_at_any_size(
            iops in [100u64..100_000, 100u64..30_000], mib in [1u64..2000, 1u64..2000], pages in 1u64..1024,
        ) {
            let [read, write] = [0, 1].map(|index| Caps { iops: iops[index], bps: Bytes::mib(mib[index]) });
            let (volume, size) = (Volume { read, write }, Bytes::kib(4 * pages));
            let (params, recipe) = volume.set_up(false);
            prop_assert_eq!(params.flaw(), None);
            for direction in [Read, Write] {
                prop_assert!(volume.share_allowed(params.model, recipe.largest_io, direction, size) <= MARGIN + 1e-9);
            }
        }

        #[test]
        fn the_backgrounds_writes_get_one_limit_and_keep_within_both_caps(iops in 100u64..100_000, mib in 1u64..200, pages in 1u64..256) {
            let volume = volume(iops, mib);
            let (params, recipe) = volume.set_up(true);
            prop_assert_eq!(params.flaw(), None);
            prop_assert!(recipe.write_limit().is_some() != recipe.background_iops[1].is_some());
            let share = volume.share_allowed(params.model, recipe.largest_io, Write, Bytes::kib(4 * pages));
            prop_assert!(recipe.background_iops[1].is_some() || (0.45..=MARGIN + 1e-9).contains(&share));
        }

        #[test]
        fn a_set_up_leaves_over_three_fifths_at_each_usual_size(iops in 100u64..20_000, knee in 4u64..1024, power in 2u32..11) {
            let caps = Caps { iops, bps: Bytes::kib(knee * iops) };
            let volume = Volume { read: caps, write: caps };
            let (params, recipe) = volume.set_up(false);
            prop_assert!(volume.share_allowed(params.model, recipe.largest_io, Read, Bytes::kib(1 << power)) > 0.6);
        }
    }
}
