//! The kernel's interfaces: the only code that changes the system.

pub mod block;
pub mod cgroup;
pub mod counters;
pub mod iocost;
pub mod journal;
pub mod latency;
pub mod memory;
pub mod mounts;
pub mod own_program;
pub mod priority;
pub mod private;
mod program;
pub mod pseudo_file;
pub mod settings;
pub mod stack;
pub mod swap;
pub mod udev;
pub mod volume;

pub use pseudo_file::KernelError;
