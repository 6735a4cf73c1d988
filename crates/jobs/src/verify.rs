//! Verifies a stored job's solutions, and stores what was found.

use isobench_analysis::tune::{Rules, Solve};
use isobench_experiments::{Session, verify};
use isobench_model::event::Notice;
use isobench_model::search::{ScaleTrial, scaled_params};
use isobench_model::tune::{Measurements, Solution, TuneResult};
use isobench_model::verification::OffOn;

use crate::store::{Jobs, RunError};

/// The first verification, and two after backing off.
const MOST_TRIES: u32 = 3;

/// `has_searched` is whether this very command ran trials, which then speak for this kernel.
pub(crate) fn one(
    session: &mut Session,
    jobs: &mut Jobs<'_>,
    place: usize,
    name: &str,
    has_searched: bool,
) -> Result<(), RunError> {
    let (mut job, lacking) = (jobs.all[place].clone(), || RunError::NoSolution(name.to_owned()));
    let result = job.tuned_mut().ok_or_else(lacking)?;
    let solution = result.solved.solutions.get(name).ok_or_else(lacking)?;
    let confirmed = confirmation(&result.measured, solution).filter(|_| has_searched);
    let verification = verify::measure(session, result, name, solution, confirmed)?;
    result.verifications.push(verification);
    Ok(jobs.put(place, job)?)
}

/// The trials by which a search has confirmed `solution`.
fn confirmation<'a>(measured: &'a Measurements, solution: &Solution) -> Option<OffOn<&'a ScaleTrial>> {
    let search = measured.search.as_ref()?;
    let ((vrate, on), off) = (search.confirmation()?, search.unprotected()?);
    (scaled_params(measured.base, vrate) == solution.params()).then_some(OffOn { off, on })
}

/// Solving again is what backs off. A last failure is left standing, so that nothing is recommended.
pub(crate) fn recommended(
    session: &mut Session,
    jobs: &mut Jobs<'_>,
    place: usize,
    solve: Solve,
    has_searched: bool,
) -> Result<(), RunError> {
    for tries in 1..=MOST_TRIES {
        let is_due = |result: &&TuneResult| {
            result.recommended().is_some_and(|solution| result.verification_of(solution).is_none())
        };
        let Some(name) =
            jobs.all[place].tuned().filter(is_due).map(|result| result.default_solution().to_owned())
        else {
            break;
        };
        one(session, jobs, place, &name, has_searched)?;
        let mut job = jobs.all[place].clone();
        let Some(TuneResult { measured, verifications, solved, .. }) = job.tuned_mut() else { break };
        let Some(failed) =
            verifications.last().filter(|latest| latest.was_too_generous() && tries < MOST_TRIES)
        else {
            break;
        };
        session.recorder.notice(Notice::BackingOff(failed));
        *solved = solve(measured, verifications, &Rules::default())?;
        jobs.put(place, job)?;
    }
    Ok(())
}
