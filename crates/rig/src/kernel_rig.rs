//! The rig that drives the kernel it runs on. One thread carries out requests and another samples.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use isobench_diagnosis::Diagnosis;
use isobench_model::rig::{Inspection, Rig, RigError, RigEvent, Ticket};
use isobench_model::scenario::Scenario;
use isobench_model::units::Seconds;

use crate::reconciler::Reconciler;
use crate::sampler::Clock;
use crate::worker::POLL;
use crate::{Site, THREAD_STACK, failed};

pub struct KernelRig {
    reconciler: Arc<Mutex<Reconciler>>,
    latest: Ticket,
    requests: Sender<(Ticket, Scenario)>,
    events: Receiver<Result<RigEvent, RigError>>,
}

impl KernelRig {
    /// Takes the machine over, and puts nothing back. On a host, whatever this changes must be in the
    /// undo journal first.
    pub fn start(site: Site) -> Result<Self, RigError> {
        let (clock, (requests, asked), (sender, events)) = (Clock::new(), mpsc::channel(), mpsc::channel());
        let reconciler = Arc::new(Mutex::new(Reconciler::start(site, clock, sender.clone())?));
        let shared = Arc::clone(&reconciler);
        // Workloads die with the thread that started them, and so with this rig.
        let thread = std::thread::Builder::new().name("reconciler".to_owned()).stack_size(THREAD_STACK);
        thread.spawn(move || reconcile(&shared, clock, &asked, &sender)).map_err(failed)?;
        Ok(Self { reconciler, latest: Ticket::default(), requests, events })
    }
}

fn reconcile(
    reconciler: &Mutex<Reconciler>,
    clock: Clock,
    requests: &Receiver<(Ticket, Scenario)>,
    events: &Sender<Result<RigEvent, RigError>>,
) {
    let mut wait = Duration::MAX;
    loop {
        let request = requests.recv_timeout(wait);
        let mut reconciler = reconciler.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = match request {
            Ok((ticket, wanted)) => {
                Some(RigEvent::Answered(ticket, reconciler.converge_to(&wanted).map(|()| clock.now())))
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        answer.into_iter().chain(reconciler.finished()).for_each(|event| drop(events.send(Ok(event))));
        wait = if reconciler.is_generating() { POLL } else { Duration::MAX };
    }
}

impl Rig for KernelRig {
    fn inspect(&mut self) -> Result<Inspection, RigError> {
        self.reconciler.lock().unwrap_or_else(PoisonError::into_inner).inspect()
    }

    fn request(&mut self, wanted: &Scenario) -> Result<Ticket, RigError> {
        self.requests.send((self.latest.advance(), wanted.clone())).map_err(|_| stopped())?;
        Ok(self.latest)
    }

    fn next_event(&mut self) -> Result<RigEvent, RigError> {
        self.events.recv().map_err(|_| stopped())?
    }

    fn event_within(&mut self, patience: Seconds) -> Result<Option<RigEvent>, RigError> {
        match self.events.recv_timeout(patience.duration()) {
            Ok(event) => event.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(stopped()),
        }
    }

    fn busiest_within(&mut self, cgroup: &str) -> Result<Option<String>, RigError> {
        Ok(crate::outsiders::busiest_within(cgroup))
    }

    fn diagnose(&mut self, time: Seconds) -> Result<String, RigError> {
        let seen = isobench_diagnosis::watch(Path::new("/"), time).map_err(failed)?;
        Ok(Diagnosis::of(&seen, None, false).map_err(failed)?.findings(&seen))
    }
}

fn stopped() -> RigError {
    RigError::Lost("the rig has stopped".to_owned())
}
