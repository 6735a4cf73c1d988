//! Keeps the protecting solutions below any that failed on a kernel.

use isobench_model::dist::ReadWrite;
use isobench_model::tune::Measurements;
use isobench_model::verification::Verification;

use super::choice::Choice;
use super::curve::VrateSpan;
use crate::failures::{self, Cause};

/// The share of a failed vrate that is tried next.
const BACK_OFF: f64 = 0.85;

/// The lowest vrate that a verification found too generous, for reads and for writes. Where both have one scale, it is
/// that of writes.
pub fn lowest_failures(measured: &Measurements, all: &[Verification]) -> ReadWrite<Option<f64>> {
    let failures = failures::standing(measured, all);
    let ReadWrite(reads, writes) = ReadWrite::from_fn(|direction| {
        let generous = failures.iter().filter(|each| each.cause == Cause::TooGenerous(direction));
        generous.map(|each| 100.0 * each.scale).reduce(f64::min)
    });
    match measured.search.as_ref().and_then(|search| search.read_vrate) {
        Some(_) => ReadWrite(reads, writes),
        None => ReadWrite(None, reads.into_iter().chain(writes).reduce(f64::min)),
    }
}

pub fn lowered(vrate: f64, failure: f64) -> f64 {
    vrate.min((100.0 * BACK_OFF * failure).round() / 100.0)
}

/// The interval only widens: a failure says little of where the limit is.
pub fn below(failure: f64, mut choice: Choice) -> Choice {
    let vrate = lowered(choice.vrates.high, failure);
    choice.vrates = VrateSpan::point(vrate);
    choice.uncertainty = choice.uncertainty.map(|uncertainty| uncertainty.including(vrate));
    choice
}
