//! Keeps the protecting solutions below any that failed on a kernel.

use isobench_model::baseline::ModelCheck;
use isobench_model::dist::ReadWrite;
use isobench_model::search::Search;
use isobench_model::tune::Measurements;
use isobench_model::verification::Verification;

use super::choice::Choice;
use super::cliff::MARGIN;
use super::curve::{VrateSpan, round};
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

/// The scale of writes at which iocost paces a buffered writer, on a disk that writes slowly beside reads.
pub fn paced_scale(checks: &[ModelCheck], search: &Search) -> Option<f64> {
    ModelCheck::write_speed_beside_reads(checks).map(|speed| round(100.0 * MARGIN * speed).max(search.floor))
}

/// That scale, if such a writer has outrun the disk. No step short of it helps. With one scale it would starve the reads,
/// so it takes a search for two.
pub fn paced_writes(measured: &Measurements, all: &[Verification]) -> Option<f64> {
    let search = measured.search.as_ref().filter(|search| search.read_vrate.is_some())?;
    let was_outrun = failures::standing(measured, all).iter().any(|failure| failure.was_outrun);
    paced_scale(&measured.model_checks, search).filter(|_| was_outrun)
}

pub fn lowered(vrate: f64, failure: f64) -> f64 {
    vrate.min(round(BACK_OFF * failure))
}

/// The interval only widens: a failure says little of where the limit is.
pub fn below(failure: f64, most: Option<f64>, mut choice: Choice) -> Choice {
    let vrate = lowered(choice.vrates.high, failure).min(most.unwrap_or(f64::MAX));
    choice.vrates = VrateSpan::point(vrate);
    choice.uncertainty = choice.uncertainty.map(|uncertainty| uncertainty.including(vrate));
    choice
}
