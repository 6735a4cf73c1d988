//! What was seen while a machine was watched. Times are in seconds, and a disk is known by its kernel name.

use std::collections::{BTreeMap, BTreeSet};

use isobench_model::dist::ReadWrite;
use isobench_model::units::Bytes;
pub use isobench_telemetry::waits::Wait;

use crate::party::Party;

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub seconds: f64,
    /// The part of that time for which threads were sampled.
    pub sampled: f64,
    /// Whether other users' stacks and IO could be read.
    pub is_privileged: bool,
    /// Whether other users' processes are hidden altogether, as by `hidepid`.
    pub is_blind: bool,
    pub memory: Bytes,
    /// What was read from swap, and written to it.
    pub swapped: ReadWrite<f64>,
    pub disks: Vec<DiskLoad>,
    /// A kernel thread that does IO of its own, such as an array's check.
    pub kernel_work: Option<String>,
    pub parties: BTreeMap<Party, Tally>,
}

#[derive(Clone, Debug, Default)]
pub struct DiskLoad {
    pub name: String,
    pub bytes: ReadWrite<f64>,
    pub ios: ReadWrite<f64>,
    /// The time with any IO in flight, and the sum of all IOs' times.
    pub busy: f64,
    pub io_time: f64,
    pub has_swap: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Each program's name, with its CPU time.
    pub programs: BTreeMap<String, f64>,
    pub processes: BTreeSet<u32>,
    /// The time in which any thread was blocked, parted among the waits by their threads.
    pub waits: BTreeMap<Wait, f64>,
    /// How often a blocked thread was seen to wait for a file on each disk.
    pub awaited: BTreeMap<String, u32>,
    /// The innermost function of a stack that was not known.
    pub strange_function: Option<String>,
    /// The bytes that its processes read and dirtied, on any disk.
    pub bytes: ReadWrite<f64>,
    /// The disks of the files that it has open to read and to write, and those of its logs.
    pub opened: ReadWrite<BTreeSet<String>>,
    pub logs: BTreeSet<String>,
    pub cpu: f64,
    /// The time in which any thread waited for a CPU, if they wait independently.
    pub runnable: f64,
    pub cpus: BTreeSet<u32>,
    /// Its anonymous memory at the end, and how much that grew.
    pub anonymous: f64,
    pub grown: f64,
    /// A single program of a session has no counters of its own.
    pub counters: Option<Counters>,
    /// What its cgroup or a slice above it ran into.
    pub limits: Vec<Limit>,
    pub timeline: Vec<Moment>,
}

/// The growth of a cgroup's counters. A kernel without PSI has no pressure.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub io_pressure: Option<f64>,
    pub memory_pressure: Option<f64>,
    pub cpu_pressure: Option<f64>,
    /// The bytes on each disk, if the cgroup has the io controller.
    pub io: Option<BTreeMap<String, ReadWrite<f64>>>,
    pub iocost_wait: f64,
    /// How far its dirty pages fell, which is what it wrote earlier and the disk got now.
    pub flushed: f64,
    pub io_weight: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub cgroup: String,
    pub kind: LimitKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LimitKind {
    IoMax {
        disk: String,
        key: String,
        value: u64,
    },
    /// The time for which the quota held the cgroup back.
    CpuQuota(f64),
    Memory,
}

/// What a party did between two scans.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub end: f64,
    pub length: f64,
    pub waits: BTreeMap<Wait, f64>,
    pub runnable: f64,
    pub bytes: f64,
    pub cpu: f64,
    pub grown: f64,
}

impl DiskLoad {
    pub fn all_bytes(&self) -> f64 {
        self.bytes.0 + self.bytes.1
    }

    /// The mean time of an IO. One that has not ended counts as if it had.
    pub fn latency(&self) -> f64 {
        self.io_time / (self.ios.0 + self.ios.1).max(1.0)
    }
}
