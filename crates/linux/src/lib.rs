//! The kernel's interfaces: the only code that changes the system.

pub mod block;
pub mod cgroup;
pub mod counters;
pub mod iocost;
pub mod latency;
pub mod memory;
pub mod mounts;
pub mod priority;
pub mod pseudo_file;
pub mod settings;

pub use pseudo_file::KernelError;
