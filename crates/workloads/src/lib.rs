//! The request service, its neighbours, the balloon and the IO generator.
//!
//! Each runs as a process of its own. It shows its progress in a [`shared::Shared`] page rather
//! than by reporting, so that a stalled workload is seen to be stalled.

pub mod balloon;
pub mod command;
mod direct_file;
mod error;
mod histogram;
pub mod hog;
pub mod iogen;
mod mapping;
pub mod noise;
pub mod paced;
pub mod progress;
pub mod schedule;
pub mod self_check_writer;
pub mod service;
pub mod shared;
mod threads;

pub use error::WorkloadError;
pub use histogram::LatencyWindow;
