//! The memory that each unit keeps on this machine. A slice caps the protection within it.

use std::path::PathBuf;

use isobench_linux::cgroup::Cgroup;
use isobench_model::units::Bytes;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::pseudo_file::{entries, name_of};

use super::arrangement::Arrangement;
use super::settings::{MemoryLow, UnitSettings};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;

pub(crate) fn in_bytes(low: MemoryLow, memory: Bytes) -> Bytes {
    match low {
        MemoryLow::Size(size) => size,
        MemoryLow::Percent(percent) => memory.scaled(f64::from(percent) / 100.0),
    }
}

fn memory_low(cgroup: &Cgroup) -> Bytes {
    cgroup.get("memory.low").map_or(Bytes(0), |text| Bytes(text.parse().unwrap_or(u64::MAX)))
}

impl Arrangement<'_> {
    /// An admin's stronger settings stay. A slice also has to cover the protection of its other units.
    pub fn with_memory_in_bytes(&self, machine: &Machine, notes: &mut Notes) -> Result<Vec<UnitSettings>> {
        let (memory, page) = (Meminfo::under(&machine.root)?.total, rustix::param::page_size() as u64);
        let has_ours = |name: &str| {
            machine
                .drop_ins
                .iter()
                .any(|drop_in| drop_in.unit == name && drop_in.value("MemoryLow").is_some())
        };
        // The daemon adds the protection of followed targets to that of the slices above them.
        let followed = self.units.iter().filter(|unit| !unit.path.is_unit() && unit.memory_low.is_some());
        let followed: Vec<_> =
            followed.flat_map(|unit| unit.cgroups(machine)).map(|path| machine.cgroup(path)).collect();
        let mut sized: Vec<UnitSettings> = Vec::new();
        // The units are walked in reverse, so that a slice comes after its units.
        for unit in self.units.iter().rev() {
            let (cgroup, name, path) = (machine.cgroup(&unit.path), unit.path.name(), unit.path.to_string());
            let Some(asked) = unit.memory_low.map(|low| in_bytes(low, memory)) else {
                sized.push(unit.clone());
                sized.last_mut().into_iter().for_each(|unit| unit.keep_stronger(machine, notes));
                continue;
            };
            let is_service = self.request.services.contains(&unit.path);
            if is_service && asked > memory {
                refuse!("--memory-low asks {asked} for {name}, and this machine has {memory}; ask for less");
            }
            let ours: Vec<(&str, Bytes)> = (sized.iter().filter(|child| child.path.slice() == path))
                .filter_map(|child| {
                    Some((child.path.name(), in_bytes(child.effective_memory_low()?, memory)))
                })
                .collect();
            let is_anothers = |path: &PathBuf| {
                let name = name_of(path);
                path.is_dir()
                    && !has_ours(&name)
                    && followed.iter().all(|cgroup| !cgroup.path().starts_with(path))
                    && ours.iter().all(|(child, _)| *child != name)
            };
            let others = entries(cgroup.path())
                .into_iter()
                .filter(is_anothers)
                .map(|path| memory_low(&Cgroup::at(path)));
            let within = ours
                .iter()
                .map(|(_, size)| *size)
                .chain(others)
                .fold(Bytes(0), |sum, size| sum + size.min(memory));
            let needed =
                Bytes((if is_service { asked.max(within) } else { within }).min(memory).0 / page * page);
            sized.push(UnitSettings { memory_low: Some(MemoryLow::Size(needed)), ..unit.clone() });
            sized.last_mut().into_iter().for_each(|unit| unit.keep_stronger(machine, notes));
        }
        sized.reverse();
        Ok(sized)
    }
}
