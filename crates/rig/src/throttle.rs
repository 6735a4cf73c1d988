//! Puts iocost parameters in force, vrate included.

use isobench_linux::iocost::Iocost;
use isobench_model::io_job::IoJob;
use isobench_model::iocost::{IocostState, Setting};
use isobench_model::rig::RigError;
use isobench_telemetry::KernelError;

use crate::failed;

pub(crate) struct Throttle {
    iocost: Iocost,
    /// The state that iocost was found in. A kernel without iocost has none.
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

    /// A `setting` of `None` turns iocost off. `run_io` must do its IO in a cgroup, as the root's is never throttled.
    pub fn set(
        &mut self,
        setting: Option<Setting>,
        run_io: impl FnMut(IoJob) -> Result<(), RigError>,
    ) -> Result<(), RigError> {
        let params = setting.and_then(|setting| setting.params());
        // A missing controller is reported as a missed requirement. Each write stalls the disk.
        let is_in_force = |state: IocostState| state.setting() == setting && state.stray_vrate().is_none();
        if self.state().map_err(failed)?.is_none_or(is_in_force) {
            return Ok(());
        }
        self.changed = true;
        let Some((setting, params)) = setting.zip(params) else {
            return self.iocost.disable().map_err(failed);
        };
        self.iocost.steer_vrate(params, failed, run_io)?;
        self.iocost.set(&setting).map_err(failed)
    }

    /// Puts iocost back to how it was found.
    pub fn release(&mut self) -> Result<(), KernelError> {
        match &self.found {
            Some(found) if std::mem::take(&mut self.changed) => self.iocost.restore(found),
            _ => Ok(()),
        }
    }
}
