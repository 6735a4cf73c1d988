//! Whether a running machine protects its services. It only reads, and needs no root.
//!
//! A [`Snapshot`] holds raw counters. [`Activity`] and [`Health`] are pure functions of snapshots.

mod activity;
mod caps;
mod coverage;
mod cure;
mod drift;
pub mod governor;
mod health;
pub mod metrics;
mod mistake;
pub mod mistakes;
mod outcomes;
mod report;
pub mod server;
mod service;
mod snapshot;
pub mod table;
mod weights;

pub use activity::{Activity, CgroupActivity, DiskActivity};
pub use cure::PROTECT;
pub use health::{Health, ServiceHealth};
pub use mistake::Verdict;
pub use report::Report;
pub use snapshot::{DiskReading, Snapshot};
