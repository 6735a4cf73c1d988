//! What an experiment works with: a rig, a recorder and a strategy.

mod available;
mod foreign_io;
mod interference;
mod quality;
mod recorder;
mod rig_handle;

use isobench_model::event::{Event, Step};
use isobench_model::extension::{Extension, IoRun, Origin, Trial, Warning, WarningKind};
use isobench_model::io_job::{IoJob, IoOutcome};
use isobench_model::iocost::Model;
use isobench_model::profile::Profile;
use isobench_model::rig::{Rig, RigError};
use isobench_model::sample::Sample;
use isobench_model::scenario::{Name, Program, Role, Scenario, Setup, Workload};
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::units::{Bytes, Span, UnixTime};

pub(crate) use self::available::AvailableMemory;
use self::interference::InterferenceCheck;
pub(crate) use self::interference::is_astray;
pub use self::recorder::Observer;
use self::recorder::Recorder;
use self::rig_handle::{RigHandle, Sink};

use crate::{ExperimentError, Interference, Overrides};

/// How often a step that was interfered with is tried again, on top of its own retries.
const INTERFERENCE_RETRIES: u32 = 3;
const GENERATORS: [Name; 2] = [Name::new("io-generator"), Name::new("io-rival")];

#[derive(Clone, Debug)]
pub struct Options {
    pub origin: Origin,
    /// Go on despite missed requirements.
    pub force: bool,
    pub available_memory: Option<Bytes>,
    pub overrides: Overrides,
    /// Warnings that are stored with every job.
    pub caveats: Vec<Warning>,
    /// A random number from 0 to 1.
    pub dither_draw: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// resctl-bench's schedule.
    Fixed,
    /// One service stays warm, shows how much memory there is, and gives its baseline as it settles.
    /// Rounds end once they are decided.
    Adaptive,
}

/// What measuring the model has shown of how to load this disk.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GeneratorFit {
    /// The number of threads, where the profile's were too few.
    pub threads: Option<u32>,
    /// The IOPS of the latest run of small IOs.
    pub iops: Option<f64>,
}

/// What a stretch of measuring gave, and all that was seen meanwhile.
pub(crate) struct Recorded<T> {
    pub value: T,
    pub period: Span,
    pub extension: Extension,
}

pub struct Session<'a> {
    pub rig: RigHandle<'a>,
    pub recorder: Recorder<'a>,
    pub(crate) available: Option<AvailableMemory>,
    /// Where a warm sizing starts.
    pub(crate) likely_footprint: Option<Bytes>,
    pub(crate) generator: GeneratorFit,
    options: Options,
    strategy: Strategy,
    interference: InterferenceCheck,
    deadline: Option<UnixTime>,
}

impl<'a> Session<'a> {
    pub fn new(rig: &'a mut dyn Rig, observer: &'a mut dyn Observer, options: Options) -> Self {
        Self {
            rig: RigHandle::new(rig),
            recorder: Recorder::new(observer, options.origin.clone()),
            available: options.available_memory.map(AvailableMemory::Known),
            likely_footprint: None,
            generator: GeneratorFit::default(),
            options,
            strategy: Strategy::Fixed,
            interference: InterferenceCheck::default(),
            deadline: None,
        }
    }

    /// Starts a job or a verification, and forgets what was seen outside any record.
    pub fn begin(&mut self, strategy: Strategy) {
        self.strategy = strategy;
        self.recorder.begin();
        self.recorder.warnings().clone_from(&self.options.caveats);
        self.recorder.enter(None);
    }

