//! What an experiment may ask of the machine that it measures.

use serde::{Deserialize, Serialize};

use crate::io_job::IoOutcome;
use crate::iocost::IocostState;
use crate::sample::Sample;
use crate::scenario::{Name, Scenario};
use crate::sysinfo::SystemReport;
use crate::units::{Bytes, Seconds, UnixTime};

pub trait Rig {
    fn inspect(&mut self) -> Result<Inspection, RigError>;
    /// Returns at once. Requests are carried out in order, while the samples go on.
    fn request(&mut self, wanted: &Scenario) -> Result<Ticket, RigError>;
    /// The oldest event not yet handed out. Waits for one if need be.
    fn next_event(&mut self) -> Result<RigEvent, RigError>;
    /// Waits for an event only for `patience`, so that the caller can make a request between two samples.
    fn event_within(&mut self, _patience: Seconds) -> Result<Option<RigEvent>, RigError> {
        self.next_event().map(Some)
    }
    /// The cgroup at or below `cgroup` whose processes do the most IO now, if the rig can tell.
    fn busiest_within(&mut self, _cgroup: &str) -> Result<Option<String>, RigError> {
        Ok(None)
    }
    /// What `why` finds if it watches the rig's machine for this time. The samples of that time wait.
    fn diagnose(&mut self, _time: Seconds) -> Result<String, RigError> {
        Err(RigError::Failed("this rig cannot see who stalls".to_owned()))
    }
}

/// What the jobs of one command do, and so what they need of a machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequiredFeatures {
    /// The jobs measure the disk's model.
    pub model: bool,
    /// The jobs run the service, which takes memory, swap, PSI and the latency probe.
    pub service: bool,
    /// The jobs rely on iocost to throttle.
    pub iocost: bool,
    /// The jobs look for a scale, which only a disk of some speed has.
    pub tuning: bool,
    /// The jobs try each IO control, and pass over those that the kernel lacks.
    pub comparison: bool,
}

impl RequiredFeatures {
    pub const ALL: Self = Self { model: true, service: true, iocost: true, tuning: true, comparison: false };
}

/// The serial number of a request to a rig.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket(u64);

impl Ticket {
    pub fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RigEvent {
    Sample(Box<Sample>),
    /// A request has taken effect, at this time by the rig's clock, or has failed.
    Answered(Ticket, Result<UnixTime, RigError>),
    /// A run of the IO generator has ended by itself.
    Finished(Name, Result<IoOutcome, RigError>),
}

#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum RigError {
    /// Trying again may work.
    #[error("{0}")]
    Failed(String),
    /// The rig is gone, or never came up.
    #[error("{0}")]
    Lost(String),
}

/// Why a workload died, if swap ran out. That says nothing of the disk.
pub const OUT_OF_SWAP: &str = "the watchdog killed it as swap was running out";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub report: SystemReport,
    pub iocost: IocostState,
    pub swappiness: u32,
    pub zswap_enabled: bool,
    pub rotational: bool,
    /// What workloads could use, by the kernel's estimate before any of them ran.
    pub available_memory: Bytes,
}
