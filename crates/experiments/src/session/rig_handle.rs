//! An experiment's hold on the rig: the scenario that it wants, and the rig's clock.

use std::collections::BTreeMap;

use isobench_model::io_job::IoOutcome;
use isobench_model::rig::{Inspection, Rig, RigError, RigEvent, Ticket};
use isobench_model::sample::Sample;
use isobench_model::scenario::{Name, Program, Role, Scenario, Setup, Workload};
use isobench_model::service::ServiceConfig;
use isobench_model::units::UnixTime;

/// The longest wait, in seconds. A rig gives up on a slow disk well before this, so only a hung one takes so long.
const LONGEST_WAIT: u32 = 1800;

/// Takes each sample, with the setup that was wanted meanwhile.
pub(super) type Sink<'a> = &'a mut dyn FnMut(&Sample, &Setup);

pub struct RigHandle<'a> {
    rig: &'a mut dyn Rig,
    wanted: Scenario,
    machine: Inspection,
    now: UnixTime,
    /// The service's configuration, while it lives.
    serving: Option<ServiceConfig>,
    serial: u32,
    finished: BTreeMap<Name, Result<IoOutcome, RigError>>,
}

impl<'a> RigHandle<'a> {
    pub(super) fn new(rig: &'a mut dyn Rig) -> Self {
        let (wanted, machine, now, finished) = Default::default();
        Self { rig, wanted, machine, now, serving: None, serial: 0, finished }
    }

    /// The machine, as it was last inspected.
    pub fn machine(&self) -> &Inspection {
        &self.machine
    }

    pub fn inspect(&mut self) -> Result<&Inspection, RigError> {
        self.machine = self.rig.inspect()?;
        Ok(&self.machine)
    }

    /// The busiest cgroup within `cgroup`, as nearly as the rig can name it.
    pub(super) fn culprit_within(&mut self, cgroup: String) -> Result<String, RigError> {
        Ok(self.rig.busiest_within(&cgroup)?.unwrap_or(cgroup))
    }

    pub fn setup(&self) -> Setup {
        self.wanted.setup
    }

    pub(crate) fn workload(&self, name: &Name) -> Option<&Workload> {
        self.wanted.workloads.get(name)
    }

    pub(super) fn now(&self) -> UnixTime {
        self.now
    }

    pub(crate) fn is_serving(&self, config: ServiceConfig) -> bool {
        self.serving == Some(config)
    }

    /// The scenario so far, with these workloads started afresh.
    pub(super) fn starting(
        &mut self,
        role: Role,
        programs: impl IntoIterator<Item = (Name, Program)>,
    ) -> Scenario {
        self.serial += 1;
        let mut wanted = self.wanted.clone();
        let started =
            |(name, program)| (name, Workload { instance: self.serial, ..Workload::new(role, program) });
        wanted.workloads.extend(programs.into_iter().map(started));
        wanted
    }

    pub(super) fn changed(&self, change: impl FnOnce(&mut Scenario)) -> Scenario {
        let mut wanted = self.wanted.clone();
        change(&mut wanted);
        wanted
    }

    /// Returns once the scenario is in force, and the samples up to then are taken. One that fails is
    /// no longer wanted.
    pub(super) fn converge_to(&mut self, wanted: Scenario, sink: Sink<'_>) -> Result<(), RigError> {
        let ticket = self.rig.request(&wanted)?;
        self.finished.clear();
        let before = std::mem::replace(&mut self.wanted, wanted);
        let service = |scenario: &Scenario| scenario.workloads.get(&Name::SERVICE).cloned();
        let (old, new) = (service(&before), service(&self.wanted));
        let is_replaced = old.map(|old| old.instance) != new.as_ref().map(|new| new.instance);
        // Note the new service before the answer comes, as it may die before that.
        if is_replaced {
            self.serving = match new.map(|new| new.program) {
                Some(Program::Service { config, .. }) => Some(config),
                _ => None,
            };
        }
        let answer =
            self.wait(sink, |_, answer| answer.filter(|(to, _)| *to == ticket).map(|(_, answer)| answer))?;
        let done = answer.inspect_err(|_| {
            self.wanted.setup = before.setup;
            self.serving.take_if(|_| is_replaced);
        })?;
        if self.now == UnixTime(0) {
            self.now = done;
        }
        while self.now < done {
            self.next_sample(sink)?;
        }
        Ok(())
    }

    /// Waits for the outcome of a run of the IO generator that has been started.
    pub(super) fn outcome(&mut self, name: &Name, sink: Sink<'_>) -> Result<IoOutcome, RigError> {
        self.wait(sink, |handle, _| handle.finished.remove(name))?
    }

    pub(super) fn next_sample(&mut self, sink: Sink<'_>) -> Result<Sample, RigError> {
        loop {
            if let Some(RigEvent::Sample(sample)) = self.next_event(sink)? {
                return Ok(*sample);
            }
        }
    }

    /// Takes events until `found` makes something of the handle, or of the answer that has just come.
    fn wait<T>(
        &mut self,
        sink: Sink<'_>,
        found: impl Fn(&mut Self, Option<(Ticket, Result<UnixTime, RigError>)>) -> Option<T>,
    ) -> Result<T, RigError> {
        let mut answer = None;
        for _ in 0..LONGEST_WAIT {
            if let Some(value) = found(self, answer.take()) {
                return Ok(value);
            }
            if let Some(RigEvent::Answered(ticket, outcome)) = self.next_event(sink)? {
                answer = Some((ticket, outcome));
            }
        }
        Err(RigError::Lost(format!("the rig has not done what it was asked in {LONGEST_WAIT} s")))
    }

    /// Keeps an outcome for whoever waits for it, and passes any other event on.
    fn next_event(&mut self, sink: Sink<'_>) -> Result<Option<RigEvent>, RigError> {
        let event = self.rig.next_event()?;
        match event {
            RigEvent::Finished(name, outcome) => return Ok(self.finished.insert(name, outcome).and(None)),
            RigEvent::Sample(ref sample) => {
                self.now = self.now.max(sample.at.plus(1));
                self.serving.take_if(|_| sample.death_of(&Name::SERVICE).is_some());
                sink(sample, &self.wanted.setup);
            }
            RigEvent::Answered(..) => {}
        }
        Ok(Some(event))
    }
}
