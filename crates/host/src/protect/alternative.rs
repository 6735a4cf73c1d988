//! A disk that is protected by another control than iocost, or by none.

use isobench_linux::journal::DiskRef;
use isobench_linux::limits::{BFQ_WEIGHT, LATENCY, MAX};
use isobench_linux::udev;
use isobench_model::control::{IoControl, bfq_weight};
use isobench_model::scenario::Weights;
use isobench_telemetry::block::Disk;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;

use super::arrangement::{Arrangement, UnitControl};
use super::background::{device_path, lasting_name};
use crate::HostError;
use crate::apply::{obstacle, persisted, root, state_of};

#[derive(Clone, Debug)]
pub struct Alternative {
    pub disk: Disk,
    pub control: IoControl,
}

impl Alternative {
    /// Fails if it could not be put in force as it was measured. It changes nothing.
    pub fn check(&self, to_persist: bool) -> Result<(), HostError> {
        let disk = &self.disk;
        let reason = if let Some(obstacle) = obstacle(disk) {
            format!("cannot protect {disk}: {obstacle}")
        } else if state_of(disk).is_some_and(|state| state.active().is_some()) || persisted(disk).is_some() {
            format!(
                "iocost is on for {disk}, and this control was measured without it; `sudo isobench restore` undoes what isobench set"
            )
        } else if to_persist
            && !(udev::is_running(root()) && disk.identity.is_some() && lasting_name(disk).is_some())
        {
            format!(
                "udev has no name to know {disk} by after a reboot; give it a serial number, or leave --persist out"
            )
        } else {
            return Ok(());
        };
        Err(HostError::Refused(reason))
    }

    /// Gives the units their part of the control.
    pub fn arrange(&self, Arrangement { units, warnings }: &mut Arrangement) -> Result<(), HostError> {
        let device = device_path(&self.disk);
        let (number, named) = (self.disk.number, units.iter().filter(|unit| unit.is_background).count());
        if named == 0 && matches!(self.control, IoControl::Max(_) | IoControl::Bfq(_)) {
            return Err(HostError::Refused(
                "this control is set on the neighbour, so name its unit with --background".to_owned(),
            ));
        }
        if named > 1 && matches!(self.control, IoControl::Max(_)) {
            warnings.push(format!("each of the {named} background units gets the whole limit; to have them share it, put them in one slice and name that"));
        }
        let on_disk = |setting: &str, file, key: &str, value: u64, unit: &str| UnitControl {
            line: Some(format!("{setting}={device} {value}{unit}")),
            file,
            shown: Some((number.to_string(), format!("{key}={value}"))),
            disk: Some(DiskRef::of(&self.disk)),
        };
        for unit in units {
            let Some(weights) = unit.weights else { continue };
            let is_favoured = weights.io > DEFAULT_WEIGHT;
            unit.controls = match self.control {
                IoControl::Max(limits) if unit.is_background => [
                    ("IOReadBandwidthMax", "rbps", limits.rbps),
                    ("IOWriteBandwidthMax", "wbps", limits.wbps),
                ]
                .into_iter()
                .filter_map(|(setting, key, rate)| Some(on_disk(setting, MAX, key, rate?.0, "")))
                .collect(),
                IoControl::Latency(target) if is_favoured => {
                    vec![on_disk("IODeviceLatencyTargetSec", LATENCY, "target", target.0, "us")]
                }
                IoControl::Bfq(pair) => {
                    let io = if is_favoured { pair.service } else { pair.neighbour };
                    unit.weights = Some(Weights { io, ..weights });
                    let shown = Some(("default".to_owned(), bfq_weight(io).to_string()));
                    vec![UnitControl { line: None, file: BFQ_WEIGHT, shown, disk: None }]
                }
                _ => Vec::new(),
            };
        }
        Ok(())
    }
}
