//! Takes a measuring request to its result file, in the lab or on a host. Progress goes to the log, and results to the caller.

pub mod contest;
pub mod jobs;
pub mod pair_file;
mod request;
mod shell;
mod site;
pub mod verify;

pub use request::{Consent, Measuring, Purpose, Testbed};
pub use site::{DryRunReport, Forecast, Site, lab_offer, lock_and_recover};
