//! The jobs of a result: which of them a command needs, and carrying those out.
//!
//! [`Request::plan`] turns a command into steps. [`run`] takes them on a rig, and [`study`] without one.

mod measure;
mod origin;
mod plan;
mod request;
mod runner;
mod solve;
mod store;
mod verify;

pub use origin::check_origin;
pub use plan::Plan;
pub use request::{Approach, Request};
pub use runner::{run, study};
pub use solve::solve_again;
pub use store::{FileStore, Jobs, RunError, Store};
pub use verify::job_to_verify;
