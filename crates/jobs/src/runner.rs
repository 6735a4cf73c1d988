//! Carries out a plan, saving the result after each job.

use isobench_analysis::study;
use isobench_analysis::tune::Solve;
use isobench_experiments::sizing::ServiceProps;
use isobench_experiments::task::{Benchmark, Task};
use isobench_experiments::{Observer, Session};
use isobench_model::event::{Event, InPhase, Notice};
use isobench_model::iocost::IocostParams;
use isobench_model::job::{Job, JobData};
use isobench_model::parameters::Parameters;
use isobench_model::records::IocostParamsRecord;
use isobench_model::units::Seconds;

use crate::plan::{Plan, PlannedJob, Verify};
use crate::store::{Jobs, RunError};
use crate::{measure, solve, verify};

/// Returns the index of each step's job.
pub fn run(plan: &Plan, jobs: Jobs<'_>, session: &mut Session, solve: Solve) -> Result<Vec<usize>, RunError> {
    let (profile, mut runner, mut has_searched) =
        (session.profile().clone(), Runner::new(plan, jobs, solve), false);
    let trials = |job: &Job| job.search().map_or(0, |search| search.trials.len());
    for (index, step) in plan.steps.iter().enumerate() {
        let later = plan.steps[index + 1..].iter().filter(|step| step.measures());
        let later: f64 = later.map(|step| step.benchmark.estimate(&profile).0).sum();
        session.recorder.expect_later(Seconds(later + plan.verification_estimate(&profile).0));
        let index = runner.begin(step, &mut session.recorder);
        let trials_before = runner.jobs.all.get(index).map_or(0, trials);
        let measured = step
            .measures()
            .then(|| measure::job(session, &step.benchmark, runner.applied, &mut runner.jobs, index))
            .transpose()?;
        has_searched |= measured.as_ref().is_some_and(|job| trials(job) > trials_before);
        runner.finish(step, index, measured, &mut session.recorder)?;
    }
    session.recorder.expect_later(Seconds(0.0));
    let Runner { mut jobs, mut indices, .. } = runner;
    if let Some(Verify::Named { index, .. } | Verify::Recommended { index: Some(index) }) = plan.verification
    {
        indices.push(index);
    }
    match (&plan.verification, indices.last()) {
        (Some(Verify::Named { solution, .. }), Some(index)) => {
            verify::one(session, &mut jobs, *index, solution, false)?
        }
        (Some(Verify::Recommended { .. }), Some(index)) => {
            verify::recommended(session, &mut jobs, *index, solve, has_searched)?
        }
        _ => {}
    }
    Ok(indices)
}

/// Carries out a plan that measures nothing: each result is worked out again from its record.
pub fn study(
    plan: &Plan,
    jobs: Jobs<'_>,
    observer: &mut dyn Observer,
    solve: Solve,
) -> Result<Vec<usize>, RunError> {
    if plan.measures() {
        return Err(RunError::Unfinished);
    }
    let mut runner = Runner::new(plan, jobs, solve);
    for step in &plan.steps {
        let index = runner.begin(step, observer);
        runner.finish(step, index, None, observer)?;
    }
    Ok(runner.indices)
}

struct Runner<'a> {
    jobs: Jobs<'a>,
    solve: Solve,
    step_count: usize,
    applied: Parameters,
    indices: Vec<usize>,
}

impl<'a> Runner<'a> {
    fn new(plan: &Plan, jobs: Jobs<'a>, solve: Solve) -> Self {
        Self { jobs, solve, step_count: plan.steps.len(), applied: plan.committed, indices: Vec::new() }
    }

    /// Returns the index of the step's job.
    fn begin(&self, step: &PlannedJob, observer: &mut dyn Observer) -> usize {
        observer.event(Event::JobStarted {
            spec: &step.benchmark.spec,
            number: self.indices.len() + 1,
            count: self.step_count,
        });
        step.slot.unwrap_or(self.jobs.all.len())
    }

    fn finish(
        &mut self,
        step: &PlannedJob,
        index: usize,
        measured: Option<Job>,
        observer: &mut dyn Observer,
    ) -> Result<(), RunError> {
        let Benchmark { spec, task, apply, commit, .. } = &step.benchmark;
        match (measured, task) {
            (Some(job), _) => self.jobs.put(index, job)?,
            (None, Task::IocostTune(rules)) => {
                let mut earlier = self.indices.iter().rev().map(|index| &self.jobs.all[*index]);
                let sweep = earlier.find(|job| job.sweep().is_some()).ok_or(RunError::NoSweep)?;
                let job =
                    solve::tune_job(spec, rules, self.solve, sweep, self.jobs.all.get(index), self.jobs.all)?;
                self.jobs.put(index, job)?;
            }
            (None, _) => {
                observer.event(Event::Notice(InPhase { phase: None, what: Notice::AlreadyMeasured }));
                let job = &mut self.jobs.all[index];
                if job.extension().is_some() {
                    study::job(job)?;
                    self.jobs.store.save(index, job)?;
                }
            }
        }
        let job = &self.jobs.all[index];
        observer.event(Event::JobFinished(job));
        self.indices.push(index);
        if *apply {
            self.applied.update(&parameters_of(task, job));
        }
        if *commit {
            self.jobs.store.commit(&parameters_of(task, job))?;
        }
        Ok(())
    }
}

fn parameters_of(task: &Task, job: &Job) -> Parameters {
    let service =
        |hashd, props: ServiceProps| Parameters { iocost: None, hashd: Some(hashd), log_bps: props.log_bps };
    match (task, &job.data) {
        (_, &JobData::IocostParams(IocostParamsRecord { model, qos, .. })) => {
            Parameters { iocost: Some(IocostParams { model, qos }), ..Parameters::default() }
        }
        (Task::HashdParams(props), JobData::HashdParams(record)) => service(record.params, props.service),
        (Task::Storage(props), JobData::Storage(record, _)) => {
            service(record.base_hashd_knobs, props.service)
        }
        _ => Parameters::default(),
    }
}
