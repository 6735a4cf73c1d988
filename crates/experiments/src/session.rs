//! A benchmark's hold on the rig: commands, the clock, and the record of what was seen.

use isobench_analysis::tune::Solve;
use isobench_model::annex::{Annex, IoRun, Origin, Trial, Warning, WarningKind};
use isobench_model::event::Event;
use isobench_model::file::FileError;
use isobench_model::io_job::{IoJob, IoOutcome, WeightedJob};
use isobench_model::job::Job;
use isobench_model::profile::Profile;
use isobench_model::sample::{Sample, Workload};
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::units::{Bytes, Seconds, Span, UnixTime};

use crate::benchmark::Parameters;
use crate::error::BenchError;
use crate::overrides::Overrides;
use crate::rig::{Command, Inspection, Rig, Setup};
use crate::watch::Watch;
use crate::{memory, quality};

/// How often a void step is tried again, on top of its own retries.
const VOID_RETRIES: u32 = 3;

/// Where a run's output goes.
pub trait Host {
    fn event(&mut self, event: Event<'_>);

    /// The whole result, after each job and each probe.
    fn save(&mut self, jobs: &[Job]) -> Result<(), FileError>;

    /// Parameters to keep for later commands; those that are `None` stay as they are.
    fn commit(&mut self, parameters: &Parameters) -> Result<(), FileError>;
}

#[derive(Clone, Debug)]
pub struct Options {
    pub origin: Origin,
    /// Go on despite missed requirements.
    pub force: bool,
    pub available_memory: Option<Bytes>,
    pub overrides: Overrides,
    /// Stored with every job.
    pub caveats: Vec<Warning>,
    /// A random number from 0 to 1.
    pub dither_draw: f64,
    pub solve: Solve,
}

/// What a stretch of measuring gave, and all that was seen meanwhile.
pub(crate) struct Recorded<T> {
    pub value: T,
    pub period: Span,
    pub annex: Annex,
}

pub(crate) struct Session<'a> {
    rig: &'a mut dyn Rig,
    pub host: &'a mut dyn Host,
    pub options: Options,
    /// As last inspected.
    pub machine: Inspection,
    pub setup: Setup,
    /// Said before each step, such as which probe it belongs to.
    pub context: String,
    /// The estimate for the jobs after this one.
    pub time_after_job: Seconds,
    /// Whether `options.available_memory` is only what the kernel says.
    pub memory_is_estimate: bool,
    /// Where a warm sizing starts.
    pub last_footprint: Option<Bytes>,
    /// Keep the service warm, and end each step once its outcome is clear.
    pub is_adaptive: bool,
    /// Whether this command has searched for the cliff, so that its trials speak for this kernel.
    pub has_searched: bool,
    /// [`Self::tick`] fails from then on.
    pub deadline: Option<UnixTime>,
    now: UnixTime,
    service: Option<ServiceConfig>,
    annex: Annex,
    watch: Watch,
}

impl<'a> Session<'a> {
    pub fn new(rig: &'a mut dyn Rig, host: &'a mut dyn Host, options: Options) -> Self {
        Self {
            rig,
            host,
            annex: Annex::new(options.origin.clone()),
            options,
            machine: Inspection::default(),
            setup: Setup::default(),
            context: String::new(),
            time_after_job: Seconds(0.0),
            memory_is_estimate: false,
            last_footprint: None,
            is_adaptive: false,
            has_searched: false,
            deadline: None,
            now: UnixTime(0),
            service: None,
            watch: Watch::default(),
        }
    }

    pub fn profile(&self) -> &Profile {
        &self.options.origin.profile
    }

    /// The first second that has not been seen yet.
    pub fn now(&self) -> UnixTime {
        self.now
    }

    pub fn inspect(&mut self) -> Result<(), BenchError> {
        self.machine = self.rig.inspect()?;
        Ok(())
    }

