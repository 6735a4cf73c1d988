//! An axis that covers its values, with round ticks.

use super::Scale;
use crate::Unit;

/// No measurement comes near these limits, and the arithmetic is safe between them.
const SMALLEST: f64 = 1e-12;
const LARGEST: f64 = 1e18;
const MAX_TICKS: f64 = 7.0;
/// The share of the range that is kept free beyond the values.
const MARGIN: f64 = 0.04;
const MEDIAN_RARITY: f64 = 2.0;

pub struct Axis {
    low: f64,
    high: f64,
    is_log: bool,
    pub ticks: Vec<f64>,
}

impl Axis {
    pub fn covering(scale: &Scale, values: impl Iterator<Item = f64>) -> Self {
        let all = values.chain(scale.included.iter().copied()).filter(|value| value.is_finite());
        let all: Vec<f64> = all.map(|value| value.clamp(-LARGEST, LARGEST)).collect();
        let range = |least: f64| {
            let values = || all.iter().copied().filter(|value| *value >= least);
            values().reduce(f64::min).zip(values().reduce(f64::max))
        };
        match range(SMALLEST).filter(|_| scale.is_log) {
            Some((low, high)) => Self::log(scale, low, high),
            None => {
                let (low, high) = range(-LARGEST).unwrap_or_default();
                Self::linear(scale, low, high)
            }
        }
    }

    fn linear(scale: &Scale, least: f64, most: f64) -> Self {
        let size = least.abs().max(most.abs());
        let is_flat = most - least < (1e-3 * size).max(SMALLEST);
        let margin = match is_flat {
            true if size < SMALLEST => 1.0,
            true => 0.1 * size,
            false => MARGIN * (most - least),
        };
        let low = if least >= 0.0 { (least - margin).max(0.0) } else { least - margin };
        let high = most + margin;

        let multiple = if scale.unit.is_binary() { scale.unit.multiple(size).0 } else { 1.0 };
        let shortest = (high - low) / MAX_TICKS;
        let decade = multiple * 10f64.powf((shortest / multiple).log10().floor());
        let step =
            decade * [1.0, 2.0, 5.0].into_iter().find(|times| times * decade >= shortest).unwrap_or(10.0);
        let counts = (low / step).ceil() as i64..=(high / step).floor() as i64;
        Self { low, high, is_log: false, ticks: counts.map(|count| count as f64 * step).collect() }
    }

    /// A log axis spans a factor of 4 at least, so that it has two ticks and small differences look small.
    fn log(scale: &Scale, least: f64, most: f64) -> Self {
        let margin = (most / least).powf(MARGIN).max((4.0 * least / most).sqrt());
        let (low, high) = (least / margin, most * margin);
        let (base, within): (f64, &[f64]) = match high / low {
            _ if scale.unit.is_binary() => (2.0, &[1.0]),
            _ if scale.unit == Unit::Rarity => (10.0, &[1.0]),
            ..12.0 => (10.0, &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0]),
            ..100.0 => (10.0, &[1.0, 2.0, 5.0]),
            _ => (10.0, &[1.0]),
        };
        // Sizes have long labels.
        let most_ticks = if scale.unit.is_binary() { MAX_TICKS - 1.0 } else { MAX_TICKS };
        let stride = ((high / low).log(base) / most_ticks).ceil().max(1.0) as i32;
        let powers =
            (low.log(base).floor() as i32..=high.log(base).ceil() as i32).filter(|power| power % stride == 0);
        let ticks = powers.flat_map(|power| within.iter().map(move |times| times * base.powi(power)));
        let ticks = (scale.unit == Unit::Rarity).then_some(MEDIAN_RARITY).into_iter().chain(ticks);
        Self { low, high, is_log: true, ticks: ticks.filter(|tick| (low..=high).contains(tick)).collect() }
    }

    /// The share runs from 0 at the low end to 1 at the high one. A value off the axis goes to the nearer end.
    pub fn share(&self, value: f64) -> f32 {
        let share = match self.is_log {
            true => (value / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        };
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) as f32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: Scale, values: &[f64]) -> Vec<String> {
        let axis = Axis::covering(&scale, values.iter().copied());
        axis.ticks.iter().map(|tick| scale.unit.show_round(*tick)).collect()
    }

    #[test]
    fn ticks_are_round_in_their_unit() {
        assert_eq!(labels(Scale::linear("", Unit::Plain), &[1.0, 1.73]), ["1", "1.2", "1.4", "1.6"]);
        assert_eq!(
            labels(Scale::log("", Unit::Seconds), &[0.0, 3e-4, 6e-3]),
            ["500 µs", "1 ms", "2 ms", "5 ms"]
        );
        assert_eq!(labels(Scale::log("", Unit::Bytes), &[1024.0, 4096.0]), ["1 KiB", "2 KiB", "4 KiB"]);
        assert_eq!(labels(Scale::linear("", Unit::Bytes), &[0.0, 3e6])[2], "1 MiB");
        assert_eq!(labels(Scale::log("", Unit::Rarity), &[2.0, 2000.0]), ["p50", "p90", "p99", "p99.9"]);
        assert!(labels(Scale::linear("", Unit::Plain), &[1.5]).len() >= 2);
    }
}
