//! What a benchmark may ask of the machine that it measures.

use isobench_model::io_job::{IoJob, IoOutcome, WeightedJob};
use isobench_model::iocost::{IocostParams, IocostState};
use isobench_model::sample::Sample;
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::sysinfo::{Enforce, SystemReport};
use isobench_model::units::{Bytes, UnixTime};
use serde::{Deserialize, Serialize};

pub trait Rig {
    fn inspect(&mut self) -> Result<Inspection, RigError>;

    /// Returns once the command has taken effect, with the time by the rig's clock.
    fn command(&mut self, command: Command) -> Result<UnixTime, RigError>;

    fn run_io(&mut self, job: IoJob) -> Result<IoOutcome, RigError>;

    /// Runs both at once on the generator's file, which an earlier [`Self::run_io`] must have made.
    fn run_io_pair(&mut self, jobs: [WeightedJob; 2]) -> Result<[IoOutcome; 2], RigError>;

    /// The oldest sample not yet handed out. Waits for one if need be.
    fn next_sample(&mut self) -> Result<Sample, RigError>;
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Configure(Setup),
    /// Replaces any service that is running.
    StartService(ServiceConfig, ServiceLoad),
    SetLoad(ServiceLoad),
    StopService,
    StartHog(Hog),
    StopHog,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hog {
    /// Bytes a second.
    pub rate: Bytes,
    /// It gives back its oldest pages to keep its swap near this. `None` lets it fill the swap.
    pub swap_limit: Option<Bytes>,
}

/// The machine's settings. Those that `enforce` leaves out go back to how they were found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub enforce: Enforce,
    /// `None` is off.
    pub iocost: Option<IocostParams>,
    /// Keeps small sequential IOs apart, so that each is counted.
    pub no_merges: bool,
    /// The service's `memory.low`.
    pub protected: Bytes,
    pub balloon: Bytes,
    pub watchdog: Option<Watchdog>,
    /// `None` is as it was found. Asked for by name, so `enforce` has no say.
    pub swappiness: Option<u32>,
}

/// Why a workload died, if swap ran out. That says nothing of the disk.
pub const OUT_OF_SWAP: &str = "the watchdog killed it as swap was running out";

/// When to kill a workload that is thrashing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watchdog {
    /// Full memory pressure, in percent.
    pub pressure: f64,
    pub seconds: u32,
}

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
