//! A comparison of IO controls: which window comes next, what the windows add up to, and which control is best.

mod figures;
mod ladder;
mod phases;
mod schedule;
mod subject;
mod tally;
mod verdict;

pub use self::figures::{Figures, Row, Standing, Table, Yielding, across_rounds};
pub use self::phases::cycle_seconds;
pub use self::schedule::{Next, next, windows_left};
pub use self::subject::subject;
pub use self::tally::Tally;
pub use self::verdict::Conclusion;

/// By default, the target is this many times the p99 alone.
pub const TOLERANCE: f64 = 1.5;
