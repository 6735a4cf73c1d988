//! The workloads that are running, shared between the rig and its sampler.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use isobench_linux::cgroup::Cgroup;
use isobench_model::rig::RigError;
use isobench_model::sample::{Death, Sample};
use isobench_model::scenario::{Hog, Name, Program, Watchdog};
use isobench_model::units::Bytes;
use isobench_workloads::WorkloadError;
use isobench_workloads::balloon::BalloonBoard;
use isobench_workloads::hog::HogBoard;
use isobench_workloads::progress::Progress;
use isobench_workloads::service::{LatencyWindow, ServiceBoard};
use isobench_workloads::shared::Shared;

use crate::bystanders::Bystanders;
use crate::failed;
use crate::surroundings::Surroundings;
use crate::worker::{Folder, Work, Worker};

/// The memory that a workload shares with the rig.
pub(crate) enum Counters {
    Service(Shared<ServiceBoard>, Box<LatencyWindow>),
    Hog(Shared<HogBoard>, Hog),
    Balloon(Shared<BalloonBoard>),
    Progress(Shared<Progress>),
}

impl Counters {
    /// With the descriptor by which the workload attaches to them.
    fn create(work: Work) -> Result<(Self, OwnedFd), WorkloadError> {
        match work {
            Work::Balloon { .. } => Shared::create().map(|(board, file)| (Self::Balloon(board), file)),
            Work::Program(Program::Service { .. }) => {
                Shared::create().map(|(board, file)| (Self::Service(board, Box::default()), file))
            }
            Work::Program(Program::MemoryHog(hog)) => {
                let (board, file) = Shared::<HogBoard>::create()?;
                board.start(hog.rate);
                Ok((Self::Hog(board, hog), file))
            }
            Work::Program(_) => Shared::create().map(|(board, file)| (Self::Progress(board), file)),
        }
    }
}

pub(crate) struct Running {
    pub worker: Worker,
    counters: Counters,
    killed: bool,
    death_reported: bool,
}

impl Running {
    pub fn start(parent: &Cgroup, name: &Name, work: Work, folder: Folder) -> Result<Self, RigError> {
        let (counters, file) = Counters::create(work).map_err(failed)?;
        let worker = Worker::spawn(parent, name, work, folder, file.into())?;
        Ok(Self { worker, counters, killed: false, death_reported: false })
    }
}

pub(crate) struct Workloads {
    pub running: BTreeMap<Name, Running>,
    /// As asked for, before any allowance for other processes.
    pub balloon_size: Bytes,
    pub watchdog: Option<Watchdog>,
    pub surroundings: Surroundings,
    /// `None` in the lab, which has no other processes.
    pub bystanders: Option<Bystanders>,
}

impl Workloads {
    pub fn new(surroundings: Surroundings, bystanders: Option<Bystanders>) -> Self {
        Self { running: BTreeMap::new(), balloon_size: Bytes(0), watchdog: None, surroundings, bystanders }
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
            self.bystanders.as_ref().map_or(self.balloon_size, |others| others.balloon(self.balloon_size));
        if let Some(Running { counters: Counters::Balloon(board), .. }) = self.running.get(&Name::BALLOON) {
            board.resize(size);
        }
    }

    /// `swap` is what the hog has there now.
    pub fn limit_hog_swap(&self, swap: Bytes) {
        for running in self.running.values() {
            if let Counters::Hog(board, Hog { swap_limit: Some(limit), .. }) = &running.counters {
                board.release(swap - *limit);
            }
        }
    }

    /// Each death is reported once.
    pub fn observe(&mut self, sample: &mut Sample) {
        for (name, Running { worker, counters, killed, death_reported }) in &mut self.running {
            match (worker.end(), counters) {
                (Some(cause), _) if !std::mem::replace(death_reported, true) => {
                    sample.deaths.push(Death {
                        workload: name.clone(),
                        cause: cause.to_owned(),
                        by_watchdog: *killed,
                    });
                }
                (Some(_), _) | (None, Counters::Balloon(_)) => {}
                (None, Counters::Service(board, window)) => sample.service = Some(board.sample(window)),
                (None, Counters::Hog(board, _)) => sample.hog = Some(board.progress()),
                (None, Counters::Progress(board)) => _ = sample.progress.insert(name.clone(), board.total()),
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
