//! Puts iocost parameters in force, vrate included.

use isobench_linux::iocost::Iocost;
use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::iocost::{IocostParams, IocostState, Qos, Setting};
use isobench_model::rig::RigError;
use isobench_model::units::{Bytes, Micros, Seconds};
use isobench_telemetry::KernelError;

use crate::failed;

const STEERING_TRIES: u32 = 20;
/// The kernel shows vrate to two decimals.
const VRATE_PRECISION: f64 = 0.02;
const STEERING_READS: IoJob = IoJob {
    direction: Direction::Read,
    pattern: Pattern::Random,
    file_size: Bytes::mib(1),
    block: Bytes::kib(4),
    jobs: 1,
    depth: 8,
    ramp: Seconds(0.0),
    duration: Seconds(0.3),
    tail: Seconds(0.0),
    skip: Bytes(0),
    iops_cap: None,
};

pub(crate) struct Throttle {
    iocost: Iocost,
    /// `None` on a kernel without iocost.
    found: Option<IocostState>,
    changed: bool,
}

impl Throttle {
    pub fn new(iocost: Iocost) -> Result<Self, KernelError> {
        Ok(Self { found: iocost.is_supported().then(|| iocost.state()).transpose()?, iocost, changed: false })
    }

    pub fn state(&self) -> Result<Option<IocostState>, KernelError> {
        self.found.as_ref().map(|_| self.iocost.state()).transpose()
    }

    /// `None` is off. `run_io` must do its IO in a cgroup, as the root's is never throttled.
    pub fn set(
        &mut self,
        setting: Option<Setting>,
        run_io: impl FnMut(IoJob) -> Result<(), RigError>,
    ) -> Result<(), RigError> {
        let params = setting.and_then(|setting| setting.params());
        // A missing controller is reported as a missed requirement. Each write stalls the disk.
        let is_in_force = |state: IocostState| {
            let bounds = |qos: Qos| qos.min - VRATE_PRECISION..=qos.max + VRATE_PRECISION;
            state.setting() == setting
                && params
                    .is_none_or(|params| state.vrate.is_some_and(|vrate| bounds(params.qos).contains(&vrate)))
        };
        if self.state().map_err(failed)?.is_none_or(is_in_force) {
            return Ok(());
        }
        self.changed = true;
        let Some((setting, params)) = setting.zip(params) else {
            return self.iocost.disable().map_err(failed);
        };
        self.steer_to_max(params, run_io)?;
        self.iocost.set(&setting).map_err(failed)
    }

    /// Back to how it was found.
    pub fn release(&mut self) -> Result<(), KernelError> {
        match &self.found {
            Some(found) if std::mem::take(&mut self.changed) => self.iocost.restore(found),
            _ => Ok(()),
        }
    }

    /// The kernel moves vrate into new bounds only while the disk seems busy, so a light load could
    /// run at the old vrate for good. Reads under a latency target that nothing meets bring it there.
    fn steer_to_max(
        &self,
        params: IocostParams,
        mut run_io: impl FnMut(IoJob) -> Result<(), RigError>,
    ) -> Result<(), RigError> {
        let max = params.qos.max;
        let qos = Qos { rpct: 95.0, rlat: Micros(1), wpct: 95.0, wlat: Micros(1), min: max, max };
        self.iocost.enable(&IocostParams { qos, ..params }).map_err(failed)?;
        for _ in 0..STEERING_TRIES {
            if self
                .iocost
                .state()
                .map_err(failed)?
                .vrate
                .is_some_and(|vrate| (vrate - max).abs() < VRATE_PRECISION)
            {
                break;
            }
            run_io(STEERING_READS)?;
        }
        Ok(())
    }
}
