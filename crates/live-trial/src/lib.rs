//! `try --live`: the real service beside its real neighbour, with protection off and on in turns. Nothing is stopped.

mod gauge;
mod log;
mod outcome;
mod switch;
mod turns;

pub use gauge::{Gauge, Source};
pub use outcome::{Outcome, Verdict};
pub use switch::{GUARD, Switch, guard};
pub use turns::{SETTLE_SECONDS, Schedule, run};
