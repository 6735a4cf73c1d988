//! The cost model of a cloud volume, worked out from what was provisioned.
//!
//! A volume has two separate caps, and iocost one sum of a cost for each IO and a cost for each byte. So a
//! model is exact at both ends, and allows too little in between.

use crate::dist::Direction;
use crate::iocost::Model;
use crate::units::Bytes;

/// Reads and writes share both caps.
#[derive(Clone, Copy, Debug)]
pub struct Volume {
    pub iops: u64,
    pub bps: Bytes,
}

impl Volume {
    /// The IOs of this size that the volume does in a second.
    pub fn rate(self, size: Bytes) -> f64 {
        (self.iops as f64).min(self.bps.as_f64() / size.as_f64())
    }

    /// The IO size at which both caps are reached at once, and a model loses most.
    pub fn knee(self) -> Bytes {
        Bytes(self.bps.0 / self.iops).max(Model::PAGE)
    }

    /// It never allows more than the volume does, unless it is raised to be exact at `usual_size`.
    pub fn model(self, usual_size: Option<Bytes>) -> Model {
        let (bps, iops) = (self.bps.0, self.rate(Model::PAGE) as u64);
        let plain = Model::from_values([bps, iops, iops, bps, iops, iops]);
        usual_size.map_or(plain, |size| plain.scaled(self.share_allowed(plain, size).recip()))
    }

    /// What `model` allows of IOs of this size, over what the volume does.
    pub fn share_allowed(self, model: Model, size: Bytes) -> f64 {
        // iocost counts whole pages, and at least one.
        let counted = Bytes(size.0 / Model::PAGE.0 * Model::PAGE.0).max(Model::PAGE);
        model.random_cost(Direction::Read, counted).0.recip() / self.rate(size)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn where_the_caps_meet_an_io_is_charged_for_both() {
        // An IO of 8 pages costs what 15 do.
        let volume = Volume { iops: 4000, bps: Bytes::mib(125) };
        assert_eq!(volume.knee(), Bytes::kib(32));
        assert!((volume.share_allowed(volume.model(None), volume.knee()) - 8.0 / 15.0).abs() < 1e-9);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_model_keeps_within_the_caps_or_is_exact_where_asked(iops in 100u64..500_000, mib in 1u64..10_000, pages in 1u64..1024) {
            let (volume, size) = (Volume { iops, bps: Bytes::mib(mib) }, Bytes::kib(4 * pages));
            prop_assert!((0.5..=1.0 + 1e-9).contains(&volume.share_allowed(volume.model(None), size)));
            prop_assert!((volume.share_allowed(volume.model(Some(size)), size) - 1.0).abs() < 0.01);
        }
    }
}
