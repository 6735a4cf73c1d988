//! Turns what a user asks for into a changed machine. Nothing here prints, and every path is under a root.
//!
//! Each source of parameters yields [`Candidate`]s, and [`select`] takes one for a disk. Those choices and the units'
//! settings make a [`Deployment`], and [`plan`] lists the [`Change`]s by which a [`Machine`] differs from it.

mod candidate;
mod carry_out;
mod change;
pub mod daemon;
mod deployment;
mod error;
pub mod export;
pub mod follow;
mod imported;
mod machine;
pub mod nice;
mod notes;
mod order;
mod parameters;
mod plan;
mod queue_limit;
mod resolve;
mod restore;
mod select;
pub mod speed;
mod stored;
mod units;
mod usage;
mod vrate;

pub use candidate::{Candidate, Wish};
pub use carry_out::carry_out;
pub use change::{Change, Difference, FileChange};
pub use deployment::{
    Adaptive, Control, Deployment, DiskName, DiskPolicy, DiskUse, Lifetime, Protection, Source,
};
pub use error::DeployError;
pub use imported::{Imported, solution_in};
pub use machine::{Disks, Machine};
pub use notes::{Note, Notes};
pub use order::{Amendment, Order, Settled};
pub use parameters::{Database, Parameters, Selection, Skipped};
pub use plan::{plan, plan_with_stopped_units};
pub use restore::{preview_restore, restore, restore_holding};
pub use select::{Choice, Destination, enforce_guards, select};
pub use units::{MemoryLow, Override, OwnSettings, Request, Target, UnitSettings, Whereabouts};
pub use usage::Usage;
