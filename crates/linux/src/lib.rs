//! The kernel's interfaces: the only code that changes the system.
pub mod latency;
