//! Keeps the protecting solutions below any that failed on a kernel.

use isobench_model::tune::Measurements;
use isobench_model::verification::Verification;

use super::choice::Choice;
use super::curve::VrateSpan;
use crate::failures::{self, Cause};

/// The share of a failed vrate that is tried next.
const BACK_OFF: f64 = 0.85;

/// The lowest vrate that a verification found too generous.
pub fn lowest_failure(measured: &Measurements, all: &[Verification]) -> Option<f64> {
    let failures = failures::standing(measured, all).into_iter();
    failures.filter(|each| each.cause == Cause::TooGenerous).map(|each| 100.0 * each.scale).reduce(f64::min)
}

/// The interval only widens: a failure says little of where the limit is.
pub fn below(failure: f64, mut choice: Choice) -> Choice {
    let vrate = choice.vrates.high.min((100.0 * BACK_OFF * failure).round() / 100.0);
    choice.vrates = VrateSpan::point(vrate);
    choice.uncertainty = choice.uncertainty.map(|uncertainty| uncertainty.including(vrate));
    choice
}
