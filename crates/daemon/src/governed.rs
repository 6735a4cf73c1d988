//! One disk with its governor, and the record of what that has done.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use isobench_governor::{Governor, Limits, Reason, Tick};
use isobench_model::units::{Seconds, UnixTime};
use isobench_telemetry::block::Disk;

use crate::enforce::Enforcer;
use crate::report::{DiskReport, Logged, State};

const MOST_DECISIONS: usize = 10;

pub(crate) struct Governed {
    pub disk: Disk,
    pub governor: Governor,
    /// What was last put in force.
    in_force: Option<Limits>,
    writes: u64,
    longest_write: Seconds,
    decisions: Vec<Logged>,
    decided: BTreeMap<Reason, u64>,
    error: Option<String>,
}

impl Governed {
    pub fn new(disk: Disk, governor: Governor) -> Self {
        let (decisions, decided) = (Vec::new(), BTreeMap::new());
        Self {
            disk,
            governor,
            in_force: None,
            writes: 0,
            longest_write: Seconds(0.0),
            decisions,
            decided,
            error: None,
        }
    }

    pub fn step(&mut self, tick: Option<Tick>) -> Option<&Logged> {
        let decision = self.governor.step(tick?)?;
        let time = UnixTime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        *self.decided.entry(decision.reason).or_default() += 1;
        self.decisions.drain(..self.decisions.len().saturating_sub(MOST_DECISIONS - 1));
        self.decisions.push(Logged { time, text: decision.to_string(), decision });
        self.decisions.last()
    }

    pub fn is_outdated(&self) -> bool {
        self.in_force != Some(self.governor.limits())
    }

    /// Writes whatever differs from the governor's limits. A write drains the backlog at the old rate, so the model is set
    /// first, while that rate may still be the disk's own. Returns an error that is new.
    pub fn enforce(&mut self, enforcer: &mut Enforcer<'_>, background: &[String]) -> Option<&str> {
        let (limits, start, freezes) = (self.governor.limits(), Instant::now(), enforcer.freezes);
        let outcome = enforcer
            .set_model(&self.disk, limits.model)
            .and_then(|()| enforcer.set_bounds(&self.disk, &limits, background));
        if enforcer.freezes > freezes {
            self.writes += enforcer.freezes - freezes;
            self.longest_write = Seconds(self.longest_write.0.max(start.elapsed().as_secs_f64()));
        }
        self.in_force = Some(limits);
        let earlier = std::mem::replace(&mut self.error, outcome.err().map(|error| error.to_string()));
        self.error.as_deref().filter(|_| earlier.is_none())
    }

    /// A run measures the disk, so it gets the disk's whole queue. It sets iocost itself.
    pub fn stand_aside(&mut self, enforcer: &mut Enforcer<'_>, background: &[String]) {
        if let Some(limits) = self.in_force.take() {
            let lifted = Limits { largest_io: None, queue_depth: None, write_limit: None, ..limits };
            self.error =
                enforcer.set_bounds(&self.disk, &lifted, background).err().map(|error| error.to_string());
        }
        self.governor.resume();
    }

    pub fn report(&self, state: State) -> DiskReport {
        let (governor, learned) = (&self.governor, self.governor.learned());
        DiskReport {
            device: self.disk.name.clone(),
            state,
            mode: governor.mode(),
            learned: learned.model(),
            measured: learned.measured(),
            floor: learned.floor(),
            target: governor.present_target(),
            at_floor: governor.is_at_floor(),
            limits: governor.limits(),
            writes: self.writes,
            longest_write: self.longest_write,
            decisions: self.decisions.clone(),
            decided: self.decided.clone(),
            error: self.error.clone(),
        }
    }
}
