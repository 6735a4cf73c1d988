//! What a terminal shows of a run: the log, progress lines and the dashboard. Also `top`.

mod dashboard;
mod log;
mod progress;
mod status;
mod ticker;
pub mod top;
mod tour;

pub use log::{copy_log_to, log, notice, transcript};
pub use progress::{Console, Logger, Progress};
pub use ticker::Ticker;
