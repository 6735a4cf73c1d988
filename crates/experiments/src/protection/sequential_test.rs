//! Counts a footprint's slow seconds beside the hog, and tells when the outcome is known.

/// Slow seconds come in runs of about this many, so each says only this share of what it would alone.
const CLUMP: f64 = 3.0;
/// A beta prior on the share of slow seconds: most footprints have next to none, or a great many.
const PRIOR_SLOW: f64 = 0.3;
const PRIOR_FAST: f64 = 1.5;
/// A trial ends early once the chance that its whole window would pass is beyond one of these.
const SURE_PASS: f64 = 0.9;
const SURE_FAIL: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopRule {
    WholeWindow,
    /// The trial ends once too many seconds were slow.
    UntilFailed,
    /// The trial ends once the outcome is all but sure. A pass takes at least this many seconds.
    UntilSettled(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SequentialTest {
    stop_rule: StopRule,
    window: u64,
    allowed: u64,
    /// The seconds since the hog began to swap.
    pub scored: u64,
    pub slow: u64,
    /// The slow seconds in which iocost held the service back.
    pub throttled: u64,
}

impl SequentialTest {
    /// `percent` of `window` seconds may be slow.
    pub fn new(window: u32, percent: f64, stop_rule: StopRule) -> Self {
        let allowed = (f64::from(window) * percent / 100.0).ceil() as u64;
        Self { stop_rule, window: window.into(), allowed, scored: 0, slow: 0, throttled: 0 }
    }

    pub fn has_failed(&self) -> bool {
        match self.stop_rule {
            StopRule::WholeWindow => false,
            StopRule::UntilFailed => self.slow > self.allowed,
            StopRule::UntilSettled(_) => self.slow > 0 && self.chance_of_passing() < SURE_FAIL,
        }
    }

    pub fn is_decided(&self) -> bool {
        let has_passed = matches!(self.stop_rule, StopRule::UntilSettled(least)
            if self.scored >= least.into() && self.chance_of_passing() > SURE_PASS);
        self.scored >= self.window || has_passed || self.has_failed()
    }

    /// The chance that the rest of the window stays within the allowance: a beta-binomial tail.
    fn chance_of_passing(&self) -> f64 {
        let Some(spare) = self.allowed.checked_sub(self.slow) else { return 0.0 };
        let left = self.window.saturating_sub(self.scored);
        let slow = PRIOR_SLOW + self.slow as f64 / CLUMP;
        let fast = PRIOR_FAST + self.scored.saturating_sub(self.slow) as f64 / CLUMP;
        let mut term: f64 =
            (0..left).map(|second| (fast + second as f64) / (slow + fast + second as f64)).product();
        let mut chance = term;
        for count in 0..spare.min(left) {
            let (count, rest) = (count as f64, (left - count) as f64);
            term *= rest * (slow + count) / ((count + 1.0) * (fast + rest - 1.0));
            chance += term;
        }
        chance
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(scored: u64, slow: u64, stop_rule: StopRule) -> SequentialTest {
        SequentialTest { scored, slow, ..SequentialTest::new(200, 5.0, stop_rule) }
    }

    #[test]
    fn only_clear_cases_end_early() {
        let outcome = |scored, slow| {
            let test = after(scored, slow, StopRule::UntilSettled(45));
            test.is_decided().then(|| !test.has_failed())
        };
        assert_eq!([outcome(44, 0), outcome(45, 0)], [None, Some(true)]);
        assert_eq!([outcome(2, 1), outcome(5, 5)], [None, Some(false)]);
        assert_eq!([outcome(100, 5), outcome(199, 11), outcome(200, 10)], [None, Some(false), Some(true)]);
        assert!(!after(199, 0, StopRule::UntilFailed).is_decided());
        assert!(!after(199, 199, StopRule::WholeWindow).is_decided());
    }

    #[test]
    fn the_chances_add_up_to_one() {
        assert!((after(195, 3, StopRule::WholeWindow).chance_of_passing() - 1.0).abs() < 1e-12);
    }
}
