//! Writes to the kernel: the only code that changes the system.

pub mod account;
pub mod cgroup;
pub mod filesystem;
pub mod iocost;
pub mod journal;
pub mod limits;
pub mod own_program;
pub mod pods;
pub mod priority;
pub mod private;
mod program;
pub mod queue;
pub mod settings;
pub mod signals;
pub mod slot;
pub mod swap;
pub mod systemd;
pub mod udev;
pub mod unit_files;
pub mod volume;
