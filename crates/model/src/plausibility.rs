//! Whether the figures of parameters fit each other. One that has lost its unit or some digits does not.

use crate::iocost::{IocostParams, Model};
use crate::units::{Bytes, Micros};

/// A share of a disk's speed under this one counts as strangling the disk.
pub const LEAST_SHARE: f64 = 0.1;
/// No disk moves this much in the time of one small IO. A hard disk moves about 3 MiB during a seek.
const MOST_PER_IO: Bytes = Bytes::mib(8);
/// No disk reads this many times as fast as it writes, or the reverse.
const MOST_BETWEEN_DIRECTIONS: u64 = 1000;
/// No disk that iocost is for answers this soon.
const LEAST_LATENCY: Micros = Micros(10);

impl IocostParams {
    /// Names figures that no disk has, if there are any. The text reads after "has".
    pub fn misfit(&self) -> Option<String> {
        let (values, qos) = (self.model.values(), self.qos);
        let pair = |low: usize, high: usize| {
            let [low, high] = [low, high].map(|index| format!("{}={}", Model::NAMES[index], values[index]));
            format!("{low}, which is too low to go with {high}")
        };
        for (bps, iops) in [(0, 1), (0, 2), (3, 4), (3, 5)] {
            let per_io = values[bps] as f64 / values[iops] as f64;
            if per_io < LEAST_SHARE * Model::PAGE.as_f64() {
                return Some(pair(bps, iops));
            } else if per_io > MOST_PER_IO.as_f64() {
                return Some(pair(iops, bps));
            }
        }
        let is_far_under =
            |(low, high): &(usize, usize)| values[*low] < values[*high] / MOST_BETWEEN_DIRECTIONS;
        let targets = [("rlat", qos.rpct, qos.rlat), ("wlat", qos.wpct, qos.wlat)];
        let unmet = targets.iter().find(|(_, percentile, latency)| {
            *percentile > 0.0 && (Micros(1)..LEAST_LATENCY).contains(latency)
        });
        ([(0, 3), (3, 0)].into_iter().find(is_far_under).map(|(low, high)| pair(low, high)))
            .or(unmet.map(|(name, _, latency)| {
                format!("{name}={}, which is in microseconds, so no disk meets it", latency.0)
            }))
            .or((qos.max < 100.0 * LEAST_SHARE)
                .then(|| format!("max={}, which is a percentage of the model's speed", qos.max)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::iocost::Qos;

    #[test]
    fn real_disks_fit_and_a_figure_that_lost_its_unit_or_its_digits_does_not() {
        let misfit = |values, qos| IocostParams { model: Model::from_values(values), qos }.misfit();
        let ssd = [520_000_000, 61_000, 58_000, 310_000_000, 40_000, 21_000];
        for values in [ssd, Model::OF_KERNEL.values(), [250_000_000, 40_000, 75, 240_000_000, 38_000, 70]] {
            assert_eq!(misfit(values, Qos::OF_KERNEL), None);
        }
        for (index, value, words) in
            [(0, 520, "rbps=520,"), (3, 310_000, "wbps=310000,"), (5, 21, "wrandiops=21,")]
        {
            let mut values = ssd;
            values[index] = value;
            assert!(misfit(values, Qos::PINNED).unwrap().starts_with(words));
        }
        assert!(
            misfit([520_000_000, 61_000, 58_000, 310_000, 40, 21], Qos::PINNED)
                .unwrap()
                .contains("with rbps")
        );
        assert!(
            misfit(ssd, Qos { rpct: 95.0, rlat: Micros(5), ..Qos::PINNED }).unwrap().contains("microseconds")
        );
        assert!(misfit(ssd, Qos { min: 1.0, max: 1.0, ..Qos::PINNED }).unwrap().contains("percentage"));
    }
}
