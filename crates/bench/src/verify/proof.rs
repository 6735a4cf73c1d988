//! Verifies a stored job's solutions, and stores what was found.

use isobench_analysis::tune::{self, TuneRequest};
use isobench_results::job::Job;
use isobench_results::tune::{RECOMMENDED, TuneResult};

use crate::error::BenchError;
use crate::session::Session;

/// The first verification, and two after backing off.
const MOST_TRIES: u32 = 3;

pub(crate) fn of_one(
    session: &mut Session,
    jobs: &mut [Job],
    place: usize,
    name: &str,
) -> Result<(), BenchError> {
    let mut result: TuneResult = jobs[place].result()?;
    let solution = result
        .solutions
        .get(name)
        .ok_or_else(|| BenchError::Unmet(format!("there is no solution {name:?}")))?;
    let verification = super::measure(session, &result, name, solution)?;
    result.verifications.push(verification);
    store(session, jobs, place, &result)
}

/// Solving again is what backs off. A last failure is left standing, so that nothing is recommended.
pub(crate) fn of_recommended(
    session: &mut Session,
    jobs: &mut [Job],
    place: usize,
) -> Result<(), BenchError> {
    for tries in 1..=MOST_TRIES {
        let result: TuneResult = jobs[place].result()?;
        if result.recommended().is_none_or(|solution| result.verification_of(solution).is_some()) {
            break;
        }
        of_one(session, jobs, place, RECOMMENDED)?;
        let mut result: TuneResult = jobs[place].result()?;
        let failed =
            result.verifications.last().filter(|latest| latest.was_too_generous() && tries < MOST_TRIES);
        let Some(failures) = failed.map(|latest| latest.failures().join(" and ")) else { break };
        session.notice(&format!("it failed on {failures}; backing off"));
        tune::solve(&TuneRequest::default().with_fit(session.options.fit), &mut result)?;
        store(session, jobs, place, &result)?;
    }
    Ok(())
}

fn store(
    session: &mut Session,
    jobs: &mut [Job],
    place: usize,
    result: &TuneResult,
) -> Result<(), BenchError> {
    jobs[place].update_result(result)?;
    Ok(session.host.save(jobs)?)
}
