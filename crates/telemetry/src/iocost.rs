//! The state of iocost on one disk.

use std::path::Path;

use isobench_model::iocost::{IocostState, Model, ModelState, Qos, QosState};
use isobench_model::units::Micros;

use crate::block::DeviceNumber;
use crate::cgroup::IoCounters;
use crate::counters::labelled;
use crate::{KernelError, pseudo_file};

pub const MODEL: &str = "io.cost.model";

pub const QOS: &str = "io.cost.qos";

/// Parses all but vrate. A disk that was never configured has no lines, and reads as off and automatic.
pub fn parse(model: &str, qos: &str, device: DeviceNumber) -> IocostState {
    let device = device.to_string();
    let whole = |text: &str, key| labelled::<u64>(text, &device, key).unwrap_or(0);
    let decimal = |key| labelled::<f64>(qos, &device, key).unwrap_or(0.0);
    let control = |text: &str| labelled(text, &device, "ctrl").unwrap_or_else(|| "auto".to_owned());
    IocostState {
        vrate: None,
        model: ModelState {
            ctrl: control(model),
            model: "linear".to_owned(),
            flushiops: labelled(model, &device, "flushiops"),
            values: Model {
                rbps: whole(model, "rbps"),
                rseqiops: whole(model, "rseqiops"),
                rrandiops: whole(model, "rrandiops"),
                wbps: whole(model, "wbps"),
                wseqiops: whole(model, "wseqiops"),
                wrandiops: whole(model, "wrandiops"),
            },
        },
        qos: QosState {
            enable: u32::from(whole(qos, "enable") != 0),
            ctrl: control(qos),
            values: Qos {
                rpct: decimal("rpct"),
                rlat: Micros(whole(qos, "rlat")),
                wpct: decimal("wpct"),
                wlat: Micros(whole(qos, "wlat")),
                min: decimal("min"),
                max: decimal("max"),
            },
        },
    }
}

/// `cgroups` is where the cgroup2 tree is mounted.
pub fn state(cgroups: &Path, device: DeviceNumber) -> Result<IocostState, KernelError> {
    let read = |name| pseudo_file::read(cgroups.join(name));
    Ok(IocostState {
        vrate: IoCounters::on(device, &read("io.stat")?).vrate,
        ..parse(&read(MODEL)?, &read(QOS)?, device)
    })
}
