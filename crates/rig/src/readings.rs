//! Reads the kernel's counters through files that stay open, and turns two readings into a sample.

use std::path::PathBuf;

use isobench_linux::block::{DeviceNumber, Disk};
use isobench_linux::cgroup::Cgroup;
use isobench_linux::counters::{self, Pressure};
use isobench_linux::memory::{self, Meminfo};
use isobench_linux::pseudo_file::KeptOpen;
use isobench_linux::{KernelError, iocost};
use isobench_model::dist::ReadWrite;
use isobench_model::kernel_stats::{IO_STAT, MEMORY_STAT, StatFile, VMSTAT};
use isobench_model::sample::{CgroupSample, Sample, SomeFull};
use isobench_model::units::{Bytes, Micros};

use crate::tree::Tree;

pub(crate) struct Reading {
    root: CgroupReading,
    pub workload: CgroupReading,
    pub system: CgroupReading,
    pub meminfo: Meminfo,
    vmstat: Vec<Option<u64>>,
    disk_ios: ReadWrite<u64>,
}

impl Reading {
    /// Fills in all but the time, the workloads' own figures and the IO latencies.
    pub fn since(&self, earlier: &Self) -> Sample {
        let Meminfo { total, free, swap_total, swap_free, .. } = self.meminfo;
        Sample {
            vrate: self.root.vrate,
            disk_ios: ReadWrite::from_fn(|direction| {
                self.disk_ios.get(direction).saturating_sub(*earlier.disk_ios.get(direction))
            }),
            root: CgroupSample {
                memory: total - free,
                swap: swap_total - swap_free,
                ..self.root.since(&earlier.root)
            },
            workload: self.workload.since(&earlier.workload),
            system: self.system.since(&earlier.system),
            vmstat: changes(StatFile::Vm, &self.vmstat, &earlier.vmstat),
            ..Sample::default()
        }
    }
}

pub(crate) struct CgroupReading {
    cpu: Micros,
    cpu_system: Micros,
    memory: Bytes,
    swap: Bytes,
    cpu_pressure: Pressure,
    pub memory_pressure: Pressure,
    io_pressure: Pressure,
    memory_stat: Vec<Option<u64>>,
    io_stat: Vec<Option<u64>>,
    vrate: Option<f64>,
}

impl CgroupReading {
    fn since(&self, earlier: &Self) -> CgroupSample {
        let spent = |now: Micros, then: Micros| Micros(now.0.saturating_sub(then.0));
        let stalled =
            |now: Pressure, then: Pressure| SomeFull(spent(now.some, then.some), spent(now.full, then.full));
        CgroupSample {
            cpu: spent(self.cpu, earlier.cpu),
            cpu_system: spent(self.cpu_system, earlier.cpu_system),
            memory: self.memory,
            swap: self.swap,
            cpu_pressure: spent(self.cpu_pressure.some, earlier.cpu_pressure.some),
            memory_pressure: stalled(self.memory_pressure, earlier.memory_pressure),
            io_pressure: stalled(self.io_pressure, earlier.io_pressure),
            memory_stat: changes(StatFile::Memory, &self.memory_stat, &earlier.memory_stat),
            io_stat: changes(StatFile::Io, &self.io_stat, &earlier.io_stat),
        }
    }
}

/// Counters become their growth. One that has only just appeared has none yet: `cost.usage` comes
/// back with its old total when iocost is turned on again.
fn changes(file: StatFile, now: &[Option<u64>], earlier: &[Option<u64>]) -> Vec<Option<u64>> {
    let change = |((name, now), earlier): ((&&str, &Option<u64>), &Option<u64>)| {
        // `io.stat` leaves a cgroup's IO counters out while all are 0. iocost's come and go with iocost.
        let earlier = earlier.or((file == StatFile::Io && !name.starts_with("cost.")).then_some(0));
        now.map(|now| if file.is_counter(name) { now.saturating_sub(earlier.unwrap_or(now)) } else { now })
    };
    file.names().iter().zip(now).zip(earlier).map(change).collect()
}

