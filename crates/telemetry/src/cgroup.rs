//! One cgroup's counters. The monitor and the walk of the tree differ only in how they get at its files.

use std::ffi::CStr;

use isobench_model::kernel_stats::{MEMORY_STAT, StatFile};
use isobench_model::units::{Bytes, Micros};

use crate::block::DeviceNumber;
use crate::counters::{self, Pressure};
pub use crate::io_counters::IoCounters;
use crate::io_counters::time_since;

pub const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// Totals since the cgroup was made, or from [`Self::since`] their growth. Sizes are always the latest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CgroupCounters {
    pub cpu: Option<Micros>,
    pub cpu_system: Option<Micros>,
    /// The time for which its own CPU quota held it back, summed over the CPUs.
    pub throttled: Option<Micros>,
    /// How often it met its own `memory.high` or `memory.max`. Only a walk of the tree reads this.
    pub memory_limit_hits: Option<u64>,
    /// The root cgroup has neither `memory` nor `swap`.
    pub memory: Option<Bytes>,
    pub swap: Option<Bytes>,
    pub cpu_pressure: Option<Pressure>,
    pub memory_pressure: Option<Pressure>,
    pub io_pressure: Option<Pressure>,
    /// The values are in the order of [`MEMORY_STAT`].
    pub memory_stat: Vec<Option<u64>>,
    /// After [`Self::since`], a disk's counters are `None` if they were reset in between.
    pub(crate) disks: Vec<(DeviceNumber, Option<IoCounters>)>,
}

/// A file of a cgroup, and how to read its text.
pub(crate) type CounterFile = (&'static CStr, fn(&mut CgroupCounters, &str, &[DeviceNumber]));

pub(crate) const IO_STAT: CounterFile = (c"io.stat", |cgroup, text, disks| {
    cgroup.disks = IoCounters::parse(text, disks).into_iter().map(|(disk, io)| (disk, Some(io))).collect();
});
pub(crate) const IO_PRESSURE: CounterFile =
    (c"io.pressure", |cgroup, text, _| cgroup.io_pressure = counters::pressure(text));
/// Every cgroup has the first of these files, whatever its controllers.
pub(crate) const FILES: [CounterFile; 8] = [
    (c"cpu.stat", |cgroup, text, _| {
        [cgroup.cpu, cgroup.cpu_system, cgroup.throttled] =
            ["usage_usec", "system_usec", "throttled_usec"].map(|key| counters::keyed(text, key).map(Micros));
    }),
    (c"memory.current", |cgroup, text, _| cgroup.memory = size(text)),
    (c"memory.swap.current", |cgroup, text, _| cgroup.swap = size(text)),
    (c"memory.stat", |cgroup, text, _| cgroup.memory_stat = counters::in_order(&MEMORY_STAT, text)),
    (c"cpu.pressure", |cgroup, text, _| cgroup.cpu_pressure = counters::pressure(text)),
    (c"memory.pressure", |cgroup, text, _| cgroup.memory_pressure = counters::pressure(text)),
    IO_STAT,
    IO_PRESSURE,
];

pub(crate) fn size(text: &str) -> Option<Bytes> {
    if text.trim() == "max" { Some(Bytes(u64::MAX)) } else { text.trim().parse().ok().map(Bytes) }
}

impl CgroupCounters {
    /// A disk that `io.stat` leaves out has had no IO.
    pub fn io_on(&self, disk: DeviceNumber) -> Option<IoCounters> {
        self.disks
            .iter()
            .find(|(number, _)| *number == disk)
            .map_or(Some(IoCounters::default()), |(_, io)| *io)
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let stalled = |now: Option<Pressure>, then: Option<Pressure>| {
            let some = time_since(Some(now?.some), Some(then?.some))?;
            Some(Pressure { some, full: time_since(Some(now?.full), Some(then?.full))?, ..now? })
        };
        let grown = |disk| self.io_on(disk)?.since(&earlier.io_on(disk)?);
        Self {
            cpu: time_since(self.cpu, earlier.cpu),
            cpu_system: time_since(self.cpu_system, earlier.cpu_system),
            throttled: time_since(self.throttled, earlier.throttled),
            memory_limit_hits: self
                .memory_limit_hits
                .zip(earlier.memory_limit_hits)
                .and_then(|(now, then)| now.checked_sub(then)),
            cpu_pressure: stalled(self.cpu_pressure, earlier.cpu_pressure),
            memory_pressure: stalled(self.memory_pressure, earlier.memory_pressure),
            io_pressure: stalled(self.io_pressure, earlier.io_pressure),
            memory_stat: growth(StatFile::Memory, &self.memory_stat, &earlier.memory_stat),
            disks: self.disks.iter().map(|(disk, _)| (*disk, grown(*disk))).collect(),
            ..*self
        }
    }
}

/// Counters become their growth, and levels stay.
pub(crate) fn growth(file: StatFile, now: &[Option<u64>], earlier: &[Option<u64>]) -> Vec<Option<u64>> {
    let change = |((name, now), earlier): ((&&str, &Option<u64>), &Option<u64>)| match file.is_counter(name) {
        true => now.as_ref()?.checked_sub((*earlier)?),
        false => *now,
    };
    file.names().iter().zip(now).zip(earlier).map(change).collect()
}
