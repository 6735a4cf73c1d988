//! The benchmarks that need a file: page faults, cold reads and the size of the file cache.

pub mod cache;
pub mod faults;
pub mod read;
mod scratch;
