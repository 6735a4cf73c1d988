//! The whole set-up that is measured, for real units: parameters, weights, memory protection and queue settings.

mod alternative;
mod arrangement;
mod background;
mod export;
mod plan;
mod queue_limits;
pub mod speed;
mod stacked_swap;
mod unit;

pub use alternative::Alternative;
pub use arrangement::{Arrangement, MemoryLow, UnitSettings};
pub use export::{Export, Rule, disk_named};
pub use plan::Plan;
pub use unit::UnitPath;
