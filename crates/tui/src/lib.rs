//! What a terminal shows of a run: the log, progress lines and the dashboard. Also `top`.

mod commentary;
mod dashboard;
mod log;
mod look;
pub mod markdown;

mod progress;
pub mod screen;
mod status;
mod ticker;
pub mod top;

pub use log::{copy_log_to, log, notice, noting, transcript, warn};

pub use progress::{Console, Logger, Progress};
pub use ticker::Ticker;
