//! Who stalls whom on a running machine, and through what. Nothing here changes the machine.
//!
//! [`watch`] samples threads and counters into an [`Observation`], and a [`Diagnosis`] is a pure function of that.

mod advice;
mod causes;
mod counters;
mod diagnosis;
mod finding;
pub mod history;
mod load;
pub mod observation;
mod page;
mod party;
pub mod recorder;
mod sampler;
mod text;
mod watch;

pub use advice::lifting_io_max;
pub use diagnosis::{Diagnosis, Outcome, Victim};
pub use finding::{Cause, Culprit};
pub use load::{UnitLoad, unit_loads};
pub use observation::Observation;
pub use page::document;
pub use party::Party;
pub use watch::watch;