    /// The seconds that the command took are recorded, but never returned by [`Self::tick`].
    pub fn command(&mut self, command: Command) -> Result<(), BenchError> {
        if let (Command::StartService(_, load) | Command::SetLoad(load), Some(service)) =
            (&command, self.service)
        {
            self.host.event(Event::Target { rps: load.rps, latency: service.latency_target });
        }
        let done = self.rig.command(command)?;
        if self.now == UnixTime(0) {
            self.now = done;
        }
        self.catch_up(done, false)
    }

    fn catch_up(&mut self, time: UnixTime, is_measured: bool) -> Result<(), BenchError> {
        while self.now < time {
            self.take_sample(is_measured)?;
        }
        Ok(())
    }

    pub fn configure(&mut self, setup: Setup) -> Result<(), BenchError> {
        self.setup = Setup { swappiness: self.options.overrides.swappiness, ..setup };
        self.command(Command::Configure(self.setup))
    }

    pub fn is_serving(&self, config: ServiceConfig) -> bool {
        self.service == Some(config)
    }

    /// A warm service is kept if it is the one asked for; any other starts afresh.
    pub fn start_service(&mut self, config: ServiceConfig, load: ServiceLoad) -> Result<(), BenchError> {
        if config.warm && self.is_serving(config) {
            return self.command(Command::SetLoad(load));
        }
        self.step("starting the service");
        let start = self.now;
        self.service = Some(config);
        self.command(Command::StartService(config, load)).inspect_err(|_| self.service = None)?;
        memory::correct_estimate(self, start)
    }

    /// Changes the load, and starts the service only if it is not running.
    pub fn set_load(&mut self, config: ServiceConfig, load: ServiceLoad) -> Result<(), BenchError> {
        if self.is_serving(config) {
            self.command(Command::SetLoad(load))
        } else {
            self.start_service(config, load)
        }
    }

    pub fn stop_workloads(&mut self) -> Result<(), BenchError> {
        self.service = None;
        self.command(Command::StopHog)?;
        self.command(Command::StopService)
    }

    pub fn run_io(&mut self, job: IoJob) -> Result<IoOutcome, BenchError> {
        let outcome = self.rig.run_io(job)?;
        self.annex.io_runs.push(IoRun { job, outcome: outcome.clone() });
        self.catch_up_with_io().map(|()| outcome)
    }

    pub fn run_io_pair(&mut self, jobs: [WeightedJob; 2]) -> Result<[IoOutcome; 2], BenchError> {
        let outcomes = self.rig.run_io_pair(jobs)?;
        self.catch_up_with_io().map(|()| outcomes)
    }

    /// A command that changes nothing gives the time.
    fn catch_up_with_io(&mut self) -> Result<(), BenchError> {
        let done = self.rig.command(Command::Configure(self.setup))?;
        self.catch_up(done, true)?;
        self.check_watch()
    }

    fn check_watch(&self) -> Result<(), BenchError> {
        self.watch.finding().map_or(Ok(()), |finding| Err(BenchError::Void(finding.to_owned())))
    }

    fn take_sample(&mut self, is_measured: bool) -> Result<Sample, BenchError> {
        let sample = self.rig.next_sample()?;
        self.host.event(Event::Sample(&sample));
        self.now = self.now.max(sample.at.plus(1));
        self.annex.samples.push(sample.clone());
        if sample.death_of(Workload::Service).is_some() {
            self.service = None;
        }
        self.watch.see(&sample, is_measured, &self.setup, &self.options.origin.profile);
        Ok(sample)
    }

    /// Waits for the next second's sample.
    pub fn tick(&mut self) -> Result<Sample, BenchError> {
        let due = self.now;
        if self.deadline.is_some_and(|deadline| due >= deadline) {
            return Err(BenchError::OutOfTime);
        }
        loop {
            let sample = self.take_sample(true)?;
            self.check_watch()?;
            if sample.at >= due {
                return Ok(sample);
            }
        }
    }

