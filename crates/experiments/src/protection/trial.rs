//! Whether one footprint stays protected beside the hog.

use isobench_analysis::study::{Timeline, isolation};
use isobench_model::extension::WarningKind;
use isobench_model::percentile::Criterion;
use isobench_model::records::HogRecord;
use isobench_model::rig::OUT_OF_SWAP;

use isobench_model::search::Outcome;
use isobench_model::units::{Bytes, Span, UnixTime};

use super::hog_run::{self, Until};
use super::sequential_test::{SequentialTest, StopRule};
use super::setting::HogSetting;
use super::settle::{self, Unsettled};
use crate::error::ExperimentError;
use crate::session::Session;

pub(super) struct TrialResult {
    pub outcome: Outcome,
    /// What the hog's runs scored at the criterion's percentile, unless they were cut short.
    pub scored: Option<(HogRecord, f64)>,
    pub finding: String,
}

impl TrialResult {
    fn cut_short(outcome: Outcome, finding: String) -> Self {
        Self { outcome, scored: None, finding }
    }
}

pub(super) struct Prober {
    setting: HogSetting,
    criterion: Criterion,
    settle_timeout_seconds: u32,
    /// Run the hog even beside a service that is short of its rate alone.
    pub runs_if_unsettled: bool,
    /// The baseline is held once, by the first footprint that settles.
    pub base_period: Option<Span>,
}

impl Prober {
    pub fn new(setting: HogSetting, criterion: Criterion, settle_timeout_seconds: u32) -> Self {
        Self { setting, criterion, settle_timeout_seconds, runs_if_unsettled: false, base_period: None }
    }

    /// Judges `window` seconds of swapping, and records the trial. One that cannot tell is tried again.
    pub fn try_footprint(
        &mut self,
        session: &mut Session,
        footprint: Bytes,
        window: u32,
        stop_rule: StopRule,
    ) -> Result<TrialResult, ExperimentError> {
        let start = session.now();
        let mut result = self.judge(session, footprint, window, stop_rule)?;
        if result.outcome == Outcome::CouldNotTell {
            session
                .recorder
                .warn(WarningKind::Retried, format!("a trial was tried again, since {}", result.finding));
            result = self.judge(session, footprint, window, stop_rule)?;
        }
        session.conclude_trial(
            start,
            footprint,
            result.outcome == Outcome::Protected,
            result.finding.clone(),
        );
        Ok(result)
    }

    /// No failure counts where swap ran out.
    fn judge(
        &mut self,
        session: &mut Session,
        footprint: Bytes,
        window: u32,
        stop_rule: StopRule,
    ) -> Result<TrialResult, ExperimentError> {
        let first_sample = session.recorder.samples().len();
        let result = match self.watch(session, footprint, window, stop_rule) {
            Err(ExperimentError::Retryable(cause)) => {
                TrialResult::cut_short(Outcome::CouldNotTell, cause.to_string())
            }
            outcome => outcome?,
        };
        let mut deaths = session.recorder.samples()[first_sample..].iter().flat_map(|sample| &sample.deaths);
        let ran_out = deaths.any(|death| death.cause == OUT_OF_SWAP);
        Ok(match result.outcome != Outcome::Protected && ran_out {
            true => TrialResult::cut_short(
                Outcome::CouldNotTell,
                "swap ran out; give the machine more".to_owned(),
            ),
            false => result,
        })
    }

    fn watch(
        &mut self,
        session: &mut Session,
        footprint: Bytes,
        window: u32,
        stop_rule: StopRule,
    ) -> Result<TrialResult, ExperimentError> {
        let timeout_seconds = session.profile().protection.tune_timeout_seconds;
        let Criterion { percentile, threshold } = self.criterion;
        let mut test = SequentialTest::new(window, percentile.percent(), stop_rule);
        let (start, mut runs) = (session.now(), Vec::new());
        // A hog that is killed early is replaced, so that no footprint passes on a few seconds.
        while !test.is_decided() {
            match settle::settle(session, self.setting, footprint, self.settle_timeout_seconds)? {
                Some(Unsettled { is_at_rate, cause }) if !self.runs_if_unsettled && !is_at_rate => {
                    let outcome = if runs.is_empty() { Outcome::Starved } else { failure(&test) };
                    return Ok(TrialResult::cut_short(outcome, cause.to_string()));
                }
                _ if self.base_period.is_none() => self.base_period = Some(baseline(session)?),
                _ => {}
            }
            let until =
                Until::Decided { test: &mut test, timeout_seconds, slow_rps: threshold * self.setting.rps };
            let run = hog_run::run(session, self.setting, until)?;
            if let Some(death) = run.failed {
                return Ok(TrialResult::cut_short(failure(&test), death.2));
            }
            runs.push(run);
        }

        let base_period = self.base_period.unwrap_or_default();
        let record =
            HogRecord { period: Span(start, session.now()), base_period, base_rps: self.setting.rps, runs };
        let isol =
            isolation(&record, &Timeline::new(session.recorder.samples())).get(percentile).unwrap_or(0.0);
        if test.has_failed() {
            let finding = format!("{} s below {:.0}% of the rate", test.slow, 100.0 * threshold);
            // Slow seconds before the hog swapped count against the footprint, but not in its score.
            let explains_itself = test.scored > 0 && isol < threshold;
            let scored = explains_itself.then_some((record, isol));
            return Ok(TrialResult { outcome: failure(&test), scored, finding });
        }
        let outcome = if isol >= threshold { Outcome::Protected } else { failure(&test) };
        let finding = format!("isol-{percentile} {:.1}%", 100.0 * isol);
        Ok(TrialResult { outcome, scored: Some((record, isol)), finding })
    }
}

/// Whether iocost or the hog is to blame for most of the slow seconds.
fn failure(test: &SequentialTest) -> Outcome {
    if 2 * test.throttled > test.slow { Outcome::Starved } else { Outcome::Disturbed }
}

fn baseline(session: &mut Session) -> Result<Span, ExperimentError> {
    let (now, window) = (session.now(), session.profile().protection.settle_window_seconds);
    match session.takes_shortcuts() {
        true => Ok(Span(UnixTime(now.0.saturating_sub(window.into())), now)),
        false => settle::hold_baseline(session),
    }
}
