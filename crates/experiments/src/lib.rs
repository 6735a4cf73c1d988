//! Procedures on a [`Rig`](isobench_model::rig::Rig), from settings to a record. They know of no file
//! and make no OS call.

pub mod allowance;
pub mod budget;
pub mod control_comparison;
mod error;
pub mod hashd_params;
mod io_load;
pub mod iocost_params;
mod latency;
pub mod memory;
mod overrides;
pub mod protection;
pub mod qos;
pub mod requirements;
pub mod search;
mod session;
pub mod sizing;
pub mod storage;
pub mod task;
pub mod tour_calibration;
pub mod verify;

pub use error::{ExperimentError, Interference, Precondition, Retryable};
pub use overrides::Overrides;
pub use session::{Observer, Options, Session, Strategy};
