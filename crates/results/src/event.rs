//! The one stream that feeds the log and the progress bar.

use crate::annex::{Trial, Warning};
use crate::sample::Sample;
use crate::spec::JobSpec;
use crate::units::Seconds;

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Worth a line of its own.
    Notice(&'a str),
    /// Also stored in the result.
    Warning(&'a Warning),
    JobStarted {
        spec: &'a JobSpec,
        number: usize,
        count: usize,
    },
    /// What is being measured now.
    Step(&'a str),
    Trial(&'a Trial),
    /// A new estimate for the whole command.
    TimeLeft(Seconds),
    Sample(&'a Sample),
}
