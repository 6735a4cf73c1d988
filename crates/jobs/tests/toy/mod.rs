//! A rig whose right answers are known, with a clock that never waits.

use std::collections::VecDeque;

use isobench_experiments::{Observer, Options, Session};
use isobench_jobs::{Jobs, Plan, Request, Store};
use isobench_model::event::Event;
use isobench_model::extension::{METHOD_VERSION, Origin, Provenance};
use isobench_model::io_job::{IoJob, IoOutcome};
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::profile::Profile;
use isobench_model::rig::{Inspection, Rig, RigError, RigEvent, Ticket};
use isobench_model::sample::{Death, Group, HogSample, Sample, ServiceSample};
use isobench_model::scenario::{Change, Name, Program, Scenario, Setup, Workload};
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::spec::JobSpec;
use isobench_model::sysinfo::{Missed, SystemReport};
use isobench_model::units::{Bytes, Micros, Seconds, UnixTime};
use isobench_store::FileError;

pub const IOPS: f64 = 100_000.0;
pub const BPS: f64 = 1e9;
pub const CPU_RPS: f64 = 900.0;
/// The service keeps its rate up to this many times its memory.
pub const MOF: f64 = 1.6;
/// Beside the hog, it does so up to this vrate and at this many times its memory.
pub const SAFE_VRATE: f64 = 60.0;
pub const SAFE_MOF: f64 = 1.5;

#[derive(Default)]
pub struct Toy {
    pub memory: Bytes,
    /// How far off the rig's own estimate of its memory is.
    pub estimate_error: Bytes,
    pub missed: Missed,
    /// For this many runs of the IO generator, the disk is three times as fast.
    pub burst_runs: usize,
    pub hog_lifetime: Option<u64>,
    /// What to answer to a change instead of making it.
    #[expect(clippy::type_complexity)]
    pub fault: Option<Box<dyn FnMut(&Change, &Setup) -> Option<RigError>>>,
    /// Has its way with each sample.
    #[expect(clippy::type_complexity)]
    pub meddler: Option<Box<dyn FnMut(&mut Sample)>>,
    pub setups: Vec<Setup>,
    pub io_jobs: Vec<IoJob>,
    pub configs: Vec<ServiceConfig>,
    pub time: u64,
    present: Scenario,
    latest: Ticket,
    service: Option<ServiceLoad>,
    hog_age: Option<u64>,
    backlog: VecDeque<RigEvent>,
}

impl Toy {
    pub fn with_memory(memory: Bytes) -> Self {
        Self { memory, time: 1_700_000_000, ..Self::default() }
    }

    pub fn vrates_probed(&self) -> Vec<Option<f64>> {
        let mut vrates: Vec<_> =
            self.setups.iter().filter(|setup| setup.watchdog.is_some()).map(vrate).collect();
        vrates.dedup();
        vrates
    }

    fn make(&mut self, change: Change) -> Result<(), RigError> {
        if let Some(error) = self.fault.as_mut().and_then(|fault| fault(&change, &self.present.setup)) {
            return Err(error);
        }
        match change {
            Change::Configure(setup) if setup != self.present.setup => self.setups.push(setup),
            Change::Start(_, Workload { program: Program::Service { config, load, .. }, .. }) => {
                self.configs.push(config);
                self.service = Some(load);
            }
            Change::Update(_, Workload { program: Program::Service { load, .. }, .. }) => {
                self.service = Some(load)
            }
            Change::Stop(_, Workload { program: Program::Service { .. }, .. }) => self.service = None,
            Change::Start(_, Workload { program: Program::MemoryHog(_), .. }) => self.hog_age = Some(0),
            Change::Stop(_, Workload { program: Program::MemoryHog(_), .. }) => self.hog_age = None,
            _ => {}
        }
        self.present.apply(change);
        Ok(())
    }

    fn run_io(&mut self, job: IoJob) -> Result<IoOutcome, RigError> {
        self.io_jobs.push(job);
        for _ in 0..job.duration.0 as u64 {
            let sample = self.sample();
            self.backlog.push_back(RigEvent::Sample(Box::new(sample)));
        }
        let iops = job.iops_cap.unwrap_or(IOPS).min(BPS / job.block.as_f64());
        let iops = if self.io_jobs.len() <= self.burst_runs { 3.0 * iops } else { iops };
        Ok(IoOutcome {
            engine: "io_uring".to_owned(),
            block: job.block,
            ios: 1000,
            elapsed: Seconds(1000.0 / iops),
            cpu: Seconds(100.0 / iops),
            latency_p50: Seconds::millis(1.0),
            latency_p95: Seconds::millis(2.0),
        })
    }

