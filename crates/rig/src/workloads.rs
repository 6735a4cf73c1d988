//! The workloads that are running, shared between the rig and its sampler.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use isobench_linux::cgroup::Cgroup;
use isobench_model::load::Command;
use isobench_model::rig::RigError;
use isobench_model::sample::{Death, Sample};
use isobench_model::scenario::{Hog, Name, Program, Watchdog};
use isobench_model::units::Bytes;
use isobench_telemetry::stall_clock::StallClock;
use isobench_workloads::balloon::BalloonCounters;
use isobench_workloads::hog::HogCounters;
use isobench_workloads::progress::Progress;
use isobench_workloads::schedule::Schedule;
use isobench_workloads::service::ServiceCounters;
use isobench_workloads::shared::Shared;
use isobench_workloads::{LatencyWindow, WorkloadError};

use crate::compensation::BalloonCompensation;
use crate::failed;
use crate::outsiders::Outsiders;
use crate::tamper_check::TamperCheck;
use crate::worker::{Folder, Work, Worker};

/// The memory that a workload shares with the rig.
pub(crate) enum Counters {
    Service(Shared<ServiceCounters>, Box<LatencyWindow>),
    Hog(Shared<HogCounters>, Hog),
    Balloon(Shared<BalloonCounters>),
    Progress(Shared<Progress>),
    /// A workload that counts no requests has no latency window.
    Requests(Shared<Schedule>, Option<Box<LatencyWindow>>),
}

impl Counters {
    /// Returns the counters, and the descriptor by which the workload attaches to them.
    fn create(work: &Work) -> Result<(Self, OwnedFd), WorkloadError> {
        match work {
            Work::Balloon { .. } => Shared::create().map(|(counters, file)| (Self::Balloon(counters), file)),
            Work::Program(Program::Service { .. }) => {
                Shared::create().map(|(counters, file)| (Self::Service(counters, Box::default()), file))
            }
            Work::Program(Program::MemoryHog(hog)) => {
                let (counters, file) = Shared::<HogCounters>::create()?;
                counters.start(hog.rate);
                Ok((Self::Hog(counters, *hog), file))
            }
            Work::Program(Program::Command(Command { lines: None, .. })) => {
                Shared::create().map(|(counters, file)| (Self::Requests(counters, None), file))
            }
            Work::Program(Program::Paced { .. } | Program::Command(_)) => Shared::create()
                .map(|(counters, file)| (Self::Requests(counters, Some(Box::default())), file)),
            Work::Program(_) | Work::SelfCheckWriter => {
                Shared::create().map(|(counters, file)| (Self::Progress(counters), file))
            }
        }
    }
}

pub(crate) struct Running {
    pub worker: Worker,
    counters: Counters,
    killed: bool,
    death_reported: bool,
    pub stall_clock: Option<StallClock>,
}

impl Running {
    pub fn start(parent: &Cgroup, name: &Name, work: Work, folder: Folder) -> Result<Self, RigError> {
        let (counters, file) = Counters::create(&work).map_err(failed)?;
        let worker = Worker::spawn(parent, name, work, folder, file.into())?;
        Ok(Self { worker, counters, killed: false, death_reported: false, stall_clock: None })
    }
}

pub(crate) struct Workloads {
    pub running: BTreeMap<Name, Running>,
    /// The balloon's size as asked for, before any allowance for other processes.
    pub balloon_size: Bytes,
    pub watchdog: Option<Watchdog>,
    pub tamper_check: TamperCheck,
    pub outsiders: Option<Outsiders>,
    /// The lab needs no compensation, since it has no other processes.
    pub compensation: Option<BalloonCompensation>,
}

impl Workloads {
    pub fn new(tamper_check: TamperCheck, compensation: Option<BalloonCompensation>) -> Self {
        Self {
            running: BTreeMap::new(),
            balloon_size: Bytes(0),
            watchdog: None,
            tamper_check,
            outsiders: None,
            compensation,
        }
    }

    /// The counters of a workload that must be alive.
    pub fn alive(&mut self, name: &Name) -> Result<&Counters, RigError> {
        let running = self.running.get_mut(name).ok_or_else(|| failed(format!("no {name} is running")))?;
        match running.worker.end() {
            Some(cause) => Err(failed(format!("the {name} died: {cause}"))),
            None => Ok(&running.counters),
        }
    }

    pub fn ask_balloon_to_resize(&self) {
        let size =
            self.compensation.as_ref().map_or(self.balloon_size, |others| others.balloon(self.balloon_size));
        if let Some(Running { counters: Counters::Balloon(counters), .. }) = self.running.get(&Name::BALLOON)
        {
            counters.resize(size);
        }
    }

    /// `swap` is what the hog has there now.
    pub fn limit_hog_swap(&self, swap: Bytes) {
        for running in self.running.values() {
            if let Counters::Hog(counters, Hog { swap_limit: limit, .. }) = &running.counters {
                counters.release(swap - *limit);
            }
        }
    }

    /// Each death is reported once.
    pub fn observe(&mut self, sample: &mut Sample) {
        for (name, Running { worker, counters, killed, death_reported, stall_clock }) in &mut self.running {
            sample.blocked = sample.blocked.max(stall_clock.as_ref().map(StallClock::take));
            match (worker.end(), counters) {
                (Some(cause), _) if !std::mem::replace(death_reported, true) => {
                    sample.deaths.push(Death {
                        workload: name.clone(),
                        cause: cause.to_owned(),
                        by_watchdog: *killed,
                    });
                }
                (Some(_), _) | (None, Counters::Balloon(_) | Counters::Requests(_, None)) => {}
                (None, Counters::Requests(schedule, Some(window))) => {
                    sample.requests = Some(schedule.sample(window))
                }
                (None, Counters::Service(counters, window)) => sample.service = Some(counters.sample(window)),
                (None, Counters::Hog(counters, _)) => sample.hog = Some(counters.progress()),
                (None, Counters::Progress(counters)) => {
                    _ = sample.progress.insert(name.clone(), counters.total())
                }
            }
        }
    }

    pub fn kill(&mut self, name: &Name, reason: String) {
        if let Some(running) = self.running.get_mut(name) {
            running.killed = true;
            running.worker.kill(reason);
        }
    }
}
