//! Reads the kernel, under any root folder. It changes nothing and needs no takeover.
//!
//! A [`Monitor`] gives raw counters of any cgroups and one disk. Usage is a pure function of two
//! readings. What the kernel lacks is `None`.

pub mod block;
pub mod cgroup;
pub mod cgroup_tree;
pub mod counters;
pub mod environment;
mod io_counters;
pub mod iocost;
pub mod latency;
pub mod memory;
mod monitor;
pub mod mounts;
pub mod open_files;
pub mod processes;
pub mod pseudo_file;
pub mod stack;
pub mod stall_clock;
pub mod swap;
pub mod threads;
pub mod waits;

pub use monitor::{Monitor, Reading};
pub use pseudo_file::KernelError;
