//! The benchmarks and the rig that they drive, without OS calls.
//!
//! [`Plan::new`] turns job specs into steps, and [`run`] carries them out on a [`rig::Rig`].

mod benchmark;
mod error;
mod hashd_params;
mod iocost_params;
mod memory;
mod overrides;
mod plan;
mod protection;
mod qos;
mod quality;
mod requirements;
pub mod rig;
mod runner;
mod session;
mod sizing;
mod storage;
mod watch;

pub use benchmark::Parameters;
pub use error::BenchError;
pub use overrides::Overrides;
pub use plan::{Plan, PlanError};
pub use runner::run;
pub use session::{Host, Options};
