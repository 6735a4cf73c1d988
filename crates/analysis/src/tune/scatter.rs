//! How far a series' samples lie from its curve.

use isobench_model::series::{Point, Series, SeriesName};

/// A curve runs through its samples if there are fewer than this.
const MIN_SAMPLES: usize = 5;
const HELD: f64 = 0.9;

/// A band around the curve that holds 9 samples in 10, outliers counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scatter {
    Absolute(f64),
    /// A latency's noise grows with it.
    Factor(f64),
}

impl Scatter {
    /// There is no band without a curve, or with too few samples.
    pub fn of(name: SeriesName, series: &Series) -> Option<Self> {
        let is_latency = matches!(name, SeriesName::Latency(..));
        let miss = |Point { x, y }| match is_latency {
            true => (y / series.lines.at(x)).ln().abs(),
            false => (y - series.lines.at(x)).abs(),
        };
        let mut misses: Vec<f64> =
            series.samples().into_iter().map(miss).filter(|miss| miss.is_finite()).collect();
        if misses.len() < MIN_SAMPLES || series.lines.points.is_empty() {
            return None;
        }
        misses.sort_by(f64::total_cmp);
        let half_width = misses[(HELD * misses.len() as f64).ceil() as usize - 1];
        Some(if is_latency { Self::Factor(half_width.exp()) } else { Self::Absolute(half_width) })
    }

    pub fn around(self, height: f64) -> (f64, f64) {
        match self {
            Self::Absolute(half_width) => (height - half_width, height + half_width),
            Self::Factor(factor) => (height / factor, height * factor),
        }
    }
}

#[cfg(test)]
mod tests {
    use isobench_model::series::Lines;

    use super::*;

    #[test]
    fn the_band_leaves_out_the_worst_sample_in_ten() {
        let heights = [2.0, 2.25, 1.75, 2.0, 1.5, 2.0, 2.0, 2.25, 2.0, 9.0];
        let data: Vec<Point> = (0..).zip(heights).map(|(x, y)| Point { x: f64::from(x), y }).collect();
        let lines = Lines { points: vec![Point { x: 0.0, y: 2.0 }], range: (0.0, 0.0) };
        let mut series = Series { data, lines, ..Series::default() };
        assert_eq!(Scatter::of(SeriesName::Mof, &series).unwrap().around(2.0), (1.5, 2.5));
        series.data.truncate(4);
        assert_eq!(Scatter::of(SeriesName::Mof, &series), None);
    }
}
