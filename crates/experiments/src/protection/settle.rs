//! Waits for the service to be steady at its rate, so that what follows is the hog's doing.

use isobench_analysis::stats::Trend;
use isobench_model::event::Step;
use isobench_model::sample::Group;
use isobench_model::units::{Bytes, Span};

use super::setting::HogSetting;
use crate::Retryable;
use crate::error::ExperimentError;
use crate::session::Session;
use crate::sizing::Recent;

/// The most drift over the whole window, relative to the mean: 0.25% a second at the standard 15 seconds.
const MAX_DRIFT: f64 = 0.0375;
const MAX_SCATTER_SLOPE: f64 = 0.025;
/// How far the rate may be from the wanted one, as a share of the full rate.
const RATE_TOLERANCE: f64 = 0.025;

struct Steadiness {
    values: Recent,
    scatters: Recent,
}

impl Steadiness {
    fn new(window: u32) -> Self {
        Self { values: Recent::new(window), scatters: Recent::new(window) }
    }

    /// The window's mean, if it is steady.
    fn push(&mut self, value: f64) -> Option<f64> {
        let trend = Trend::fit(self.values.push(value));
        let scatter = trend.residuals.iter().map(|residual| residual * residual).sum::<f64>().sqrt();
        let scatter_slope = Trend::fit(self.scatters.push(scatter)).slope;
        let drift = trend.slope * trend.residuals.len() as f64;
        let steady =
            drift.abs() <= MAX_DRIFT * trend.mean && scatter_slope.abs() <= MAX_SCATTER_SLOPE * trend.mean;
        (self.values.is_full() && steady).then_some(trend.mean)
    }
}

/// A service that did not settle in time.
pub(super) struct Unsettled {
    /// Whether the service reached its rate, so that only its memory was restless.
    pub is_at_rate: bool,
    pub cause: Retryable,
}

pub(super) fn settle(
    session: &mut Session,
    setting: HogSetting,
    footprint: Bytes,
    timeout_seconds: u32,
) -> Result<Option<Unsettled>, ExperimentError> {
    session.set_load(setting.config, setting.load(footprint))?;
    session.recorder.step(Step::Settling(footprint));
    let window = session.profile().protection.settle_window_seconds;
    let (mut rates, mut memory) = (Steadiness::new(window), Steadiness::new(window));
    let tolerance = RATE_TOLERANCE * f64::from(setting.config.rps_max);
    let deadline = session.now().plus(timeout_seconds.into());
    while session.now() < deadline {
        let sample = session.tick_alive()?;
        let (rate, usage) =
            (rates.push(sample.rps()), memory.push(sample.groups[Group::WORKLOAD].memory.as_f64()));
        if usage.is_some() && rate.is_some_and(|rate| (rate - setting.rps).abs() <= tolerance) {
            return Ok(None);
        }
    }
    let reached = Trend::fit(rates.values.values()).mean;
    let cause = Retryable::Unsettled { wanted: setting.rps, seconds: timeout_seconds, reached };
    Ok(Some(Unsettled { is_at_rate: reached >= setting.rps - tolerance, cause }))
}

pub(super) fn hold_baseline(session: &mut Session) -> Result<Span, ExperimentError> {
    session.recorder.step(Step::Baseline);
    let start = session.now();
    while session.now().seconds_since(start) < session.profile().protection.baseline_seconds.into() {
        session.tick_alive()?;
    }
    Ok(Span(start, session.now()))
}
