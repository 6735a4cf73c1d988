//! Whether one footprint stays protected beside the hog.

use isobench_analysis::study::{Timeline, isolation};
use isobench_results::records::HogRecord;
use isobench_results::units::{Bytes, Span, UnixTime};

use super::hog_run::{self, Until};
use super::tally::{Patience, Tally};
use super::{Criterion, Stage, settle};
use crate::error::BenchError;
use crate::session::Session;

pub(crate) struct Verdict {
    pub passed: bool,
    /// What the hog's runs scored at the criterion's percentile, unless they were cut short.
    pub scored: Option<(HogRecord, f64)>,
    pub finding: String,
}

impl Verdict {
    fn cut_short(finding: String) -> Self {
        Self { passed: false, scored: None, finding }
    }
}

pub(crate) struct Prober<'a> {
    stage: Stage,
    criterion: &'a Criterion,
    /// Held once, by the first footprint that settles.
    pub(super) base_period: Option<Span>,
}

impl<'a> Prober<'a> {
    pub fn new(stage: Stage, criterion: &'a Criterion) -> Self {
        Self { stage, criterion, base_period: None }
    }

    /// Judges `window` seconds of swapping, and records the trial.
    pub fn try_footprint(
        &mut self,
        session: &mut Session,
        footprint: Bytes,
        window: u32,
        patience: Patience,
    ) -> Result<Verdict, BenchError> {
        let start = session.now();
        let verdict = match self.watch(session, footprint, window, patience) {
            Err(BenchError::Spoiled(cause)) => Verdict::cut_short(cause),
            outcome => outcome?,
        };
        session.conclude_trial(start, footprint, verdict.passed, verdict.finding.clone());
        Ok(verdict)
    }

    fn watch(
        &mut self,
        session: &mut Session,
        footprint: Bytes,
        window: u32,
        patience: Patience,
    ) -> Result<Verdict, BenchError> {
        let profile = session.profile().protection;
        let Criterion { percentile, threshold } = self.criterion;
        let mut tally = Tally::new(window, percentile.parse().unwrap_or(0.0), patience);
        let (start, mut runs) = (session.now(), Vec::new());
        // A hog that is killed early is replaced, so that no footprint passes on a few seconds.
        while !tally.is_decided() {
            settle::settle(session, self.stage, footprint, profile.tune_settle_timeout_seconds)?;
            if self.base_period.is_none() {
                self.base_period = Some(baseline(session)?);
            }
            let (timeout_seconds, slow_rps) = (profile.tune_timeout_seconds, threshold * self.stage.rps);
            let run = hog_run::run(
                session,
                self.stage,
                Until::Decided { tally: &mut tally, timeout_seconds, slow_rps },
            )?;
            if let Some(failure) = run.failed {
                return Ok(Verdict::cut_short(failure.2));
            }
            runs.push(run);
        }

        let base_period = self.base_period.unwrap_or_default();
        let record =
            HogRecord { period: Span(start, session.now()), base_period, base_rps: self.stage.rps, runs };
        let isol = isolation(&record, &Timeline::new(session.samples())).get(percentile).unwrap_or(0.0);
        if tally.has_failed() {
            let finding = format!("{} s below {:.0}% of the rate", tally.slow, 100.0 * threshold);
            // Slow seconds before the hog swapped count against the footprint, but not in its score.
            let explains_itself = tally.scored > 0 && isol < *threshold;
            return Ok(Verdict { passed: false, scored: explains_itself.then_some((record, isol)), finding });
        }
        let finding = format!("isol-{percentile} {:.1}%", 100.0 * isol);
        Ok(Verdict { passed: isol >= *threshold, scored: Some((record, isol)), finding })
    }
}

/// The seconds that have just shown the service to be settled serve as well as new ones.
fn baseline(session: &mut Session) -> Result<Span, BenchError> {
    let (now, window) = (session.now(), session.profile().protection.settle_window_seconds);
    match session.is_adaptive {
        true => Ok(Span(UnixTime(now.0.saturating_sub(window.into())), now)),
        false => settle::hold_baseline(session),
    }
}
