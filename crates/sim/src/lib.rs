//! A simulated rig with 16 GiB of memory, whose drives are derived from resctl-bench's public runs.
//!
//! The searches drive it as they do a kernel, and see only its per-second samples. It is an instrument
//! for comparing searches: nothing that it gives describes a real drive.

mod drive;
mod generator;
mod rig;
mod service;
mod session;

pub use drive::{Drive, Observation, Truth};
pub use rig::SimulatedRig;
pub use service::WarmStart;
pub use session::{Simulation, fixed_schedule};
