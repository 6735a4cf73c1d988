//! `io.cost.model` and `io.cost.qos` of one disk.

use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::iocost::{IocostParams, IocostState, Model, Setting};
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::block::DeviceNumber;
use isobench_telemetry::iocost::{MODEL, QOS};
use isobench_telemetry::pseudo_file::KernelError;

use crate::cgroup::Cgroup;

/// With this parameter on, `io.stat` has iocost's waits and debts.
pub const DEBUG_STATS: &str = "/sys/module/blk_cgroup/parameters/blkcg_debug_stats";

const STEERING_TRIES: u32 = 20;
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

pub struct Iocost {
    root: Cgroup,
    device: DeviceNumber,
}

impl Iocost {
    pub fn new(root: Cgroup, device: DeviceNumber) -> Self {
        Self { root, device }
    }

    pub fn is_supported(&self) -> bool {
        self.root.file(QOS).exists()
    }

    pub fn state(&self) -> Result<IocostState, KernelError> {
        isobench_telemetry::iocost::state(self.root.path(), self.device)
    }

    pub fn enable(&self, params: &IocostParams) -> Result<(), KernelError> {
        self.set(&Setting::User(*params))
    }

    pub fn set(&self, setting: &Setting) -> Result<(), KernelError> {
        let [mut model, qos] = setting.lines();
        // The kernel keeps any value that a line leaves out.
        if matches!(setting, Setting::User(_)) && self.state()?.model.flushiops > Some(0) {
            model += " flushiops=0";
        }
        self.root.set(MODEL, format!("{} {model}", self.device))?;
        self.root.set(QOS, format!("{} {qos}", self.device))
    }

    /// Changes the model alone, which freezes the disk's queue once and not twice.
    pub fn set_model(&self, model: Model) -> Result<(), KernelError> {
        self.root.set(MODEL, format!("{} {model}", self.device))
    }

    /// Brings vrate to the `max` of `params`, and leaves a QoS that the caller has to replace. `run_io` must do its IO
    /// in a cgroup, since the root's does not start iocost's timer.
    pub fn steer_vrate<E>(
        &self,
        params: IocostParams,
        failed: fn(KernelError) -> E,
        mut run_io: impl FnMut(IoJob) -> Result<(), E>,
    ) -> Result<(), E> {
        let qos = params.qos.steering();
        self.enable(&IocostParams { qos, ..params }).map_err(failed)?;
        for _ in 0..STEERING_TRIES {
            if self.state().map_err(failed)?.vrate.is_some_and(|vrate| qos.allows_vrate(vrate)) {
                break;
            }
            run_io(STEERING_READS)?;
        }
        Ok(())
    }

    pub fn disable(&self) -> Result<(), KernelError> {
        self.root.set(QOS, format!("{} enable=0", self.device))
    }

    /// Any parameter on a line selects user mode, so an automatic line is restored without them.
    pub fn restore(&self, state: &IocostState) -> Result<(), KernelError> {
        let line = |ctrl: &str, values: String| match ctrl {
            "auto" => "ctrl=auto".to_owned(),
            _ => format!("ctrl=user {values}"),
        };
        let (model, qos) = (&state.model, &state.qos);
        let flushes = model.flushiops.map(|flushiops| format!(" flushiops={flushiops}")).unwrap_or_default();
        self.root.set(
            MODEL,
            format!("{} {}", self.device, line(&model.ctrl, format!("{}{flushes}", model.values))),
        )?;
        self.root.set(
            QOS,
            format!("{} enable={} {}", self.device, qos.enable, line(&qos.ctrl, qos.values.to_string())),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use isobench_model::iocost::Qos;
    use isobench_model::units::Micros;

    use super::*;

    #[test]
    fn what_is_enabled_reads_back_and_auto_is_restored_bare() {
        let root = tempfile::tempdir().unwrap();
        for name in [MODEL, QOS, "io.stat"] {
            fs::write(root.path().join(name), "").unwrap();
        }
        let iocost = Iocost::new(Cgroup::at(root.path()), DeviceNumber(254, 0));
        let untouched = iocost.state().unwrap();
        assert_eq!(untouched.active(), None);

        let params = IocostParams {
            model: Model { rbps: 1, rseqiops: 2, rrandiops: 3, wbps: 4, wseqiops: 5, wrandiops: 6 },
            qos: Qos { rpct: 95.0, rlat: Micros(7), wpct: 50.0, wlat: Micros(8), min: 10.28, max: 100.0 },
        };
        iocost.enable(&params).unwrap();
        assert_eq!(iocost.state().unwrap().active(), Some(params));

        let charging = Setting::WithFlushes { params, flushiops: 9 };
        iocost.set(&charging).unwrap();
        let charged = iocost.state().unwrap();
        assert!(charged.has(&charging) && !charged.has(&Setting::User(params)));
        iocost.enable(&params).unwrap();
        assert_eq!(iocost.state().unwrap().model.flushiops, Some(0));
        iocost.restore(&charged).unwrap();
        assert_eq!(iocost.state().unwrap(), charged);

        iocost.restore(&untouched).unwrap();
        assert_eq!(fs::read_to_string(root.path().join(QOS)).unwrap(), "254:0 enable=0 ctrl=auto");
    }
}
