//! Result files: one opener for every kind, and what is done to a stored result without measuring.

pub mod merge;
mod opened;
mod pack;
pub mod page;
mod run_log;
mod solve;
mod speeds;
mod study;

pub use opened::Opened;
pub use pack::pack;
pub use run_log::RunLog;
pub use solve::solve;
pub use study::study;
