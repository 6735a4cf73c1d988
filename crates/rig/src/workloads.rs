//! The workloads that are running, shared between the rig and its sampler.

use isobench_experiments::rig::{RigError, Watchdog};
use isobench_linux::cgroup::Cgroup;
use isobench_model::sample::{Death, Sample, Workload};
use isobench_model::units::Bytes;
use isobench_workloads::balloon::BalloonBoard;
use isobench_workloads::hog::HogBoard;
use isobench_workloads::service::{LatencyWindow, ServiceBoard};
use isobench_workloads::shared::{Board, Shared};

use crate::bystanders::Bystanders;
use crate::failed;
use crate::surroundings::Surroundings;
use crate::worker::{Work, Worker};

pub(crate) struct Running<T: Board> {
    pub worker: Worker,
    pub board: Shared<T>,
    workload: Workload,
    killed: bool,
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
            killed: false,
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

    fn kill(&mut self, reason: String) {
        self.killed = true;
        self.worker.kill(reason);
    }

    /// The board while the workload lives. Its death is reported once.
    fn observe(&mut self, deaths: &mut Vec<Death>) -> Option<&T> {
        let Some(cause) = self.worker.end().map(str::to_owned) else { return Some(&self.board) };
        if !std::mem::replace(&mut self.death_reported, true) {
            deaths.push(Death { workload: self.workload, cause, by_watchdog: self.killed });
        }
        None
    }
}

pub(crate) struct Workloads {
    pub service: Option<Running<ServiceBoard>>,
    pub service_window: LatencyWindow,
    pub hog: Option<Running<HogBoard>>,
    pub hog_swap_limit: Option<Bytes>,
    pub balloon: Option<Running<BalloonBoard>>,
    /// As asked for, before any allowance for bystanders.
    pub balloon_size: Bytes,
    pub watchdog: Option<Watchdog>,
    pub surroundings: Surroundings,
    /// `None` in the lab, which has none.
    pub bystanders: Option<Bystanders>,
}

impl Workloads {
    pub fn new(surroundings: Surroundings, bystanders: Option<Bystanders>) -> Self {
        Self {
            service: None,
            service_window: LatencyWindow::default(),
            hog: None,
            hog_swap_limit: None,
            balloon: None,
            balloon_size: Bytes(0),
            watchdog: None,
            surroundings,
            bystanders,
        }
    }

    pub fn ask_balloon_to_resize(&self) {
        let size =
            self.bystanders.as_ref().map_or(self.balloon_size, |others| others.balloon(self.balloon_size));
        self.balloon.iter().for_each(|balloon| balloon.board.resize(size));
    }

    /// `swap` is what the hog has there now.
    pub fn limit_hog_swap(&self, swap: Bytes) {
        if let Some((hog, limit)) = self.hog.as_ref().zip(self.hog_swap_limit) {
            hog.board.release(swap - limit);
        }
    }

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
        match (workload, &mut self.service, &mut self.hog) {
            (Workload::Service, Some(service), _) => service.kill(reason),
            (Workload::Hog, _, Some(hog)) => hog.kill(reason),
            _ => {}
        }
    }
}
