//! `mem-hog-tune`: the largest footprint that stays protected.

use isobench_analysis::study::{Timeline, isolation};
use isobench_results::records::{HogRecord, HogTuneRecord};
use isobench_results::units::{Bytes, Span};

use super::hog_run::{self, Until};
use super::{Criterion, Stage, Tuning, settle};
use crate::error::BenchError;
use crate::session::Session;

pub(super) fn search(
    session: &mut Session,
    stage: Stage,
    tuning: &Tuning,
) -> Result<HogTuneRecord, BenchError> {
    let Tuning { size_min, size_max, intervals, criterion } = tuning;
    let intervals = if size_min < size_max {
        intervals.unwrap_or(session.profile().protection.tune_intervals)
    } else {
        1
    };
    let start = session.now();
    let mut prober = Prober { stage, criterion, base_period: None };
    let (mut final_run, mut final_size) = (None, None);
    for index in 0..intervals {
        let footprint = *size_max - (*size_max - *size_min).scaled(f64::from(index) / f64::from(intervals));
        let trial_start = session.now();
        let verdict = match prober.try_footprint(session, footprint, index + 1 == intervals) {
            Err(BenchError::Spoiled(cause)) => Verdict::cut_short(cause),
            outcome => outcome?,
        };
        session.conclude_trial(trial_start, footprint, verdict.passed, verdict.finding);
        final_run = verdict.record.or(final_run);
        if verdict.passed {
            final_size = Some(footprint);
            break;
        }
    }
    Ok(HogTuneRecord {
        period: Span(start, session.now()),
        base_period: prober.base_period.unwrap_or_default(),
        isol_pct: criterion.percentile.clone(),
        isol_thr: criterion.threshold,
        final_run,
        final_size,
    })
}

struct Verdict {
    passed: bool,
    record: Option<HogRecord>,
    finding: String,
}

impl Verdict {
    fn cut_short(finding: String) -> Self {
        Self { passed: false, record: None, finding }
    }
}

struct Prober<'a> {
    stage: Stage,
    criterion: &'a Criterion,
    /// Held once, by the first footprint that settles.
    base_period: Option<Span>,
}

impl Prober<'_> {
    fn try_footprint(
        &mut self,
        session: &mut Session,
        footprint: Bytes,
        is_last: bool,
    ) -> Result<Verdict, BenchError> {
        let profile = session.profile().protection;
        let Criterion { percentile, threshold } = self.criterion;
        let needed = u64::from(profile.tune_seconds);
        let slow_allowed = (needed as f64 * percentile.parse().unwrap_or(0.0) / 100.0).ceil() as u64;

        let start = session.now();
        let mut runs = Vec::new();
        let (mut scored, mut slow) = (0, 0);
        // A hog that is killed early is replaced, so that no footprint passes on a few seconds.
        while scored < needed {
            settle::settle(session, self.stage, footprint, profile.tune_settle_timeout_seconds)?;
            if self.base_period.is_none() {
                self.base_period = Some(settle::hold_baseline(session)?);
            }
            let until = Until::Decided {
                seconds: needed - scored,
                timeout_seconds: profile.tune_timeout_seconds,
                slow_rps: threshold * self.stage.rps,
                slow_allowed: (!is_last).then(|| slow_allowed.saturating_sub(slow)),
            };
            let outcome = hog_run::run(session, self.stage, until)?;
            (scored, slow) = (scored + outcome.window_seconds, slow + outcome.slow_seconds);
            if let Some(failure) = outcome.run.failed {
                return Ok(Verdict::cut_short(failure.2));
            }
            if !is_last && slow > slow_allowed {
                return Ok(Verdict::cut_short(format!(
                    "{slow} s below {:.0}% of the rate",
                    100.0 * threshold
                )));
            }
            runs.push(outcome.run);
        }

        let base_period = self.base_period.unwrap_or_default();
        let record =
            HogRecord { period: Span(start, session.now()), base_period, base_rps: self.stage.rps, runs };
        let isol = isolation(&record, &Timeline::new(session.samples())).get(percentile).unwrap_or(0.0);
        Ok(Verdict {
            passed: isol >= *threshold,
            record: Some(record),
            finding: format!("isol-{percentile} {:.1}%", 100.0 * isol),
        })
    }
}
