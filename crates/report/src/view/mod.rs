//! What is said of a job, worked out once for its text, its JSON and its document.

mod job;
pub mod resources;
pub mod sweep;
pub mod tune;

pub use self::job::JobView;
