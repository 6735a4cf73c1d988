//! The one stream that feeds the log and the dashboard.

use crate::annex::{Trial, Warning};
use crate::sample::Sample;
use crate::search::ScaleTrial;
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
    /// What the service aims for from now on.
    Target {
        /// `None` is as fast as it can.
        rps: Option<f64>,
        latency: Seconds,
    },
    /// Also for each one that a sweep takes over from an earlier command.
    Probe(ProbeFigures),
    /// Likewise for a search.
    ScaleTrial(&'a ScaleTrial),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProbeFigures {
    /// The upper bound; `None` with iocost off.
    pub vrate: Option<f64>,
    pub mof: f64,
    /// `None` if no footprint was protected.
    pub amof: Option<f64>,
}
