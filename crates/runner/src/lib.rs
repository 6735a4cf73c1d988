//! Takes a measuring request to its result file, in the lab or on a host. Progress goes to the log, and results to the caller.

mod approved;
pub mod control_comparison;
pub mod jobs;
pub mod pair_file;
mod request;
pub mod shell;
pub mod verify;

pub use approved::{ApprovedRun, DryRunReport, Forecast, lab_offer, lock_and_recover};
pub use request::{Consent, MachineChoice, Measuring, Purpose};
