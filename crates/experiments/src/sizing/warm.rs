//! The short search: from the last answer, in growing strides, until a footprint that passes lies
//! one refining step below one that fails.

use super::rounds::{Rounds, Rules, SUPPORTED_RATE, Sizing};
use crate::error::ExperimentError;

/// Where the first search starts, and where any gives up, in multiples of the memory target.
const FIRST_GUESS: f64 = 1.5;
const SMALLEST: f64 = 0.5;

pub(super) fn search(rounds: &mut Rounds) -> Result<Sizing, ExperimentError> {
    let profile = rounds.session.profile();
    let (target, growth) = (profile.memory.target, 1.0 / profile.sizing.refine_step);
    let rules = Rules {
        time: rounds.slowed(profile.sizing.refine, 2),
        pass_above: SUPPORTED_RATE,
        early_pass: false,
    };
    let range = rounds.config.max_footprint;

    // Footprints lie on the rungs of one ladder, the same for every search.
    let rung_of = |multiple: f64| multiple.log(growth);
    let (bottom, top) =
        (rung_of(SMALLEST).floor() as i32, rung_of(range.as_f64() / target.as_f64()).ceil() as i32);
    let (guess, first_stride) = match rounds.session.likely_footprint {
        Some(last) => (last.as_f64() / target.as_f64(), 1),
        None => (FIRST_GUESS, 2),
    };
    let mut rung = (rung_of(guess).round() as i32).min(top).max(bottom);
    let mut passed: Option<(i32, Sizing)> = None;
    let mut failed: Option<i32> = None;
    let mut tried = 0u32;
    loop {
        let stride = first_stride << tried.saturating_sub(1).min(8);
        tried += 1;
        let round = rounds.at_full_rate(target.scaled(growth.powi(rung)).min(range), rules)?;
        if round.rate > SUPPORTED_RATE {
            passed = Some((rung, round));
        } else {
            failed = Some(rung);
        }
        rung = match (passed, failed) {
            (Some((low, sizing)), high) if low >= top || high == Some(low + 1) => return Ok(sizing),
            (Some((low, _)), Some(high)) => low + (high - low) / 2,
            (Some(_), None) => (rung + stride).min(top),
            (None, _) if rung == bottom => return Err(round.unsupportable(rounds.session)),
            (None, _) => (rung - stride).max(bottom),
        };
    }
}
