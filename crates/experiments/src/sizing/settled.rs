//! Tells when more seconds of a round would not change its outcome.

use isobench_analysis::stats::{Trend, stdev};

/// The margin, in standard errors. It is generous, since neighbouring seconds are alike.
const MARGIN: f64 = 3.5;

/// The mean of `rates`, if it lies on the same side of `threshold` as where their trend leads after
/// as many seconds again. A rate that is still too close to call when `is_overdue` is so near the
/// threshold that either answer is good to within a step.
pub(super) fn rate(rates: &[f64], threshold: f64, is_overdue: bool) -> Option<f64> {
    let (trend, count) = (Trend::fit(rates), rates.len() as f64);
    let margin = if is_overdue { 0.0 } else { MARGIN * stdev(&trend.residuals) / count.sqrt() };
    let heading = trend.mean + trend.slope * count;
    let (least, most) = (trend.mean.min(heading) - margin, trend.mean.max(heading) + margin);
    (least > threshold || most < threshold).then_some(trend.mean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_that_is_moving_across_or_lost_in_noise_is_waited_for() {
        let settles = |at: fn(f64) -> f64| {
            rate(&(0..20).map(|second| at(second.into())).collect::<Vec<_>>(), 0.925, false)
        };
        assert_eq!([settles(|_| 1.0), settles(|_| 0.5)], [Some(1.0), Some(0.5)]);
        assert_eq!(settles(|second| 1.0 - 0.003 * second), None);
        assert_eq!(settles(|second| 0.7 + 0.01 * second), None);
        assert_eq!(settles(|second| 0.89 + 0.1 * (second % 2.0)), None);
    }
}
