//! Keeps the protecting solutions below any that failed on a kernel.

use isobench_model::iocost::Model;
use isobench_model::verification::Verification;

use super::choice::Choice;
use super::curve::Window;

/// The share of a failed vrate that is tried next.
const BACK_OFF: f64 = 0.85;

/// The lowest pinned vrate of this base model whose latest verification found it too generous.
pub fn lowest_failure(base: Model, all: &[Verification]) -> Option<f64> {
    let failed = all.iter().enumerate().filter(|(place, tried)| {
        tried.was_too_generous()
            && tried.params.model == base.scaled(tried.scale_factor)
            && tried.params.qos.min == tried.params.qos.max
            && all[place + 1..].iter().all(|later| later.params != tried.params)
    });
    failed.map(|(_, tried)| 100.0 * tried.scale_factor).reduce(f64::min)
}

/// The interval only widens: a failure says little of where the limit is.
pub fn below(failure: f64, mut choice: Choice) -> Choice {
    let vrate = choice.vrates.high.min((100.0 * BACK_OFF * failure).round() / 100.0);
    choice.vrates = Window::point(vrate);
    choice.uncertainty = choice.uncertainty.map(|uncertainty| uncertainty.including(vrate));
    choice
}
