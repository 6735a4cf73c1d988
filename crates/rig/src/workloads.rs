//! The workloads that are running, shared between the rig and its sampler.

use isobench_bench::rig::{RigError, Watchdog};
use isobench_linux::cgroup::Cgroup;
use isobench_results::sample::{Death, Sample, Workload};
use isobench_workloads::balloon::BalloonBoard;
use isobench_workloads::hog::HogBoard;
use isobench_workloads::service::{LatencyWindow, ServiceBoard};
use isobench_workloads::shared::{Board, Shared};

use crate::failed;
use crate::worker::{Work, Worker};

pub(crate) struct Running<T: Board> {
    pub worker: Worker,
    pub board: Shared<T>,
    workload: Workload,
    death_reported: bool,
}

impl<T: Board> Running<T> {
    /// `prepare` fills in the board before the process first looks at it.
    pub fn start(
        workload: Workload,
        parent: &Cgroup,
        work: Work,
        prepare: impl FnOnce(&T),
    ) -> Result<Self, RigError> {
        let (board, file) = Shared::create().map_err(failed)?;
        prepare(&board);
        Ok(Self {
            worker: Worker::spawn(parent, workload.name(), work, file)?,
            board,
            workload,
            death_reported: false,
        })
    }

    /// The board of a workload that must be alive.
    pub fn alive(&mut self) -> Result<&T, RigError> {
        match self.worker.end() {
            Some(cause) => Err(failed(format!("the {} died: {cause}", self.workload.name()))),
            None => Ok(&self.board),
        }
    }

    /// The board while the workload lives. Its death is reported once.
    fn observe(&mut self, deaths: &mut Vec<Death>) -> Option<&T> {
        let Some(cause) = self.worker.end() else { return Some(&self.board) };
        if !std::mem::replace(&mut self.death_reported, true) {
            deaths.push(Death { workload: self.workload, cause: cause.to_owned() });
        }
        None
    }
}

#[derive(Default)]
pub(crate) struct Workloads {
    pub service: Option<Running<ServiceBoard>>,
    pub service_window: LatencyWindow,
    pub hog: Option<Running<HogBoard>>,
    pub balloon: Option<Running<BalloonBoard>>,
    pub watchdog: Option<Watchdog>,
}

impl Workloads {
    pub fn observe(&mut self, sample: &mut Sample) {
        let deaths = &mut sample.deaths;
        sample.service = self
            .service
            .as_mut()
            .and_then(|service| Some(service.observe(deaths)?.sample(&mut self.service_window)));
        sample.hog = self.hog.as_mut().and_then(|hog| Some(hog.observe(deaths)?.progress()));
        if let Some(balloon) = &mut self.balloon {
            balloon.observe(deaths);
        }
    }

    pub fn kill(&mut self, workload: Workload, reason: String) {
        let worker = match workload {
            Workload::Service => self.service.as_mut().map(|running| &mut running.worker),
            Workload::Hog => self.hog.as_mut().map(|running| &mut running.worker),
            Workload::Balloon => self.balloon.as_mut().map(|running| &mut running.worker),
        };
        if let Some(worker) = worker {
            worker.kill(reason);
        }
    }
}
