//! What iocost is doing on a running machine. It only reads, and needs no root.
//!
//! A [`Snapshot`] holds raw counters. [`Activity`] and the [`mistakes`] are pure functions of snapshots.

mod activity;
mod drift;
pub mod metrics;
mod mistake;
pub mod mistakes;

mod report;
pub mod server;
mod snapshot;
pub mod table;
mod weights;

pub use activity::{Activity, CgroupActivity, DiskActivity};
pub use report::Report;
pub use snapshot::{DiskReading, Snapshot};
