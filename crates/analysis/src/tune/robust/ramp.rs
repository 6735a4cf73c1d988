//! Fits a level, a ramp and a level through any other series, under Student's t noise.

use isobench_model::series::Point;

use super::posterior::{DRAWS, resample};
use crate::stats::{median, percentile};
use crate::tune::curve::{Curve, VrateSpan};

/// The ramp's ends are tried at the ends of this many equal stretches.
const STRETCHES: usize = 20;
const MIN_STRETCHES: usize = 2;
const REWEIGHTINGS: usize = 4;
const FREEDOM: f64 = 4.0;
/// The fit assumes two more samples this share of the median off, so that no few samples fit perfectly.
const LEAST_NOISE: f64 = 0.01;
/// A ramp spends a parameter; this is what it must gain, in log likelihood, on top of the usual price.
const RAMP_PRICE: f64 = 1.0;
/// An outlier lies more than this many noise scales from the curve.
const OUTLYING: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slope {
    Any,
    Rising,
    Falling,
}

pub struct RampFit {
    pub curve: Curve,
    /// Where the ramp may start and end; empty if the curve is more likely level.
    pub ramps: Vec<VrateSpan>,
    noise: f64,
}

struct Levels {
    left: f64,
    right: f64,
    noise: f64,
    log_likelihood: f64,
}

impl RampFit {
    /// `samples` are in order of vrate. Without any, there is no fit.
    pub fn of(samples: &[Point], slope: Slope) -> Option<Self> {
        let range = VrateSpan { low: samples.first()?.x, high: samples.last()?.x };
        // Working in shares of the largest sample keeps any finite series from overflowing.
        let unit = samples.iter().map(|p| p.y.abs()).fold(f64::MIN_POSITIVE, f64::max);
        let scaled: Vec<Point> = samples.iter().map(|p| Point { y: p.y / unit, ..*p }).collect();
        let least_noise = (LEAST_NOISE * median(scaled.iter().map(|p| p.y.abs()))).max(1e-6);
        let fit = |ramp| levels(&scaled, ramp, least_noise);
        let finish = |ramp: VrateSpan, levels: Levels, ramps| {
            let (left, right) = (unit * levels.left, unit * levels.right);
            let mut vertices = [(range.low, left), (ramp.low, left), (ramp.high, right), (range.high, right)]
                .map(|(x, y)| Point { x, y })
                .to_vec();
            vertices.dedup_by_key(|vertex| vertex.x);
            Some(Self { curve: Curve::new(vertices)?, ramps, noise: unit * levels.noise })
        };

        let cut = |index: usize| match index {
            STRETCHES => range.high,
            _ => range.low + (range.high - range.low) * index as f64 / STRETCHES as f64,
        };
        let ramps: Vec<VrateSpan> = (0..STRETCHES)
            .flat_map(|low| (low + MIN_STRETCHES..=STRETCHES).map(move |high| (low, high)))
            .map(|(low, high)| VrateSpan { low: cut(low), high: cut(high) })
            .filter(|ramp| ramp.low < ramp.high)
            .collect();
        let allows = |levels: &Levels| match slope {
            Slope::Any => true,
            Slope::Rising => levels.right > levels.left,
            Slope::Falling => levels.right < levels.left,
        };
        let log_weights: Vec<f64> = (ramps.iter().map(|ramp| fit(Some(*ramp))))
            .map(|levels| if allows(&levels) { levels.log_likelihood } else { f64::MIN })
            .collect();

        let level = fit(None);
        let odds: f64 = log_weights.iter().map(|log| (log - level.log_likelihood).min(500.0).exp()).sum();
        if odds <= ramps.len() as f64 * (samples.len() as f64).sqrt() * RAMP_PRICE.exp() {
            return finish(range, level, Vec::new());
        }
        let drawn: Vec<VrateSpan> =
            resample(&log_weights, DRAWS).into_iter().map(|index| ramps[index]).collect();
        let middle = VrateSpan {
            low: median(drawn.iter().map(|ramp| ramp.low)),
            high: median(drawn.iter().map(|ramp| ramp.high)),
        };
        match fit(Some(middle)) {
            levels if allows(&levels) => finish(middle, levels, drawn),
            _ => finish(range, level, Vec::new()),
        }
    }

    pub fn is_outlier(&self, sample: &Point) -> bool {
        (sample.y - self.curve.at(sample.x)).abs() > OUTLYING * self.noise
    }
}

/// Fits the levels by reweighted least squares from the medians. The levels stay within the samples' own range.
fn levels(samples: &[Point], ramp: Option<VrateSpan>, least_noise: f64) -> Levels {
    let climbed =
        |x: f64| ramp.map_or(0.0, |VrateSpan { low, high }| ((x - low) / (high - low)).clamp(0.0, 1.0));
    let rows: Vec<(f64, f64)> = samples.iter().map(|p| (climbed(p.x), p.y)).collect();
    let (least, most) =
        rows.iter().fold((f64::MAX, f64::MIN), |(least, most), row| (least.min(row.1), most.max(row.1)));
    let (before, after) = rows.split_at(rows.partition_point(|row| row.0 < 0.5));
    let mut left = median(before.iter().map(|row| row.1));
    let mut right = if after.is_empty() { left } else { median(after.iter().map(|row| row.1)) };
    let mut misses: Vec<f64> =
        rows.iter().map(|(share, y)| (y - left - (right - left) * share).abs()).collect();
    misses.sort_by(f64::total_cmp);
    let mut noise = percentile(&misses, 68.0).max(least_noise);

    for _ in 0..REWEIGHTINGS {
        let [mut total, mut x, mut xx, mut y, mut xy, mut squares] = [0.0; 6];
        for (share, value) in &rows {
            let miss = value - left - (right - left) * share;
            let weight = (FREEDOM + 1.0) / (FREEDOM + (miss / noise).powi(2));
            (total, x, xx) = (total + weight, x + weight * share, xx + weight * share * share);
            (y, xy, squares) =
                (y + weight * value, xy + weight * share * value, squares + weight * miss * miss);
        }
        let spread = total * xx - x * x;
        let rise = if spread > 1e-12 { (total * xy - x * y) / spread } else { 0.0 };
        let foot = (y - rise * x) / total;
        (left, right) = (foot.clamp(least, most), (foot + rise).clamp(least, most));
        noise = ((squares + 2.0 * least_noise * least_noise) / (rows.len() + 2) as f64).sqrt();
    }
    let misfit =
        |(share, y): &(f64, f64)| (((y - left - (right - left) * share) / noise).powi(2) / FREEDOM).ln_1p();
    let log_likelihood =
        -(rows.len() as f64) * noise.ln() - (FREEDOM + 1.0) / 2.0 * rows.iter().map(misfit).sum::<f64>();
    Levels { left, right, noise, log_likelihood }
}
