//! Verifies a stored job's solutions, and stores what was found.

use isobench_analysis::tune::Rules;
use isobench_model::job::Job;
use isobench_model::search::{ScaleTrial, scaled_params};
use isobench_model::tune::{Solution, TuneResult};
use isobench_model::verification::OffOn;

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
    verify(session, jobs, place, name, None)
}

fn verify(
    session: &mut Session,
    jobs: &mut [Job],
    place: usize,
    name: &str,
    confirmed: Option<OffOn<&ScaleTrial>>,
) -> Result<(), BenchError> {
    let mut result: TuneResult = jobs[place].result()?;
    let solution = result
        .solved
        .solutions
        .get(name)
        .ok_or_else(|| BenchError::Unmet(format!("there is no solution {name:?}")))?;
    let verification = super::measure(session, &result, name, solution, confirmed)?;
    result.verifications.push(verification);
    store(session, jobs, place, &result)
}

/// The trials by which a search of this very command has confirmed `solution`.
fn confirmation<'a>(
    session: &Session,
    result: &'a TuneResult,
    solution: &Solution,
) -> Option<OffOn<&'a ScaleTrial>> {
    let search = result.measured.search.as_ref().filter(|_| session.has_searched)?;
    let ((vrate, on), off) = (search.confirmation()?, search.unprotected()?);

    (scaled_params(result.measured.base, vrate) == solution.params()).then_some(OffOn { off, on })
}

/// Solving again is what backs off. A last failure is left standing, so that nothing is recommended.
pub(crate) fn of_recommended(
    session: &mut Session,
    jobs: &mut [Job],
    place: usize,
) -> Result<(), BenchError> {
    for tries in 1..=MOST_TRIES {
        let result: TuneResult = jobs[place].result()?;
        let Some(solution) =
            result.recommended().filter(|solution| result.verification_of(solution).is_none())
        else {
            break;
        };
        let confirmed = confirmation(session, &result, solution);
        verify(session, jobs, place, result.default_solution(), confirmed)?;
        let mut result: TuneResult = jobs[place].result()?;
        let failed =
            result.verifications.last().filter(|latest| latest.was_too_generous() && tries < MOST_TRIES);
        let Some(failures) = failed.map(|latest| latest.failures().join(" and ")) else { break };
        session.notice(&format!("it failed on {failures}; backing off"));
        result.solved = (session.options.solve)(&result.measured, &result.verifications, &Rules::default())?;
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