struct CgroupFiles {
    cpu_stat: KeptOpen,
    /// The root has neither of these two.
    memory: Option<KeptOpen>,
    swap: Option<KeptOpen>,
    memory_stat: Option<KeptOpen>,
    io_stat: KeptOpen,
    /// Of the CPU, memory and IO.
    pressures: [KeptOpen; 3],
}

impl CgroupFiles {
    fn open(cgroup: &Cgroup, pressure_file: impl Fn(&str) -> PathBuf) -> Result<Self, KernelError> {
        let open = |name| KeptOpen::open(cgroup.file(name));
        let pressure = |resource| KeptOpen::open(pressure_file(resource));
        Ok(Self {
            cpu_stat: open("cpu.stat")?,
            memory: open("memory.current").ok(),
            swap: open("memory.swap.current").ok(),
            memory_stat: open("memory.stat").ok(),
            io_stat: open("io.stat")?,
            pressures: [pressure("cpu")?, pressure("memory")?, pressure("io")?],
        })
    }

    fn read(&mut self, device: DeviceNumber) -> Result<CgroupReading, KernelError> {
        fn text(file: &mut Option<KeptOpen>) -> Result<&str, KernelError> {
            file.as_mut().map_or(Ok(""), KeptOpen::read)
        }
        let size = |text: &str| Bytes(text.trim().parse().unwrap_or(0));
        let (cpu_stat, io_stat) = (self.cpu_stat.read()?, self.io_stat.read()?);
        let [cpu_pressure, memory_pressure, io_pressure] =
            self.pressures.each_mut().map(|file| file.read().map(counters::pressure));
        Ok(CgroupReading {
            cpu: Micros(counters::keyed(cpu_stat, "usage_usec").unwrap_or(0)),
            cpu_system: Micros(counters::keyed(cpu_stat, "system_usec").unwrap_or(0)),
            memory: size(text(&mut self.memory)?),
            swap: size(text(&mut self.swap)?),
            cpu_pressure: cpu_pressure?,
            memory_pressure: memory_pressure?,
            io_pressure: io_pressure?,
            memory_stat: counters::in_order(
                &MEMORY_STAT,
                counters::keyed_lines(text(&mut self.memory_stat)?),
            ),
            io_stat: counters::in_order(&IO_STAT, counters::io_stat(io_stat, device)),
            vrate: iocost::vrate(io_stat, device),
        })
    }
}

pub(crate) struct Sources {
    root: CgroupFiles,
    workload: CgroupFiles,
    system: CgroupFiles,
    meminfo: KeptOpen,
    vmstat: KeptOpen,
    disk_stat: KeptOpen,
    device: DeviceNumber,
}

impl Sources {
    pub fn open(tree: &Tree, disk: &Disk) -> Result<Self, KernelError> {
        let ours = |cgroup: &Cgroup| {
            CgroupFiles::open(cgroup, |resource| cgroup.file(&format!("{resource}.pressure")))
        };
        Ok(Self {
            root: CgroupFiles::open(&tree.root, |resource| format!("/proc/pressure/{resource}").into())?,
            workload: ours(&tree.workload)?,
            system: ours(&tree.system)?,
            meminfo: KeptOpen::open(memory::MEMINFO)?,
            vmstat: KeptOpen::open(memory::VMSTAT)?,
            disk_stat: KeptOpen::open(disk.stat_file())?,
            device: disk.number,
        })
    }

    pub fn read(&mut self) -> Result<Reading, KernelError> {
        Ok(Reading {
            disk_ios: counters::disk_completions(self.disk_stat.read()?).unwrap_or_default(),
            root: self.root.read(self.device)?,
            workload: self.workload.read(self.device)?,
            system: self.system.read(self.device)?,
            meminfo: Meminfo::parse(self.meminfo.read()?),
            vmstat: counters::in_order(&VMSTAT, counters::keyed_lines(self.vmstat.read()?)),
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