    fn sample(&mut self) -> Sample {
        let memory = self.memory - self.present.setup.balloon;
        let mut sample = Sample { at: UnixTime(self.time), elapsed: Seconds(1.0), ..Sample::default() };
        self.time += 1;
        sample.vrate = vrate(&self.present.setup);
        let is_paced =
            self.present.workloads.values().any(|each| matches!(each.program, Program::Paced { .. }));
        let ended = [isobench_model::units::Micros(1000)].into_iter().collect();
        sample.requests = is_paced.then(|| isobench_model::load::Requests { ended, ..Default::default() });
        self.hog_age = self.hog_age.map(|age| age + 1);
        if self.hog_age.take_if(|age| Some(*age) == self.hog_lifetime).is_some() {
            sample.deaths.push(Death { workload: Name::HOG, cause: "killed".to_owned(), by_watchdog: true });
        }
        if let Some(age) = self.hog_age {
            sample.hog = Some(HogSample { written: Bytes::mib(age), ..HogSample::default() });
            sample.groups[Group::SYSTEM].swap = Bytes::mib(age - 1);
        }
        if let (Some(load), Some(config)) = (self.service, self.configs.last()) {
            let overcommit = load.footprint.as_f64() / memory.as_f64();
            let protected = overcommit <= SAFE_MOF * 11.0 / 12.0
                && vrate(&self.present.setup).is_some_and(|vrate| vrate <= SAFE_VRATE);
            let share = if self.hog_age.is_some() && !protected {
                0.3
            } else {
                (0.925 * (MOF / overcommit).powi(4)).min(1.0)
            };
            let latency = if load.rps.is_some() { Micros(40_000) } else { config.latency_target.micros() };
            let completions = (share * load.rps.unwrap_or(CPU_RPS)).round() as u64;
            sample.service =
                Some(ServiceSample { completions, latency: vec![latency; 14], ..ServiceSample::default() });
            sample.groups[Group::WORKLOAD].memory = load.footprint.min(memory);
        }
        self.meddler.iter_mut().for_each(|meddle| meddle(&mut sample));
        sample
    }
}

fn vrate(setup: &Setup) -> Option<f64> {
    setup.control.iocost().filter(|_| setup.enforce.io).map(|params| params.qos.max)
}

impl Rig for Toy {
    fn inspect(&mut self) -> Result<Inspection, RigError> {
        let report = SystemReport {
            nr_cpus: 2,
            total_memory: self.memory,
            total_swap: self.memory,
            missed: self.missed.clone(),
            enforce: self.present.setup.enforce,
            ..SystemReport::default()
        };
        Ok(Inspection {
            report,
            available_memory: self.memory + self.estimate_error,
            ..Inspection::default()
        })
    }

    fn request(&mut self, wanted: &Scenario) -> Result<Ticket, RigError> {
        let changes = self.present.changes_to(wanted);
        let outcome = changes.iter().cloned().try_for_each(|change| self.make(change));
        self.backlog
            .push_back(RigEvent::Answered(self.latest.advance(), outcome.map(|()| UnixTime(self.time))));
        for change in changes {
            if let Change::Start(name, Workload { program: Program::Io { job, weight }, .. }) = change {
                let outcome =
                    self.run_io(IoJob { iops_cap: weight.map(|_| IOPS / 2.0).or(job.iops_cap), ..job });
                self.backlog.push_back(RigEvent::Finished(name, outcome));
            }
        }
        Ok(self.latest)
    }

    fn next_event(&mut self) -> Result<RigEvent, RigError> {
        Ok(self.backlog.pop_front().unwrap_or_else(|| RigEvent::Sample(Box::new(self.sample()))))
    }
}

/// Stands for the result file and the committed parameters.
#[derive(Default)]
pub struct Disk {
    pub jobs: Vec<Job>,
    pub committed: Parameters,
    pub overrides: isobench_experiments::Overrides,
}

struct Unwatched;

impl Observer for Unwatched {
    fn event(&mut self, _: Event<'_>) {}
}

impl Store for Disk {
    fn save(&mut self, index: usize, job: &Job) -> Result<(), FileError> {
        self.jobs.splice(index..self.jobs.len().min(index + 1), [job.clone()]);
        Ok(())
    }

    fn commit(&mut self, parameters: &Parameters) -> Result<(), FileError> {
        self.committed.update(parameters);
        Ok(())
    }
}

impl Disk {
    pub fn plan(&self, command: &str, profile: &Profile) -> Result<Plan, String> {
        let specs = command
            .split(' ')
            .map(isobench_resctl::grammar::job_spec)
            .collect::<Result<Vec<JobSpec>, _>>()
            .map_err(|error| error.to_string())?;
        Request::Jobs(specs).plan(&self.jobs, self.committed, profile).map_err(|error| error.to_string())
    }

    pub fn run(
        &mut self,
        command: &str,
        toy: &mut Toy,
        profile: &Profile,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let plan = self.plan(command, profile)?;
        let origin = Origin {
            host: None,
            provenance: Provenance::Simulated,
            lab_disk: None,
            method_version: METHOD_VERSION,
            profile: profile.clone(),
        };
        let options = Options {
            origin,
            force: false,
            available_memory: None,
            overrides: self.overrides,
            caveats: Vec::new(),
            dither_draw: 0.5,
        };
        let jobs = Jobs { all: &mut self.jobs.clone(), store: self };
        isobench_jobs::run(
            &plan,
            jobs,
            &mut Session::new(toy, &mut Unwatched, options),
            isobench_resctl::classic::solve,
        )?;
        Ok(())
    }

    pub fn labels(&self) -> Vec<String> {
        self.jobs.iter().map(|job| job.spec.label()).collect()
    }
}
