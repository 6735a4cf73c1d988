//! Notices what the rest of the machine does to a measurement.

use isobench_model::iocost::IocostState;
use isobench_telemetry::block::DeviceNumber;
use isobench_telemetry::pseudo_file::KeptOpen;
use isobench_telemetry::{KernelError, iocost};
use rustix::time::{ClockId, clock_gettime};

use crate::tree::Tree;

/// The shortest suspend that counts, in seconds. The two clocks are read a moment apart.
const SHORTEST_SLEEP: f64 = 0.5;

/// What the rig has set, and expects to stay so.
struct Expected {
    iocost: Option<IocostState>,
    protection: [String; 2],
}

pub(crate) struct TamperCheck {
    device: DeviceNumber,
    /// The model and the QoS, on a kernel that has them.
    iocost: Option<(KeptOpen, KeptOpen)>,
    protection: [KeptOpen; 2],
    slept: f64,
    /// Nothing is expected while the rig changes things, or once a change has been reported.
    expected: Option<Expected>,
}

impl TamperCheck {
    pub fn open(tree: &Tree, device: DeviceNumber) -> Result<Self, KernelError> {
        let open = |name| KeptOpen::open(tree.root.file(name)).ok();
        let protection =
            [KeptOpen::open(tree.top.file("memory.low"))?, KeptOpen::open(tree.workload.file("memory.low"))?];
        let iocost = open(iocost::MODEL).zip(open(iocost::QOS));
        Ok(Self { device, iocost, protection, slept: time_slept(), expected: None })
    }

    pub fn expect_changes(&mut self) {
        self.expected = None;
    }

    pub fn expect_no_changes(&mut self) -> Result<(), KernelError> {
        self.expected = Some(self.read()?);
        Ok(())
    }

    /// Each disturbance is reported once.
    pub fn disturbances(&mut self) -> Result<Vec<String>, KernelError> {
        let mut found = Vec::new();
        let before = std::mem::replace(&mut self.slept, time_slept());
        if self.slept - before > SHORTEST_SLEEP {
            found.push(format!("the machine slept for {:.0} s", self.slept - before));
        }
        if let Some(expected) = self.expected.take() {
            let present = self.read()?;
            if present.iocost.zip(expected.iocost.as_ref()).is_some_and(|(now, then)| !now.is_set_as(then)) {
                found.push("something else rewrote io.cost.model or io.cost.qos".to_owned());
            } else if present.protection != expected.protection {
                found.push("something else rewrote the service's memory.low".to_owned());
            } else {
                self.expected = Some(expected);
            }
        }
        Ok(found)
    }

    fn read(&mut self) -> Result<Expected, KernelError> {
        let iocost = match &mut self.iocost {
            Some((model, qos)) => {
                Some(isobench_telemetry::iocost::parse(model.read()?, qos.read()?, self.device))
            }
            None => None,
        };
        let [top, workload] = &mut self.protection;
        Ok(Expected { iocost, protection: [top.read()?.to_owned(), workload.read()?.to_owned()] })
    }
}

/// The seconds spent suspended since boot: only one of these clocks runs on through a suspend.
fn time_slept() -> f64 {
    let [with, without] = [ClockId::Boottime, ClockId::Monotonic].map(clock_gettime);
    (with.tv_sec - without.tv_sec) as f64 + (with.tv_nsec - without.tv_nsec) as f64 / 1e9
}
