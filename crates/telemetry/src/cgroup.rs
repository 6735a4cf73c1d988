//! One cgroup's counters, read through files that stay open.

use std::path::{Path, PathBuf};

use isobench_model::kernel_stats::{IO_STAT, MEMORY_STAT, StatFile};
use isobench_model::units::{Bytes, Micros};

use crate::block::DeviceNumber;
use crate::counters::{self, Pressure};
use crate::pseudo_file::KeptOpen;
use crate::{KernelError, iocost, pseudo_file};

pub const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// Totals since the cgroup was made, or from [`Self::since`] their growth. Sizes are always the latest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CgroupCounters {
    pub cpu: Option<Micros>,
    pub cpu_system: Option<Micros>,
    /// The root has neither of these two.
    pub memory: Option<Bytes>,
    pub swap: Option<Bytes>,
    pub cpu_pressure: Option<Pressure>,
    pub memory_pressure: Option<Pressure>,
    pub io_pressure: Option<Pressure>,
    /// In the order of [`MEMORY_STAT`].
    pub memory_stat: Vec<Option<u64>>,
    /// In the order of [`IO_STAT`].
    pub io_stat: Vec<Option<u64>>,
    /// Only the root has it, while iocost is on.
    pub vrate: Option<f64>,
}

impl CgroupCounters {
    pub fn since(&self, earlier: &Self) -> Self {
        let spent = |now: Micros, then: Micros| Micros(now.0.saturating_sub(then.0));
        let time = |now: Option<Micros>, then: Option<Micros>| Some(spent(now?, then?));
        let stalled = |now: Option<Pressure>, then: Option<Pressure>| {
            now.zip(then).map(|(now, then)| Pressure {
                some: spent(now.some, then.some),
                full: spent(now.full, then.full),
                ..now
            })
        };
        Self {
            cpu: time(self.cpu, earlier.cpu),
            cpu_system: time(self.cpu_system, earlier.cpu_system),
            cpu_pressure: stalled(self.cpu_pressure, earlier.cpu_pressure),
            memory_pressure: stalled(self.memory_pressure, earlier.memory_pressure),
            io_pressure: stalled(self.io_pressure, earlier.io_pressure),
            memory_stat: changes(StatFile::Memory, &self.memory_stat, &earlier.memory_stat),
            io_stat: changes(StatFile::Io, &self.io_stat, &earlier.io_stat),
            ..*self
        }
    }
}

/// Counters become their growth. One that has only just appeared has none yet: `cost.usage` comes
/// back with its old total when iocost is turned on again.
pub(crate) fn changes(file: StatFile, now: &[Option<u64>], earlier: &[Option<u64>]) -> Vec<Option<u64>> {
    let change = |((name, now), earlier): ((&&str, &Option<u64>), &Option<u64>)| {
        // `io.stat` leaves a cgroup's IO counters out while all are 0. iocost's come and go with iocost.
        let earlier = earlier.or((file == StatFile::Io && !name.starts_with("cost.")).then_some(0));
        now.map(|now| if file.is_counter(name) { now.saturating_sub(earlier.unwrap_or(now)) } else { now })
    };
    file.names().iter().zip(now).zip(earlier).map(change).collect()
}

/// A cgroup that is removed gives errors, and is never confused with a later one of its name.
pub(crate) struct CgroupFiles([Option<KeptOpen>; 8]);

impl CgroupFiles {
    /// `cgroup` is relative to the root of the tree, and empty for that root.
    pub fn open(root: &Path, cgroup: &Path) -> Result<Self, KernelError> {
        let folder = pseudo_file::under(root, MOUNT_POINT).join(cgroup);
        let pressure = |resource: &str| match cgroup.as_os_str().is_empty() {
            true => root.join("proc/pressure").join(resource),
            false => folder.join(format!("{resource}.pressure")),
        };
        // Every cgroup has this one, whatever its controllers.
        let cpu_stat = Some(KeptOpen::open(folder.join("cpu.stat"))?);
        let open = |path: PathBuf| KeptOpen::open(path).ok();
        let [memory, swap, memory_stat, io_stat] =
            ["memory.current", "memory.swap.current", "memory.stat", "io.stat"]
                .map(|name| open(folder.join(name)));
        let [on_cpu, on_memory, on_io] = ["cpu", "memory", "io"].map(|resource| open(pressure(resource)));
        Ok(Self([cpu_stat, memory, swap, memory_stat, io_stat, on_cpu, on_memory, on_io]))
    }

    pub fn read(&mut self, device: DeviceNumber) -> Result<CgroupCounters, KernelError> {
        let [cpu_stat, memory, swap, memory_stat, io_stat, on_cpu, on_memory, on_io] =
            self.0.each_mut().map(|file| file.as_mut().map_or(Ok(""), KeptOpen::read));
        let (cpu_stat, io_stat, size) =
            (cpu_stat?, io_stat?, |text: &str| text.trim().parse().ok().map(Bytes));
        Ok(CgroupCounters {
            cpu: counters::keyed(cpu_stat, "usage_usec").map(Micros),
            cpu_system: counters::keyed(cpu_stat, "system_usec").map(Micros),
            memory: size(memory?),
            swap: size(swap?),
            cpu_pressure: counters::pressure(on_cpu?),
            memory_pressure: counters::pressure(on_memory?),
            io_pressure: counters::pressure(on_io?),
            memory_stat: counters::in_order(&MEMORY_STAT, counters::keyed_lines(memory_stat?)),
            io_stat: counters::in_order(&IO_STAT, counters::io_stat(io_stat, device)),
            vrate: iocost::vrate(io_stat, device),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_become_growth_and_levels_stay() {
        let stat = |text| counters::in_order(&IO_STAT, counters::io_stat(text, DeviceNumber(8, 0)));
        let changed = changes(
            StatFile::Io,
            &stat("8:0 rbytes=900 wbytes=1 cost.vrate=80.00 cost.usage=5000"),
            &stat("8:0 rbytes=500 wbytes=7"),
        );
        let picked = ["rbytes", "wbytes", "cost.vrate", "cost.usage", "dios"]
            .map(|name| StatFile::Io.pick(&changed, name));
        assert_eq!(picked, [Some(400), Some(0), Some(80), Some(0), None]);

        let first_io = changes(StatFile::Io, &stat("8:0 wbytes=7"), &stat(""));
        assert_eq!(StatFile::Io.pick(&first_io, "wbytes"), Some(7));
    }
}
