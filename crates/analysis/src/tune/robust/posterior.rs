//! What the posteriors share: their grid of vrates, their noise, and draws that need no randomness.

pub const DRAWS: usize = 1000;
const CELLS: usize = 80;
/// The grid reaches this far beyond the highest vrate of interest, so that "no knee here" is a case.
const GRID_MARGIN: f64 = 1.3;
/// A stretch above 1 makes cells finer at low vrates, where a point of vrate matters more.
const STRETCH: f64 = 1.4;

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub low: f64,
    pub high: f64,
}

impl Cell {
    pub fn grid(highest: f64) -> Vec<Self> {
        let edge =
            |index: usize| GRID_MARGIN * highest * ((index + 2) as f64 / (CELLS + 2) as f64).powf(STRETCH);
        (0..CELLS).map(|index| Self { low: edge(index), high: edge(index + 1) }).collect()
    }

    pub fn at(self, share: f64) -> f64 {
        self.low + share * (self.high - self.low)
    }
}

/// Student's t with 4 degrees of freedom, about 0 with a scale of 1.
pub fn student_cdf(t: f64) -> f64 {
    let x = t / (4.0 + t * t).sqrt();
    0.5 + x * (3.0 - x * x) / 4.0
}

/// The log of each cell's chance under a Student's t in log vrate. The last cell takes all beyond.
pub fn vrate_prior(grid: &[Cell], median: f64, spread: f64) -> Vec<f64> {
    let below = |vrate: f64| student_cdf((vrate / median).ln() / spread);
    let chance = |(index, cell): (usize, &Cell)| {
        (if index + 1 == grid.len() { 1.0 } else { below(cell.high) }) - below(cell.low)
    };
    grid.iter().enumerate().map(|each| chance(each).max(f64::MIN_POSITIVE).ln()).collect()
}

/// The log of a log-normal density, up to a constant.
pub fn log_normal(value: f64, median: f64, spread: f64) -> f64 {
    -0.5 * ((value / median).ln() / spread).powi(2)
}

/// `count` indices, each as often as its weight says, in rising order.
pub fn resample(log_weights: &[f64], count: usize) -> Vec<usize> {
    let best = log_weights.iter().copied().fold(f64::MIN, f64::max);
    let weight = |log: &f64| if *log > best - 25.0 { (log - best).exp() } else { 0.0 };
    let spacing = log_weights.iter().map(weight).sum::<f64>() / count as f64;
    let (mut drawn, mut reached) = (Vec::with_capacity(count), 0.0);
    for (index, log) in log_weights.iter().enumerate() {
        reached += weight(log);
        while drawn.len() < count && (drawn.len() as f64 + 0.5) * spacing < reached {
            drawn.push(index);
        }
    }
    drawn.resize(count, drawn.last().copied().unwrap_or(0));
    drawn
}

/// Shares that cover 0 to 1 evenly from any index on.
pub fn scatter(index: usize) -> f64 {
    const GOLDEN: f64 = 0.618_033_988_749_895;
    ((index as f64 + 0.5) * GOLDEN).fract()
}

/// Visits each of [`DRAWS`] indices once, in an order that pairs two sorted lists as if by chance.
pub fn shuffled(index: usize) -> usize {
    const COPRIME_STRIDE: usize = 413;
    index * COPRIME_STRIDE % DRAWS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_has_its_tabulated_quantiles() {
        for (t, chance) in [(0.0, 0.5), (2.132, 0.95), (-4.604, 0.005)] {
            assert!((student_cdf(t) - chance).abs() < 1e-4);
        }
    }

    #[test]
    fn draws_follow_their_weights() {
        assert_eq!(resample(&[1f64.ln(), -99.0, 3f64.ln()], 4), [0, 2, 2, 2]);
        let mut indices: Vec<usize> = (0..DRAWS).map(shuffled).collect();
        indices.sort_unstable();
        assert!(indices.into_iter().eq(0..DRAWS));
    }
}
