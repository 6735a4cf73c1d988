//! Running sums that rule out most candidates without visiting the samples. The few that remain
//! are scored sample by sample, so rounding here never changes a result.

use isobench_model::series::Point;

/// This tolerance is far more than the rounding of these sums, as a share of their largest terms.
const TOLERANCE: f64 = 1e-11;

/// The sums of 1, x, y, x², xy and y² over the samples before each index.
pub struct Screen<'a> {
    samples: &'a [Point],
    sums: Vec<[f64; 6]>,
}

impl<'a> Screen<'a> {
    pub fn new(samples: &'a [Point]) -> Self {
        let mut sums = vec![[0.0; 6]];
        for (index, Point { x, y }) in samples.iter().enumerate() {
            let terms = [1.0, *x, *y, x * x, x * y, y * y];
            sums.push(std::array::from_fn(|term| sums[index][term] + terms[term]));
        }
        Self { samples, sums }
    }

    /// Whether the squared residuals of a polyline across the samples surely add up to more than `limit`.
    pub fn rules_out(&self, vertices: &[Point], limit: f64) -> bool {
        let all = self.sums[self.samples.len()];
        let (mut from, mut at_least) = (0, 0.0);
        for (left, right) in vertices.iter().zip(&vertices[1..]) {
            let to = self.samples.partition_point(|sample| sample.x <= right.x);
            let [n, x, y, xx, xy, yy] =
                std::array::from_fn(|term| self.sums[to][term] - self.sums[from][term]);
            let slope = (right.y - left.y) / (right.x - left.x);
            let base = left.y - slope * left.x;
            let squares =
                yy + slope * slope * xx + base * base * n + 2.0 * (slope * base * x - slope * xy - base * y);
            at_least += squares - TOLERANCE * (all[5] + slope * slope * all[3] + base * base * all[0]);
            if at_least > limit {
                return true;
            }
            from = to;
        }
        false
    }
}
