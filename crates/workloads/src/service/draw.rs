//! The random choices of a request.

use std::ops::Range;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// A normal distribution, where a draw out of bounds is replaced by a uniform one within them.
#[derive(Clone, Copy)]
pub(super) struct Bounded {
    mean: f64,
    sigma: f64,
    low: f64,
    high: f64,
}

impl Bounded {
    /// Draws lie between `low` and twice the mean.
    pub fn around(mean: f64, relative_sigma: f64, low: f64) -> Self {
        Self { mean, sigma: relative_sigma * mean, low, high: (2.0 * mean).max(low) }
    }

    pub fn draw(&self, rng: &mut impl Rng) -> f64 {
        let value = self.mean + self.sigma * rng.sample::<f64, _>(StandardNormal);
        if (self.low..=self.high).contains(&value) {
            value
        } else {
            self.low + (self.high - self.low) * rng.random::<f64>()
        }
    }
}

/// Where in an area chunks fall. Page 0 is the hottest.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub pages: usize,
    pub chunk_pages: usize,
    /// Without a sigma, chunks are spread evenly.
    pub sigma: Option<f64>,
    /// The share of the area that is in reach.
    pub load_scale: f64,
}

impl Placement {
    pub fn draw(&self, rng: &mut impl Rng) -> Range<usize> {
        let position = match self.sigma {
            Some(sigma) => Bounded { mean: 0.0, sigma, low: -1.0, high: 1.0 }.draw(rng),
            None => rng.random_range(-1.0..1.0),
        };
        let start = 2 * (self.pages as f64 / 2.0 * position.abs() * self.load_scale) as usize
            + usize::from(position < 0.0);
        start.min(self.pages.saturating_sub(1))..(start + self.chunk_pages).min(self.pages)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn two_thirds_of_chunks_start_within_one_sigma_of_the_hot_end() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let placement = Placement { pages: 10_000, chunk_pages: 25, sigma: Some(0.2), load_scale: 0.5 };
        let chunks: Vec<_> = (0..20_000).map(|_| placement.draw(&mut rng)).collect();
        assert!(chunks.iter().all(|chunk| chunk.len() == 25 && chunk.start <= 5001));
        let hot = chunks.iter().filter(|chunk| chunk.start < 1000).count() as f64 / 20_000.0;
        assert!((hot - 0.683).abs() < 0.015, "{hot}");
    }

    #[test]
    fn chunks_stay_inside_tiny_areas() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
        for pages in (0..6).cycle().take(600) {
            let chunk = Placement { pages, chunk_pages: 25, sigma: None, load_scale: 1.0 }.draw(&mut rng);
            assert!(chunk.start <= chunk.end && chunk.end <= pages);
        }
    }
}
