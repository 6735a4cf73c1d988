//! `mem-hog-tune`: the largest footprint that stays protected.

use isobench_model::records::{HogRecord, HogTuneRecord};
use isobench_model::search::Outcome;
use isobench_model::units::{Bytes, Span};

use super::sequential_test::StopRule;
use super::setting::HogSetting;
use super::trial::Prober;
use crate::Retryable;
use crate::error::ExperimentError;
use crate::protection::FootprintSearch;
use crate::session::Session;

/// Even steps from the largest footprint down. Rung 0 is the largest.
struct Ladder<'a> {
    tuning: &'a FootprintSearch,
    rungs: u32,
    prober: Prober,
}

/// The rung that passed, and its run; or else the lowest run that has a score.
type Found = (Option<u32>, Option<HogRecord>);

pub(super) fn search(
    session: &mut Session,
    setting: HogSetting,
    tuning: &FootprintSearch,
) -> Result<HogTuneRecord, ExperimentError> {
    let FootprintSearch { size_min, size_max, intervals, criterion, guess } = tuning;
    let rungs = if size_min < size_max {
        intervals.unwrap_or(session.profile().protection.tune_intervals)
    } else {
        1
    };
    let start = session.now();
    let prober = Prober::new(setting, *criterion, session.profile().protection.tune_settle_timeout_seconds);
    let mut ladder = Ladder { tuning, rungs, prober };
    let (rung, final_run) = match guess {
        Some(guess) => ladder.bisect(session, *guess)?,
        None => ladder.scan(session)?,
    };
    Ok(HogTuneRecord {
        period: Span(start, session.now()),
        base_period: ladder.prober.base_period.unwrap_or_default(),
        isol_pct: criterion.percentile,
        isol_thr: criterion.threshold,
        final_run,
        final_size: rung.map(|rung| ladder.footprint(rung)),
    })
}

impl Ladder<'_> {
    fn footprint(&self, rung: u32) -> Bytes {
        let FootprintSearch { size_min, size_max, .. } = *self.tuning;
        size_max - (size_max - size_min).scaled(f64::from(rung) / f64::from(self.rungs))
    }

    fn try_rung(
        &mut self,
        session: &mut Session,
        rung: u32,
        stop_rule: StopRule,
    ) -> Result<(bool, Option<HogRecord>), ExperimentError> {
        let window = session.profile().protection.tune_seconds;
        let result = self.prober.try_footprint(session, self.footprint(rung), window, stop_rule)?;
        if result.outcome == Outcome::CouldNotTell {
            return Err(Retryable::CouldNotTell { finding: result.finding }.into());
        }
        Ok((result.outcome == Outcome::Protected, result.scored.map(|(record, _)| record)))
    }

    /// Returns the first rung from the top that passes. The last runs its whole window, to give a failed probe a score.
    fn scan(&mut self, session: &mut Session) -> Result<Found, ExperimentError> {
        let mut scored = None;
        for rung in 0..self.rungs {
            let stop_rule =
                if rung + 1 == self.rungs { StopRule::WholeWindow } else { StopRule::UntilFailed };
            let (passed, record) = self.try_rung(session, rung, stop_rule)?;
            scored = record.or(scored);
            if passed {
                return Ok((Some(rung), scored));
            }
        }
        Ok((None, scored))
    }

    /// Moves from `guess` in growing strides, then by halves, until a pass lies one rung below a failure.
    fn bisect(&mut self, session: &mut Session, guess: Bytes) -> Result<Found, ExperimentError> {
        let stop_rule = StopRule::UntilSettled(session.profile().search.hog_seconds);
        let distance = |rung: &u32| self.footprint(*rung).0.abs_diff(guess.0);
        let mut rung = (0..self.rungs).min_by_key(distance).unwrap_or(0);
        // Every rung before `open` has failed or lies above one that did.
        let (mut open, mut found, mut tried): (u32, Found, u32) = (0, (None, None), 0);
        loop {
            match self.try_rung(session, rung, stop_rule)? {
                (true, record) => found = (Some(rung), record),
                (false, record) => {
                    open = rung + 1;
                    if found.0.is_none() {
                        found.1 = record.or(found.1);
                    }
                }
            }
            let stride = 1 << tried.min(10);
            tried += 1;
            rung = match found.0 {
                passed if open >= passed.unwrap_or(self.rungs) => return Ok(found),
                None => (rung + stride).min(self.rungs - 1),
                Some(passed) if open == 0 => passed.saturating_sub(stride),
                Some(passed) => (open + passed - 1) / 2,
            };
        }
    }
}
