//! The service beside the hog, at the footprint that a solution claims to protect.

use isobench_model::dist::OffOn;
use isobench_model::extension::WarningKind;
use isobench_model::profile::Profile;
use isobench_model::records::StorageRecord;
use isobench_model::search::{Outcome, ScaleTrial};
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::units::Seconds;
use isobench_model::verification::IsolationCheck;

use crate::error::ExperimentError;
use crate::protection::{StopRule, Trials, larger, smaller};
use crate::search;
use crate::session::Session;

/// The share of a sweep's aMOF to verify at. At aMOF itself, a sound solution would pass only about half of the time.
const FOOTPRINT_SHARE: f64 = 0.93;

pub(super) fn estimate(profile: &Profile) -> Seconds {
    Seconds(Trials::wear_estimate(profile).0 + Trials::estimate(profile, profile.protection.tune_seconds).0)
}

pub(super) fn check(
    session: &mut Session,
    result: &TuneResult,
    solution: &Solution,
) -> Result<IsolationCheck, ExperimentError> {
    let profile = session.profile().clone();
    let criterion = result.measured.criterion;
    // Parameters from elsewhere claim no footprint, and are tried where a search would try them.
    let is_imported = result.measured.search.is_none() && result.measured.samples.is_empty();
    let searched = result.measured.search.as_ref().and_then(|search| search.footprint());
    let first = search::first_footprint(&profile);
    let largest = searched.map(|found| found.clamp(first, larger(first))).or(is_imported.then_some(first));
    let trials = Trials::new(session, &result.measured.base.model, criterion, largest);
    let claimed = match &result.measured.search {
        Some(search) => search.footprint().unwrap_or_default(),
        None if is_imported => trials.largest_footprint(),
        None => profile
            .memory
            .target
            .scaled(FOOTPRINT_SHARE * solution.adjusted_mem_offload_factor.unwrap_or(0.0)),
    };
    let footprint = claimed
        .max(profile.memory.share.scaled(StorageRecord::SMALLEST_OF_SHARE))
        .min(trials.largest_footprint());

    let recorded = session.record(|session| {
        let mut footprint = footprint;
        loop {
            let off = trials.wear_in(session, footprint)?;
            let window = profile.protection.tune_seconds;
            let on =
                trials.run(session, Some(solution.params()), footprint, window, StopRule::WholeWindow)?;
            let Some(smaller) = smaller(&profile, footprint).filter(|_| on.outcome == Outcome::Starved)
            else {
                return Ok(summarize_trials(session, OffOn { off: &off, on: &on }));
            };
            let text = format!(
                "the service was starved of IO at a footprint of {footprint}, so it went on at {smaller}; \
                 count on no more than that"
            );
            session.recorder.warn(WarningKind::SearchLimit, text);
            footprint = smaller;
        }
    })?;
    Ok(recorded.value)
}

pub(super) fn summarize_trials(session: &mut Session, trials: OffOn<&ScaleTrial>) -> IsolationCheck {
    for (word, trial) in [("on", trials.on), ("off", trials.off)] {
        if trial.isol.is_none() {
            session
                .recorder
                .warn(WarningKind::ProbeFailed, format!("no score with iocost {word}: {}", trial.finding));
        }
    }
    IsolationCheck {
        footprint: trials.on.footprint,
        isol: trials.map(|trial| trial.isol),
        seconds: trials.map(|trial| trial.seconds.clone()),
        passed: trials.on.outcome == Outcome::Protected,
        outcome: Some(trials.on.outcome),
        why_unscored: trials.on.isol.is_none().then(|| trials.on.finding.clone()),
    }
}
