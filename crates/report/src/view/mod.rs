//! What is said of a job, worked out once for its text, its JSON and its document.

pub mod answer;
pub mod command;
mod job;
pub mod resources;
pub mod sweep;
pub mod tune;
pub mod worth;

pub use self::job::JobView;
