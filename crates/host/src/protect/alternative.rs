//! A disk that is protected by another control than iocost, or by none.

use std::fs;
use std::path::Path;

use isobench_linux::limits::{BFQ_WEIGHT, LATENCY, MAX};
use isobench_linux::udev;
use isobench_model::control::{IoControl, bfq_weight};
use isobench_model::scenario::Weights;
use isobench_telemetry::block::Disk;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;
use isobench_telemetry::pseudo_file::entries;

use super::arrangement::{Arrangement, UnitControl};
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
            && !(udev::is_running(root()) && disk.identity.is_some() && self.lasting_name().is_some())
        {
            format!(
                "udev has no name to know {disk} by after a reboot; give it a serial number, or leave --persist out"
            )
        } else {
            return Ok(());
        };
        Err(HostError::Refused(reason))
    }

    /// One that a unit file can hold as it is.
    fn lasting_name(&self) -> Option<String> {
        let node = Path::new("/dev").join(&self.disk.name);
        let links = entries(Path::new("/dev/disk/by-id"))
            .into_iter()
            .filter(|link| fs::canonicalize(link).is_ok_and(|target| target == node));
        let is_plain =
            |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:+".contains(c));
        links.map(|link| link.to_string_lossy().into_owned()).filter(is_plain).min()
    }

    /// Gives the units their part of the control.
    pub fn arrange(&self, Arrangement { units, warnings }: &mut Arrangement) -> Result<(), HostError> {
        let device = self.lasting_name().unwrap_or_else(|| format!("/dev/{}", self.disk.name));
        let (number, named) = (self.disk.number, units.iter().filter(|unit| unit.is_background).count());
        if named == 0 && matches!(self.control, IoControl::Max(_) | IoControl::Bfq(_)) {
            return Err(HostError::Refused(
                "this control is set on the neighbour, so name its unit with --background".to_owned(),
            ));
        }
        if named > 1 && matches!(self.control, IoControl::Max(_)) {
            warnings.push(format!("each of the {named} background units gets the whole limit; to have them share it, put them in one slice and name that"));
        }
        for unit in units {
            let Some(weights) = unit.weights else { continue };
            let is_favoured = weights.io > DEFAULT_WEIGHT;
            unit.control = match self.control {
                IoControl::Max(limits) if unit.is_background => {
                    let line = |(key, rate): (&str, Option<isobench_model::units::Bytes>)| {
                        Some(format!("{key}={device} {}", rate?.0))
                    };
                    let lines: Vec<String> =
                        [("IOReadBandwidthMax", limits.rbps), ("IOWriteBandwidthMax", limits.wbps)]
                            .into_iter()
                            .filter_map(line)
                            .collect();
                    (!lines.is_empty()).then(|| UnitControl {
                        lines,
                        file: MAX,
                        shown: format!("{number} {limits}"),
                    })
                }
                IoControl::Latency(target) if is_favoured => Some(UnitControl {
                    lines: vec![format!("IODeviceLatencyTargetSec={device} {}us", target.0)],
                    file: LATENCY,
                    shown: format!("{number} target={}", target.0),
                }),
                IoControl::Bfq(pair) => {
                    let io = if is_favoured { pair.service } else { pair.neighbour };
                    unit.weights = Some(Weights { io, ..weights });
                    Some(UnitControl {
                        lines: Vec::new(),
                        file: BFQ_WEIGHT,
                        shown: format!("default {}", bfq_weight(io)),
                    })
                }
                _ => None,
            };
        }
        Ok(())
    }
}
