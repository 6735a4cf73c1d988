//! The real rig: starts workloads, samples them and watches over them.
//!
//! It runs in a small process of its own that is locked in memory, and takes its orders over a
//! line channel ([`remote`]). The benchmarks and their growing result stay outside, where they
//! cannot disturb the memory being measured.

mod compensation;
mod controls;
mod inspect;
mod kernel_rig;
mod outsiders;
mod reconciler;
pub mod remote;
mod sampler;
mod self_check;
mod site;
mod tamper_check;
mod throttle;
mod tree;
mod watchdog;
pub mod worker;
mod workloads;

use isobench_model::rig::RigError;

pub use crate::inspect::{MIN_SWAPPINESS, has_io_limit, keeps_shadow_entries};
pub use crate::kernel_rig::KernelRig;
pub use crate::site::{HostSite, Site};

/// Threads of the locked process are locked whole, stack included.
const THREAD_STACK: usize = 256 << 10;

fn failed(cause: impl std::fmt::Display) -> RigError {
    RigError::Failed(cause.to_string())
}
