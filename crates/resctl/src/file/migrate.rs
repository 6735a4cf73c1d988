//! Brings a tuning result of an older format up to date as it is read. No later step looks into its texts.

use isobench_model::records::PooledFailure;
use isobench_model::search::Outcome;
use isobench_model::tune::{Certainty, Solution, TuneResult};
use isobench_model::verification::Verification;

pub(super) fn migrated(mut result: TuneResult) -> TuneResult {
    result.solved.solutions.values_mut().for_each(drop_false_certainty);
    result.verifications.iter_mut().for_each(take_from_warnings);
    if let Some(pool) = &mut result.measured.pool {
        pool.failures = pool.warnings.iter().filter_map(|text| failure_in(text)).collect();
    }
    result
}

/// Format 1 called a fixed scale solid, and one that a limit had forced.
fn drop_false_certainty(solution: &mut Solution) {
    let is_forced = solution.scale_interval.is_some_and(|(low, high)| low == high && high < 1.0);
    if solution.target.fixes_its_scale() {
        (solution.scale_interval, solution.verdict) = (None, None);
    } else if is_forced && solution.verdict == Some(Certainty::Solid) {
        solution.verdict = Some(Certainty::Clamped);
    }
}

/// Format 1 told of a starved service only in a warning. Release 4afea9f told there why a test had no score.
fn take_from_warnings(Verification { isolation, warnings, .. }: &mut Verification) {
    let after =
        |words: &str| warnings.iter().find_map(|warning| Some(warning.text.split_once(words)?.1.to_owned()));
    isolation.why_unscored = isolation.why_unscored.take().or_else(|| after("no score with iocost on: "));
    isolation.outcome.get_or_insert(match isolation.passed {
        true => Outcome::Protected,
        false if after("iocost on: the service did not settle").is_some() => Outcome::Starved,
        false => Outcome::Disturbed,
    });
}

/// A merge of format 1 kept only `FILE failed verification on CHECKS at 40.3% of the merged model; ...`.
fn failure_in(text: &str) -> Option<PooledFailure> {
    let (_, finding) =
        text.split_once("% of the merged model;")?.0.rsplit_once(" failed verification on ")?;
    let (checks, percent) = finding.rsplit_once(" at ")?;
    let scale = percent.parse::<f64>().ok().filter(|percent| *percent > 0.0)? / 100.0;
    let is_generous = checks.contains("isolation") || checks.contains("weights");
    is_generous.then(|| PooledFailure { scale, checks: checks.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_of_format_1_still_knows_its_failure() {
        let failure = |checks| {
            failure_in(&format!(
                "a at 1.json failed verification on {checks} at 40.3% of the merged model; verify it"
            ))
        };
        assert!((failure("isolation and peaks").unwrap().scale - 0.403).abs() < 1e-9);
        assert!(failure("overhead").is_none());
    }
}
