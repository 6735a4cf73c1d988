//! Tells a disk's sustained rate from its first burst.

use isobench_analysis::stats::{Trend, mean, stdev};
use isobench_model::baseline::{Burst, ParameterRun};
use isobench_model::units::Seconds;

/// A steady stretch's largest standard error, and its largest trend from end to end, as shares of its mean.
const MAX_ERROR: f64 = 0.025;
const MAX_DRIFT: f64 = 0.05;
/// A rate this many times the sustained one is a burst.
const BURST: f64 = 1.25;

pub(super) struct Slice {
    pub rate: f64,
    pub length: Seconds,
}

fn is_steady(rates: &[f64]) -> bool {
    let (trend, count) = (Trend::fit(rates), rates.len() as f64);
    stdev(rates) / count.sqrt() <= MAX_ERROR * trend.mean
        && trend.slope.abs() * (count - 1.0) <= MAX_DRIFT * trend.mean
}

/// The rate is that of the longest steady stretch at the end, or else of the later half. The stretch must be a
/// third of the whole, or a lull in a restless disk would do.
pub(super) fn judge(name: &str, slices: &[Slice], least: usize) -> ParameterRun {
    let rates: Vec<f64> = slices.iter().map(|slice| slice.rate).collect();
    let lengths = least.max(rates.len() / 3).max(1)..=rates.len();
    let steady =
        lengths.rev().map(|length| &rates[rates.len() - length..]).find(|stretch| is_steady(stretch));
    let stretch = steady.unwrap_or(&rates[rates.len() / 2..]);
    let sustained = mean(stretch);
    let time = |slices: &[Slice]| Seconds(slices.iter().map(|slice| slice.length.0).sum());
    let bursting =
        rates[..rates.len() - stretch.len()].iter().take_while(|rate| **rate > BURST * sustained).count();
    ParameterRun {
        name: name.to_owned(),
        sustained,
        spread: stdev(stretch) / sustained,
        steady: steady.is_some(),
        burst: (bursting > 0)
            .then(|| Burst { rate: mean(&rates[..bursting]), seconds: time(&slices[..bursting]) }),
        seconds: time(slices),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(rates: &[f64]) -> ParameterRun {
        let slices: Vec<_> = rates.iter().map(|rate| Slice { rate: *rate, length: Seconds(5.0) }).collect();
        judge("wbps", &slices, 3)
    }

    #[test]
    fn a_cache_is_not_the_disk() {
        let run = judged(&[900.0, 900.0, 600.0, 300.0, 303.0, 297.0]);
        assert_eq!((run.sustained, run.steady, run.spread), (300.0, true, 0.01));
        assert_eq!(run.burst, Some(Burst { rate: 800.0, seconds: Seconds(15.0) }));
    }

    #[test]
    fn a_slide_or_too_few_slices_are_not_steady() {
        for rates in [&[100.0, 96.0, 92.0, 88.0][..], &[100.0, 100.0], &[900.0, 900.0, 900.0, 300.0]] {
            assert!(!judged(rates).steady, "{rates:?}");
        }
    }
}