    /// Loads the disk as the runs that measured its model did in the end.
    pub fn adopt_generator(&mut self, runs: &[IoRun]) {
        let small = runs.iter().rfind(|run| run.job.block == Model::PAGE && run.job.iops_cap.is_none());
        let most = runs.iter().map(|run| run.job.jobs).max().filter(|most| *most > self.profile().iogen.jobs);
        self.generator.threads = self.generator.threads.or(most);
        self.generator.iops = self.generator.iops.or(small.map(|run| run.outcome.iops()));
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn profile(&self) -> &Profile {
        &self.options.origin.profile
    }

    pub(crate) fn takes_shortcuts(&self) -> bool {
        self.strategy == Strategy::Adaptive
    }

    /// The first second that has not been seen yet.
    pub fn now(&self) -> UnixTime {
        self.rig.now()
    }

    /// Records the samples that `act` meets. `is_measured` is false while the setup changes.
    fn sampling<T>(
        &mut self,
        is_measured: bool,
        act: impl FnOnce(&mut RigHandle<'a>, Sink<'_>) -> Result<T, RigError>,
    ) -> Result<T, ExperimentError> {
        let value = act(&mut self.rig, &mut |sample, setup| {
            self.recorder.sample(sample);
            self.interference.see(sample, is_measured, setup, &self.options.origin.profile);
        })?;
        let finding = self.interference.finding().filter(|_| is_measured);
        finding.map_or(Ok(value), |finding| Err(ExperimentError::Interference(finding.clone())))
    }

    /// The seconds that this takes are recorded, but never returned by [`Self::tick`].
    fn converge_to(&mut self, wanted: Scenario) -> Result<(), ExperimentError> {
        self.sampling(false, |rig, sink| rig.converge_to(wanted, sink))
    }

    pub fn configure(&mut self, setup: Setup) -> Result<(), ExperimentError> {
        let setup = Setup { swappiness: self.options.overrides.swappiness, ..setup };
        self.converge_to(self.rig.changed(|wanted| wanted.setup = setup))
    }

    pub(crate) fn start(&mut self, name: Name, role: Role, program: Program) -> Result<(), ExperimentError> {
        let wanted = self.rig.starting(role, [(name, program)]);
        self.converge_to(wanted)
    }

    /// Starts the workload, or changes the one that runs. Nothing is asked of the rig if that is as it should be.
    pub(crate) fn put(&mut self, name: &Name, workload: Workload) -> Result<(), ExperimentError> {
        if self.rig.workload(name) == Some(&workload) {
            return Ok(());
        }
        self.converge_to(self.rig.changed(|wanted| _ = wanted.workloads.insert(name.clone(), workload)))
    }

    pub(crate) fn stop(&mut self, name: &Name) -> Result<(), ExperimentError> {
        self.converge_to(self.rig.changed(|wanted| wanted.workloads.retain(|other, _| other != name)))
    }

    pub fn stop_workloads(&mut self) -> Result<(), ExperimentError> {
        self.converge_to(self.rig.changed(|wanted| wanted.workloads.clear()))
    }

    /// A warm service is kept if it is the one asked for; any other starts afresh.
    pub(crate) fn start_service(
        &mut self,
        config: ServiceConfig,
        load: ServiceLoad,
    ) -> Result<(), ExperimentError> {
        if config.warm && self.rig.is_serving(config) {
            return self.set_load(config, load);
        }
        self.recorder.step(Step::StartingService);
        self.recorder.event(Event::Target { rps: load.rps, latency: config.latency_target });
        let start = self.now();
        self.start(Name::SERVICE, Role::Protected, Program::Service { config, load, round: 0 })?;
        self.learn_available_memory(start)
    }

    /// Changes the load, and starts the service only if it is not running.
    pub(crate) fn set_load(
        &mut self,
        config: ServiceConfig,
        load: ServiceLoad,
    ) -> Result<(), ExperimentError> {
        if !self.rig.is_serving(config) {
            return self.start_service(config, load);
        }
        self.recorder.event(Event::Target { rps: load.rps, latency: config.latency_target });
        self.converge_to(self.rig.changed(|wanted| {
            if let Some(Workload { program: Program::Service { load: old, round, .. }, .. }) =
                wanted.workloads.get_mut(&Name::SERVICE)
            {
                (*old, *round) = (load, *round + 1);
            }
        }))
    }

    /// Corrects the kernel's estimate, and the balloon with it, by the samples from `since` on.
    pub(crate) fn learn_available_memory(&mut self, since: UnixTime) -> Result<(), ExperimentError> {
        let held = available::held_while_swapping(
            self.recorder.samples().iter().filter(|sample| sample.at >= since),
        );
        let (Some(held), Some(AvailableMemory::Estimated(estimate))) = (held, self.available) else {
            return Ok(());
        };
        let setup = self.rig.setup();
        let (intended, available) = (estimate - setup.balloon, setup.balloon + held);
        self.available = Some(AvailableMemory::Known(available));
        self.configure(Setup { balloon: available - intended, ..setup })
    }

    pub(crate) fn run_io(&mut self, job: IoJob) -> Result<IoOutcome, ExperimentError> {
        let outcome = self.run_io_together(&[(job, None)])?.remove(0);
        self.recorder.io_run(IoRun { job, outcome: outcome.clone() });
        Ok(outcome)
    }

    /// Runs the jobs at once, each with its `io.weight`. Two share the generator's file, made by an earlier run.
    pub(crate) fn run_io_together(
        &mut self,
        jobs: &[(IoJob, Option<u32>)],
    ) -> Result<Vec<IoOutcome>, ExperimentError> {
        self.run_io_as(Role::Protected, jobs)
    }

    pub(crate) fn run_neighbours_io(&mut self, job: IoJob) -> Result<(), ExperimentError> {
        self.run_io_as(Role::Neighbour, &[(job, None)]).map(drop)
    }

    fn run_io_as(
        &mut self,
        role: Role,
        jobs: &[(IoJob, Option<u32>)],
    ) -> Result<Vec<IoOutcome>, ExperimentError> {
        let (names, before) = (&GENERATORS[..jobs.len()], self.rig.changed(|_| {}));
        let programs = jobs.iter().map(|&(job, weight)| Program::Io { job, weight });
        let wanted = self.rig.starting(role, names.iter().cloned().zip(programs));
        self.sampling(true, |rig, sink| {
            let outcomes = rig
                .converge_to(wanted, sink)
                .and_then(|()| names.iter().map(|name| rig.outcome(name, sink)).collect::<Result<_, _>>());
            let stopped = rig.converge_to(before, sink);
            outcomes.and_then(|outcomes| stopped.map(|()| outcomes))
        })
    }

    /// Waits for the next second's sample.
    pub(crate) fn tick(&mut self) -> Result<Sample, ExperimentError> {
        if self.deadline.is_some_and(|deadline| self.now() >= deadline) {
            return Err(ExperimentError::OutOfTime);
        }
        let due = self.now();
        loop {
            let sample = self.sampling(true, RigHandle::next_sample)?;
            if sample.at >= due {
                return Ok(sample);
            }
        }
    }

    /// Waits for the next second's sample, and fails with a retryable error if the service has died.
    pub(crate) fn tick_alive(&mut self) -> Result<Sample, ExperimentError> {
        let sample = self.tick()?;
        if sample.service.is_some() { Ok(sample) } else { Err(self.recorder.service_death().into()) }
    }

    /// Within `measure`, [`Self::tick`] fails from the deadline on.
    pub(crate) fn until<T>(&mut self, deadline: Option<UnixTime>, measure: impl FnOnce(&mut Self) -> T) -> T {
        self.deadline = deadline;
        let outcome = measure(self);
        self.deadline = None;
        outcome
    }

    /// Gathers what `measure` sees. Its warnings also go to any record around this one.
    pub(crate) fn record<T>(
        &mut self,
        measure: impl FnOnce(&mut Self) -> Result<T, ExperimentError>,
    ) -> Result<Recorded<T>, ExperimentError> {
        let (outer, start) = (self.recorder.begin(), self.now());
        let outcome = measure(self);
        let period = Span(start, self.now());
        self.recorder.review(period, outcome.is_ok().then_some(self.rig.machine().report.nr_cpus));
        let extension = self.recorder.end(outer);
        Ok(Recorded { value: outcome?, period, extension })
    }

    pub(crate) fn conclude_trial(
        &mut self,
        start: UnixTime,
        footprint: Bytes,
        passed: bool,
        finding: String,
    ) {
        self.recorder.trial(Trial { period: Span(start, self.now()), footprint, passed, finding });
    }

    /// Runs `attempt`, and up to `retries` times more while it fails in a way that may pass.
    pub fn retrying<T>(
        &mut self,
        retries: u32,
        mut attempt: impl FnMut(&mut Self) -> Result<T, ExperimentError>,
    ) -> Result<T, ExperimentError> {
        let (mut retries, mut interference_retries) = (0..retries, 0..INTERFERENCE_RETRIES);
        loop {
            self.interference.start_afresh();
            let mut outcome = attempt(self);
            if let Err(ExperimentError::Interference(Interference::ForeignIo { disk, cgroup, .. })) =
                &mut outcome
            {
                disk.clone_from(&self.rig.machine().report.scr_dev);
                *cgroup = cgroup.take().map(|top| self.rig.culprit_within(top)).transpose()?;
            }
            let step = self.recorder.latest_step.clone();
            let text = match outcome {
                Err(ExperimentError::Interference(cause)) if interference_retries.next().is_none() => {
                    return Err(ExperimentError::RepeatedInterference {
                        step,
                        tries: INTERFERENCE_RETRIES + 1,
                        cause,
                    });
                }
                Err(ExperimentError::Interference(cause)) => {
                    format!("the step {step:?} was void and was tried again, since {cause}")
                }
                Err(error) if error.is_transient() && retries.next().is_some() => {
                    format!("a step was tried again, since {error}")
                }
                outcome => return outcome,
            };
            self.recorder.warn(WarningKind::Retried, text);
            self.stop_workloads()?;
        }
    }
}