    /// As [`Self::tick`], where the service's death spoils the measurement.
    pub fn tick_alive(&mut self) -> Result<Sample, BenchError> {
        let sample = self.tick()?;
        match sample.service {
            Some(_) => Ok(sample),
            None => Err(BenchError::Spoiled(self.why_service_died())),
        }
    }

    pub fn why_service_died(&self) -> String {
        let death = self.annex.samples.iter().rev().find_map(|sample| sample.death_of(Workload::Service));
        format!("the service died: {}", death.map_or("cause unknown", |death| &death.cause))
    }

    /// The samples of the innermost [`Self::record`].
    pub fn samples(&self) -> &[Sample] {
        &self.annex.samples
    }

    /// Gathers what `measure` sees. Its warnings also go to any recording around this one.
    pub fn record<T>(
        &mut self,
        measure: impl FnOnce(&mut Self) -> Result<T, BenchError>,
    ) -> Result<Recorded<T>, BenchError> {
        let outer = std::mem::replace(&mut self.annex, Annex::new(self.options.origin.clone()));
        let start = self.now;
        let outcome = measure(self);
        let period = Span(start, self.now);
        self.annex.samples.retain(|sample| period.contains(sample.at));
        if outcome.is_ok() {
            for (kind, text) in quality::doubts(&self.annex, self.machine.report.nr_cpus) {
                self.warn(kind, text);
            }
        }
        let annex = std::mem::replace(&mut self.annex, outer);
        self.annex.warnings.extend(annex.warnings.iter().cloned());
        Ok(Recorded { value: outcome?, period, annex })
    }

    /// Runs `attempt`, and up to `retries` times more while it fails in a way that may pass.
    pub fn retrying<T>(
        &mut self,
        retries: u32,
        mut attempt: impl FnMut(&mut Self) -> Result<T, BenchError>,
    ) -> Result<T, BenchError> {
        let (mut retries, mut void_retries) = (0..retries, 0..VOID_RETRIES);
        loop {
            self.watch.start_afresh();
            let text = match attempt(self) {
                Err(BenchError::Void(cause)) if void_retries.next().is_none() => {
                    let tries = VOID_RETRIES + 1;
                    return Err(BenchError::Void(format!(
                        "{tries} tries were void, the last since {cause}; keep the machine otherwise idle"
                    )));
                }
                Err(BenchError::Void(cause)) => format!("a step was void and was tried again, since {cause}"),
                Err(error) if error.is_transient() && retries.next().is_some() => {
                    format!("a step was tried again, since {error}")
                }
                outcome => return outcome,
            };
            self.warn(WarningKind::Retried, text);
            self.stop_workloads()?;
        }
    }

    /// Those raised in the innermost [`Self::record`], or else in the job.
    pub fn warnings(&mut self) -> &mut Vec<Warning> {
        &mut self.annex.warnings
    }

    /// Forgets what was seen outside any recording.
    pub fn clear(&mut self) {
        self.annex = Annex::new(self.options.origin.clone());
        self.annex.warnings = self.options.caveats.clone();
        self.context.clear();
    }

    pub fn warn(&mut self, kind: WarningKind, text: String) {
        let warning = Warning { kind, text: format!("{}{text}", self.context) };
        self.host.event(Event::Warning(&warning));
        self.annex.warnings.push(warning);
    }

    pub fn conclude_trial(&mut self, start: UnixTime, footprint: Bytes, passed: bool, finding: String) {
        let trial = Trial { period: Span(start, self.now), footprint, passed, finding };
        self.host.event(Event::Trial(&trial));
        self.annex.trials.push(trial);
    }

    pub fn notice(&mut self, text: &str) {
        self.host.event(Event::Notice(&format!("{}{text}", self.context)));
    }

    pub fn step(&mut self, text: &str) {
        self.host.event(Event::Step(&format!("{}{text}", self.context)));
    }

    /// Says how long the present job will still take.
    pub fn expect(&mut self, time: Seconds) {
        self.host.event(Event::TimeLeft(Seconds(time.0 + self.time_after_job.0)));
    }
}
