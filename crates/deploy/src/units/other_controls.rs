//! The units' part of a control other than iocost.

use isobench_linux::journal::DiskRef;
use isobench_model::control::{IoControl, bfq_weight};
use isobench_model::scenario::Weights;
use isobench_telemetry::block::Disk;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;

use super::arrangement::Arrangement;
use super::background::device_path;
use super::settings::{DiskLimit, LimitKind};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;

impl Arrangement<'_> {
    pub fn set_control(
        &mut self,
        disk: &Disk,
        control: IoControl,
        machine: &Machine,
        notes: &mut Notes,
    ) -> Result<()> {
        let (device, named) = (device_path(disk, machine), self.background().count());
        if named == 0 && matches!(control, IoControl::Max(_) | IoControl::Bfq(_)) {
            refuse!("this control is set on the neighbour, so name its unit with --background");
        }
        if named > 1 && matches!(control, IoControl::Max(_)) {
            notes.warn(format!(
                "each of the {named} background units gets the whole limit; to have them share it, put them in one slice and name that"
            ));
        }
        let limit =
            |kind, value| DiskLimit { kind, device: device.clone(), disk: Some(DiskRef::of(disk)), value };
        for unit in &mut self.units {
            let Some(weights) = unit.weights else { continue };
            let is_favoured = weights.io > DEFAULT_WEIGHT;
            match control {
                IoControl::Max(limits) if self.request.background.contains(&unit.path) => {
                    unit.limits.extend(limits.rbps.map(|rate| limit(LimitKind::Rbps, rate.0)));
                    unit.limits.extend(limits.wbps.map(|rate| limit(LimitKind::Wbps, rate.0)));
                }
                IoControl::Latency(target) if is_favoured => {
                    unit.limits.push(limit(LimitKind::Target, target.0))
                }
                IoControl::Bfq(pair) => {
                    let io = if is_favoured { pair.service } else { pair.neighbour };
                    (unit.weights, unit.bfq_weight) = (Some(Weights { io, ..weights }), Some(bfq_weight(io)));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
