//! Units, job specs, events and the result file.

pub mod annex;
pub mod baseline;
pub mod dist;
pub mod event;
pub mod file;
pub mod hwdb;
pub mod io_job;
pub mod io_latency;
pub mod iocost;
pub mod job;
pub mod kernel_stats;
pub mod lab_disk;
mod layout;
pub mod micro;
pub mod parse;
pub mod probes;
pub mod profile;
pub mod records;
pub mod sample;
pub mod service;
pub mod shard;
pub mod spec;
pub mod sysinfo;
pub mod tune;
pub mod units;
mod unknown_keys;
pub mod verification;
