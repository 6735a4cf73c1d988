//! The request service, its neighbours, the balloon and the IO generator.
//!
//! Each runs as a process of its own. It shows its progress in a [`shared::Shared`] page rather
//! than by reporting, so that a stalled workload is seen to be stalled.

pub mod balloon;
mod error;
pub mod hog;
pub mod iogen;
mod mapping;
pub mod progress;
pub mod reader;
pub mod service;
pub mod shared;
pub mod specimen;

pub use error::WorkloadError;
