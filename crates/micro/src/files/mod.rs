//! The benchmarks that need a file: page faults, cold reads, writes, syncs and the size of the file cache.

pub mod cache;
pub mod faults;
pub mod read;
mod scratch;
pub mod write;
