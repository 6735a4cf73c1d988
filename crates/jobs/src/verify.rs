//! Verifies a stored job's solutions, and stores what was found.

use isobench_analysis::failures::{self, Cause};
use isobench_analysis::trust::Judged;
use isobench_analysis::tune::Solve;
use isobench_experiments::{Session, verify};
use isobench_model::dist::OffOn;
use isobench_model::event::Notice;
use isobench_model::iocost::IocostParams;
use isobench_model::job::{Job, JobData};
use isobench_model::records::TuneRecord;
use isobench_model::search::ScaleTrial;
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::sysinfo::Sysinfo;
use isobench_model::tune::{Measurements, Solution, Target, TuneResult};
use isobench_model::units::Span;
use isobench_resctl::grammar;

use crate::store::{Jobs, RunError};

/// The first verification, and two after backing off.
const MOST_TRIES: u32 = 3;

/// A job whose one solution is these parameters, which have no measurements behind them.
pub fn job_to_verify(name: &str, params @ IocostParams { model, qos }: IocostParams) -> Job {
    let solution = Solution {
        target: Target::VrateRange((qos.min, qos.max), (None, None)),
        model,
        qos,
        scale_factor: 1.0,
        read_scale: None,
        scale_interval: None,
        verdict: None,
        measure_next: None,
        mem_profile: None,
        mem_offload_factor: None,
        adjusted_mem_offload_factor: None,
        adjusted_mem_offload_delta: None,
        isol: None,
        rlat: Default::default(),
        wlat: Default::default(),
    };
    let mut result = TuneResult::from(Measurements { base: params, ..Measurements::default() });
    result.solved.solutions.insert(name.to_owned(), solution);
    let data = JobData::Tune(TuneRecord { qos_props: Vec::new(), dfl_qos: false, extension: None }, result);
    Job { spec: JobSpec::new(Kind::IocostTune), period: Span::default(), sysinfo: Sysinfo::default(), data }
}

/// `has_searched` is whether this very command ran trials, which then speak for this kernel.
pub(crate) fn one(
    session: &mut Session,
    jobs: &mut Jobs<'_>,
    index: usize,
    name: &str,
    has_searched: bool,
) -> Result<(), RunError> {
    if let Some(extension) = jobs.all.iter().rev().find_map(|job| job.model_record()?.extension.as_ref()) {
        session.adopt_generator(&extension.io_runs);
    }
    let (mut job, lacking) = (jobs.all[index].clone(), || RunError::NoSolution(name.to_owned()));
    let result = job.tuned_mut().ok_or_else(lacking)?;
    let solution = result.solved.solutions.get(name).ok_or_else(lacking)?;
    let confirmed = confirmation(&result.measured, solution).filter(|_| has_searched);
    let verification = verify::measure(session, result, name, solution, confirmed)?;
    result.verifications.push(verification);
    job.mark_foreign_verifications();
    Ok(jobs.put(index, job)?)
}

/// The trials by which a search has confirmed `solution`.
fn confirmation<'a>(measured: &'a Measurements, solution: &Solution) -> Option<OffOn<&'a ScaleTrial>> {
    let search = measured.search.as_ref()?;
    let ((vrate, on), off) = (search.confirmation()?, search.unprotected()?);
    search.params(measured.base, vrate).is_alike(solution.params()).then_some(OffOn { off, on })
}

/// Solving again is what backs off. A last failure is left standing, so that nothing is recommended.
pub(crate) fn recommended(
    session: &mut Session,
    jobs: &mut Jobs<'_>,
    index: usize,
    solve: Solve,
    has_searched: bool,
) -> Result<(), RunError> {
    for _ in 0..MOST_TRIES {
        if let Some(job) = backed_off(session, &jobs.all[index], solve)? {
            jobs.put(index, job)?;
        }
        let is_due = |result: &&TuneResult| {
            result.recommended().is_some_and(|solution| {
                result.verification_of(solution).is_none_or(|latest| !latest.is_decisive())
            })
        };
        let Some(due) = jobs.all[index].tuned().filter(is_due) else { break };
        let name = due.default_solution().to_owned();
        one(session, jobs, index, &name, has_searched)?;
        let latest = jobs.all[index].tuned().and_then(|result| result.verifications.last());
        if latest.is_none_or(|latest| latest.is_elsewhere || !latest.was_too_generous()) {
            break;
        }
    }
    Ok(())
}

/// The job solved again by its own rules, if its recommendation is at or over a scale that was too generous.
fn backed_off(session: &mut Session, job: &Job, solve: Solve) -> Result<Option<Job>, RunError> {
    let Some(result @ TuneResult { measured, verifications, solved, .. }) = job.tuned() else {
        return Ok(None);
    };
    let Some(solution) = solved.solutions.get(result.default_solution()) else { return Ok(None) };
    let failures = failures::standing(measured, verifications);
    if !failures
        .iter()
        .any(|failure| matches!(failure.cause, Cause::TooGenerous(_)) && failure.rules_out(solution))
    {
        return Ok(None);
    }
    if let Some(failed) = result.own_verifications().rfind(|each| each.was_too_generous()) {
        session.recorder.notice(Notice::BackingOff(failed));
    }
    let (solved, mut job) = (solve(measured, verifications, &grammar::rules(&job.spec)?)?, job.clone());
    job.tuned_mut().into_iter().for_each(|result| result.solved = solved.clone());
    Ok(Some(job))
}
