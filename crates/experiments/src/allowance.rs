//! The part of a budget that a sweep or a search may spend.

use isobench_model::units::Seconds;

/// A budget, less what the other jobs take.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub budget: Seconds,
    pub for_sweep: Seconds,
    pub is_firm: bool,
    pub was_raised: bool,
}
