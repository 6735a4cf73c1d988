//! The standard search: up in fifths of the range, bisect, then down in small steps.

use isobench_model::units::Bytes;

use super::rounds::{Rounds, Rules, SUPPORTED_RATE, Sizing};
use crate::error::ExperimentError;

const UP_STEPS: u32 = 5;
const UP_RATE: f64 = 0.75;
const BISECT_RATE: f64 = 0.9;
/// The widths at which a bisection ends, as shares of the range.
const BISECT_WIDTH: f64 = 0.05;
const AVAILABLE_MEMORY_WIDTH: f64 = 0.1;
/// Bounds a bisection whose retests keep flipping.
const MAX_BISECT_PASSES: u32 = 8;

pub(super) fn search(rounds: &mut Rounds, max_usage: Option<Bytes>) -> Result<Sizing, ExperimentError> {
    let start = rough_limit(rounds, BISECT_WIDTH)?.footprint;
    let profile = rounds.session.profile().sizing;
    let rules =
        Rules { time: rounds.slowed(profile.refine, 2), pass_above: SUPPORTED_RATE, early_pass: false };
    let mut footprint = start;
    loop {
        let round = rounds.at_full_rate(footprint, rules)?;
        if round.rate > SUPPORTED_RATE || max_usage.is_some_and(|max| round.usage > max) {
            return Ok(round);
        }
        footprint = footprint.scaled(profile.refine_step);
        if footprint < start.scaled(0.5) {
            return Err(round.unsupportable(rounds.session));
        }
    }
}

pub(super) fn usage_when_full(rounds: &mut Rounds) -> Result<Bytes, ExperimentError> {
    Ok(rough_limit(rounds, AVAILABLE_MEMORY_WIDTH)?.usage)
}

/// The round at the smallest footprint found too large, or at the top of the range if none is.
fn rough_limit(rounds: &mut Rounds, width: f64) -> Result<Sizing, ExperimentError> {
    let (range, time) = (rounds.config.max_footprint, rounds.session.profile().sizing.search);
    let rules = Rules { time: rounds.slowed(time, 4), pass_above: UP_RATE, early_pass: true };
    let mut step = 1;
    loop {
        let round = rounds.at_full_rate(range.scaled(f64::from(step) / f64::from(UP_STEPS)), rules)?;
        if round.rate <= UP_RATE {
            let rules = Rules { time: rounds.slowed(time, 2), pass_above: BISECT_RATE, ..rules };
            return bisect(rounds, rules, round, range.scaled(width));
        }
        if step == UP_STEPS {
            return Ok(round);
        }
        step += 1;
    }
}

/// Keeps every earlier bound, so that one which flips on its retest gives way to the one before.
fn bisect(rounds: &mut Rounds, rules: Rules, top: Sizing, width: Bytes) -> Result<Sizing, ExperimentError> {
    let mut fits: Vec<Sizing> = Vec::new();
    let mut too_large: Vec<Sizing> = Vec::new();
    for _ in 0..MAX_BISECT_PASSES {
        let mut last_fitted = None;
        loop {
            let low = fits.last().map_or(Bytes(0), |round| round.footprint);
            let high = too_large.last().unwrap_or(&top).footprint;
            if high - low < width {
                break;
            }
            let round = rounds.at_full_rate((low + high).scaled(0.5), rules)?;
            let fitted = *last_fitted.insert(round.rate > BISECT_RATE);
            if fitted { &mut fits } else { &mut too_large }.push(round);
        }
        let Some(last_fitted) = last_fitted else { break };
        let Some(other_bound) = if last_fitted { &mut too_large } else { &mut fits }.pop() else { break };
        let round = rounds.at_full_rate(other_bound.footprint, rules)?;
        let fitted = round.rate > BISECT_RATE;
        if fitted { &mut fits } else { &mut too_large }.push(round);
        if fitted != last_fitted {
            break;
        }
    }
    Ok(too_large.pop().unwrap_or(top))
}
