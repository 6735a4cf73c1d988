//! Tells when the request rate has stopped moving.

use std::collections::VecDeque;

use isobench_analysis::stats::{Trend, mean};

const MAX_SLOPE: f64 = 0.01;
const MAX_SCATTER_SLOPE: f64 = 0.025;
/// A relative slope above this counts as rising.
const RISING: f64 = 0.0001;

/// The last so many values.
pub(crate) struct Recent {
    values: VecDeque<f64>,
    capacity: usize,
}

impl Recent {
    pub fn new(capacity: u32) -> Self {
        Self { values: VecDeque::new(), capacity: capacity.max(1) as usize }
    }

    pub fn push(&mut self, value: f64) -> &[f64] {
        if self.is_full() {
            self.values.pop_front();
        }
        self.values.push_back(value);
        self.values()
    }

    pub fn values(&mut self) -> &[f64] {
        self.values.make_contiguous()
    }

    pub fn is_full(&self) -> bool {
        self.values.len() == self.capacity
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Motion {
    Steady,
    Unsteady,
    /// Most of the window has moved this way.
    Rising,
    Falling,
}

pub(super) struct Convergence {
    rates: Recent,
    scatters: Recent,
    slopes: Recent,
}

impl Convergence {
    pub fn new(window: u32) -> Self {
        Self { rates: Recent::new(window), scatters: Recent::new(window), slopes: Recent::new(window) }
    }

    pub fn push(&mut self, rps: f64) -> Motion {
        if rps <= 0.0 {
            return Motion::Falling;
        }
        let trend = Trend::fit(self.rates.push(rps));
        let slope = trend.slope / trend.mean;
        let scatter = mean(&trend.residuals.iter().map(|residual| residual.abs()).collect::<Vec<_>>());
        let scatter_slope = Trend::fit(self.scatters.push(scatter)).slope / trend.mean;
        let balance: i64 =
            self.slopes.push(slope).iter().map(|slope| if *slope > RISING { 1 } else { -1 }).sum();
        let streak = self.slopes.capacity as i64 / 2;
        if balance > streak && slope > RISING {
            Motion::Rising
        } else if balance < -streak && slope < -RISING {
            Motion::Falling
        } else if self.rates.is_full() && slope.abs() <= MAX_SLOPE && scatter_slope.abs() <= MAX_SCATTER_SLOPE
        {
            Motion::Steady
        } else {
            Motion::Unsteady
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(rate: impl Fn(f64) -> f64) -> Option<Motion> {
        let mut convergence = Convergence::new(15);
        (0..40).map(|second| convergence.push(rate(second.into()))).collect::<Vec<_>>().pop()
    }

    #[test]
    fn a_slow_drift_is_not_steady() {
        assert_eq!(after(|_| 2000.0), Some(Motion::Steady));
        assert_eq!(after(|second| 2000.0 + 2.0 * second), Some(Motion::Rising));
        assert_eq!(after(|second| 2000.0 - 2.0 * second), Some(Motion::Falling));
    }

    #[test]
    fn a_stall_is_not_steady_on_the_strength_of_earlier_seconds() {
        assert_eq!(after(|second| if second < 30.0 { 2000.0 } else { 0.0 }), Some(Motion::Falling));
    }
}
