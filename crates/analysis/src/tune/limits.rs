//! What the solver refuses, so that a damaged file fails at once and by name.

use std::collections::BTreeMap;

use isobench_model::iocost::Qos;
use isobench_model::series::{Series, SeriesName};
use isobench_model::tune::Measurements;

use super::Rules;

/// The kernel's ceiling, in percent.
pub const MAX_VRATE: f64 = Qos::MAX_VRATE;
/// About 200 merged runs give this many samples, which take seconds to fit.
const MAX_SAMPLES: usize = 5000;
const MAX_RUNGS: u32 = 1000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SolveError {
    #[error(
        "the series {0} is not stored, and the file has no iocost-qos job to collect it from; \
         solve the file of the original run"
    )]
    NotStored(SeriesName),
    #[error("the series {series:?} has {samples} samples; solve or merge at most {MAX_SAMPLES} probes")]
    TooManySamples { series: String, samples: usize },
    #[error(
        "the series {series:?} has {y:?} at scale {x:?}, which no probe gives; restore the file from a copy"
    )]
    BadSample { series: String, x: f64, y: f64 },
    #[error("the samples of the series {0:?} are too extreme to fit; restore the file from a copy")]
    Overflow(String),
    #[error("the isolation threshold {0:?} is not a fraction; restore the file from a copy")]
    BadThreshold(f64),
    #[error("a probe cannot try {0} footprints; restore the file from a copy")]
    BadLadder(u32),
    #[error("the trials of the search hold figures that no run gives; restore the file from a copy")]
    BadSearch,
    #[error(
        "the classic solver needs the curves of a sweep, and this result is from a search for the cliff; \
         leave --solver out, or measure a new file with tune --sweep"
    )]
    ClassicSearch,
}

pub fn check_samples(rules: &Rules, measured: &Measurements) -> Result<(), SolveError> {
    if !(measured.criterion.threshold.is_finite() && measured.criterion.threshold >= 0.0) {
        return Err(SolveError::BadThreshold(measured.criterion.threshold));
    }
    if let Some(ladder) = measured.ladder.filter(|ladder| !(1..=MAX_RUNGS).contains(&ladder.rungs)) {
        return Err(SolveError::BadLadder(ladder.rungs));
    }
    if let Some(search) = &measured.search {
        let is_vrate = |vrate: f64| vrate > 0.0 && vrate <= MAX_VRATE;
        let is_sound = is_vrate(search.floor)
            && search.ceiling.is_none_or(is_vrate)
            && search.read_vrate.is_none_or(is_vrate)
            && search.write_ceiling.is_none_or(is_vrate)
            && search.memory.0 > 0
            && search.trials.len() <= MAX_SAMPLES
            && search.scaled().all(|(vrate, _)| is_vrate(vrate));
        if !is_sound {
            return Err(SolveError::BadSearch);
        }
    }
    if let Some(name) = rules.extra_series.iter().find(|name| !measured.samples.contains_key(name)) {
        return Err(SolveError::NotStored(*name));
    }
    for (name, samples) in &measured.samples {
        if let Some(bad) = samples.iter().find(|p| !((0.0..=MAX_VRATE).contains(&p.x) && p.y.is_finite())) {
            return Err(SolveError::BadSample { series: name.to_string(), x: bad.x, y: bad.y });
        }
        if samples.len() > MAX_SAMPLES {
            return Err(SolveError::TooManySamples { series: name.to_string(), samples: samples.len() });
        }
    }
    Ok(())
}

/// JSON has no infinity, so a curve that overflowed would make the file unreadable.
pub fn check_curves(fitted: &BTreeMap<SeriesName, Series>) -> Result<(), SolveError> {
    let is_finite =
        |series: &Series| series.error.is_finite() && series.lines.points.iter().all(|p| p.y.is_finite());
    match fitted.iter().find(|(_, series)| !is_finite(series)) {
        Some((name, _)) => Err(SolveError::Overflow(name.to_string())),
        None => Ok(()),
    }
}
