//! What the solver refuses, so that a damaged file fails at once and by name.

use std::collections::BTreeMap;

use isobench_results::tune::{Series, TuneResult};

use super::TuneRequest;
use super::classic::count_vrates;

/// The kernel's ceiling, in percent.
pub const MAX_VRATE: f64 = 10_000.0;
/// Fitting aMOF takes time in proportion to the samples and to the fourth power of the vrates.
const MAX_SAMPLES: usize = 250;
const MAX_VRATES: usize = 101;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SolveError {
    #[error(
        "the series {0} is not stored; collect it by running iocost-tune on a file with the iocost-qos job"
    )]
    NotStored(String),
    #[error(
        "the series {series:?} has {samples} samples at {vrates} vrates; \
         solve a sweep with at most {MAX_SAMPLES} samples at {MAX_VRATES} vrates"
    )]
    TooManySamples { series: String, samples: usize, vrates: usize },
    #[error(
        "the series {series:?} has {y:?} at vrate {x:?}, which no probe gives; restore the file from a copy"
    )]
    BadSample { series: String, x: f64, y: f64 },
    #[error("the samples of the series {0:?} are too extreme to fit; restore the file from a copy")]
    Overflow(String),
    #[error("the isolation threshold {0:?} is not a fraction; restore the file from a copy")]
    BadThreshold(f64),
}

pub fn check_samples(request: &TuneRequest, result: &TuneResult) -> Result<(), SolveError> {
    if !(result.isol_thr.is_finite() && result.isol_thr >= 0.0) {
        return Err(SolveError::BadThreshold(result.isol_thr));
    }
    let mut asked_for = request.extra_series.iter().map(ToString::to_string);
    if let Some(name) = asked_for.find(|name| !result.data.contains_key(name)) {
        return Err(SolveError::NotStored(name));
    }
    for (name, series) in &result.data {
        let samples = series.samples();
        if let Some(bad) = samples.iter().find(|p| !((0.0..=MAX_VRATE).contains(&p.x) && p.y.is_finite())) {
            return Err(SolveError::BadSample { series: name.clone(), x: bad.x, y: bad.y });
        }
        let vrates = count_vrates(&samples);
        if samples.len() > MAX_SAMPLES || vrates > MAX_VRATES {
            return Err(SolveError::TooManySamples { series: name.clone(), samples: samples.len(), vrates });
        }
    }
    Ok(())
}

/// JSON has no infinity, so a curve that overflowed would make the file unreadable.
pub fn check_curves(fitted: &BTreeMap<String, Series>) -> Result<(), SolveError> {
    let is_finite =
        |series: &Series| series.error.is_finite() && series.lines.points.iter().all(|p| p.y.is_finite());
    match fitted.iter().find(|(_, series)| !is_finite(series)) {
        Some((name, _)) => Err(SolveError::Overflow(name.clone())),
        None => Ok(()),
    }
}
