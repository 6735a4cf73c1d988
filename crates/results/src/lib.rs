//! Units, job specs, events and the result file.

pub mod dist;
pub mod io_job;
pub mod io_latency;
pub mod iocost;
pub mod lab_disk;
pub mod parse;
pub mod spec;
pub mod tune;
pub mod units;
