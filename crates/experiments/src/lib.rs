//! The benchmarks and the rig that they drive, without OS calls.
//!
//! [`Order::plan`] turns a command into steps, and [`run`] carries them out on a [`rig::Rig`].

mod benchmark;
mod budget;
mod envelope;
mod error;
mod hashd_params;
mod io_load;
mod iocost_params;
mod memory;
mod order;
mod overrides;
mod plan;
mod protection;
mod qos;
mod quality;
mod requirements;
pub mod rig;
mod runner;
mod search;
mod session;
mod sizing;
mod storage;
mod verify;
mod watch;

pub use benchmark::Parameters;
pub use error::BenchError;
pub use order::{Approach, Order};
pub use overrides::Overrides;
pub use plan::{Plan, PlanError};
pub use runner::run;
pub use session::{Host, Options};
