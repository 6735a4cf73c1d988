//! Plain statistics. Each is 0 where there are too few values for it.

use isobench_model::dist::{Dist, Table};
use isobench_model::percentile::{Percentile, Statistic};

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64 + 0.0
}

/// The sample deviation, which divides by n − 1.
pub fn stdev(values: &[f64]) -> f64 {
    let mean = mean(values);
    let squares = values.iter().fold(0.0, |sum, value| sum + (value - mean).powi(2));
    (squares / values.len().saturating_sub(1).max(1) as f64).sqrt()
}

/// Interpolates between the two nearest ranks.
pub fn percentile(sorted: &[f64], percent: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else { return 0.0 };
    let position = (percent / 100.0).clamp(0.0, 1.0) * last as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    percentile(&sorted, 50.0)
}

/// These percentiles, with the mean and the deviation.
pub fn dist(values: impl IntoIterator<Item = f64>, keys: &[Percentile]) -> Dist {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let percentiles = keys.iter().map(|key| (Statistic::At(*key), percentile(&sorted, key.percent())));
    Table(percentiles.chain([(Statistic::Mean, mean(&sorted)), (Statistic::Stdev, stdev(&sorted))]).collect())
}

/// The least-squares line through evenly spaced values.
#[derive(Clone, Debug, PartialEq)]
pub struct Trend {
    pub mean: f64,
    /// The change from one value to the next.
    pub slope: f64,
    pub residuals: Vec<f64>,
}

impl Trend {
    pub fn fit(values: &[f64]) -> Self {
        let mean = mean(values);
        let offset = |index: usize| index as f64 - (values.len() as f64 - 1.0) / 2.0;
        let spread: f64 = (0..values.len()).map(|index| offset(index).powi(2)).sum();
        let covariance: f64 =
            values.iter().enumerate().map(|(index, value)| offset(index) * (value - mean)).sum();
        let slope = if spread > 0.0 { covariance / spread } else { 0.0 };
        let residuals =
            values.iter().enumerate().map(|(index, value)| value - mean - slope * offset(index)).collect();
        Self { mean, slope, residuals }
    }
}

#[cfg(test)]
mod tests {
    use isobench_model::percentile::Percentile::{P00, P05, P50, P90};

    use super::*;

    #[test]
    fn a_dist_of_known_values() {
        let dist = dist([4.0, 1.0, 3.0, 2.0, 5.0], &[P00, P50, P90]);
        assert_eq!([dist.get(P00), dist.get(P50), dist.get(P90)], [Some(1.0), Some(3.0), Some(4.6)]);
        assert_eq!((dist.mean(), dist.stdev()), (3.0, 2.5f64.sqrt()));
    }

    #[test]
    fn nothing_gives_plain_zeros() {
        assert!(dist([], &[P05]).0.values().all(|value| value.to_bits() == 0));
    }

    #[test]
    fn a_line_fits_itself() {
        assert_eq!(Trend::fit(&[1.0, 3.0, 5.0]), Trend { mean: 3.0, slope: 2.0, residuals: vec![0.0; 3] });
    }
}
