//! The one stream that feeds the log and the dashboard.

use derive_more::Display;

use crate::extension::{Trial, Warning};
use crate::iocost::Qos;
use crate::job::Job;
use crate::latency_check::{LatencyTrial, Neighbour};
use crate::sample::Sample;
use crate::search::ScaleTrial;
use crate::spec::JobSpec;
use crate::units::{Bytes, Seconds};
use crate::verification::Verification;

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A notice is worth a line of its own.
    Notice(InPhase<'a, Notice<'a>>),
    /// A warning is also stored in the result.
    Warning(&'a Warning),
    JobStarted {
        spec: &'a JobSpec,
        number: usize,
        count: usize,
    },
    JobFinished(&'a Job),
    /// What is being measured now.
    Step(InPhase<'a, Step<'a>>),
    Trial(&'a Trial),
    /// A new estimate for the whole command.
    TimeLeft(Seconds),
    Sample(&'a Sample),
    /// What the service aims for from now on.
    Target {
        /// A rate of `None` means as fast as the service can go.
        rps: Option<f64>,
        latency: Seconds,
    },
    /// A sweep sends this for each probe, even one that it takes over from an earlier command.
    Probe(ProbeFigures),
    /// A search sends this for each trial, even one that it takes over from an earlier command.
    ScaleTrial(&'a ScaleTrial),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProbeFigures {
    /// The upper bound on vrate, or `None` with iocost off.
    pub vrate: Option<f64>,
    pub mof: f64,
    /// The aMOF, or `None` if no footprint was protected.
    pub amof: Option<f64>,
}

#[derive(Clone, Copy, Debug, Display)]
#[display("{}{what}", phase.map(|phase| format!("{phase}: ")).unwrap_or_default())]
pub struct InPhase<'a, T> {
    pub phase: Option<&'a Phase>,
    pub what: T,
}

/// The part of a sweep, a search or a verification that is under way.
#[derive(Clone, Debug, Display)]
pub enum Phase {
    #[display("probe {number}/{count} ({})", setting(qos))]
    ListedProbe { number: usize, count: usize, qos: Option<Qos> },
    #[display("probe {number} ({}{})", setting(qos), if *is_repeat { ", again" } else { "" })]
    ChosenProbe { number: usize, qos: Option<Qos>, is_repeat: bool },
    #[display("trying the p99 (scale {vrate}%)")]
    LatencyTrial { vrate: f64 },
    #[display("wearing the disk in (iocost off)")]
    WearingIn,
    #[display("trial {number} (scale {vrate}%)")]
    Trial { number: usize, vrate: f64 },
    #[display("confirming (scale {vrate}%)")]
    Confirmation { vrate: f64 },
    #[display("verifying {solution} at {vrate:.2}%")]
    Verification { solution: String, vrate: f64 },
}

fn setting(qos: &Option<Qos>) -> String {
    match qos {
        None => "iocost off".to_owned(),
        Some(Qos { min, max, .. }) if min == max => format!("scale {min}%"),
        Some(Qos { min, max, .. }) => format!("scale {min}-{max}%"),
    }
}

#[derive(Clone, Copy, Debug, Display)]
pub enum Step<'a> {
    #[display("setting up memory and iocost")]
    SettingUp,
    #[display("measuring {_0}")]
    Measuring(&'a str),
    #[display("waiting for the writes to drain")]
    Draining,
    #[display("checking the model on {_0}")]
    CheckingModel(&'a str),
    #[display("starting the service")]
    StartingService,
    #[display("calibrating the request rate")]
    Calibrating,
    #[display("sizing at {_0}")]
    Sizing(Bytes),
    #[display("settling at {_0}")]
    Settling(Bytes),
    #[display("taking the baseline")]
    Baseline,
    #[display("running the hog")]
    RunningHog,
    #[display("stopping the hog")]
    StoppingHog,
    #[display("the controller's overhead")]
    Overhead,
    #[display("the service's p99 {}", _0.map_or("alone".to_owned(), |neighbour| format!("beside {neighbour}")))]
    Latency(Option<Neighbour>),
    #[display("two readers weighted 2:1")]
    Weights,
    #[display("peak {_0}")]
    Peak(&'a str),
    #[display("{_0}")]
    OfComparison(&'a str),
}

#[derive(Clone, Copy, Debug, Display)]
pub enum Notice<'a> {
    #[display("already measured; analysing the stored record")]
    AlreadyMeasured,
    #[display("resuming: {measured} of {count} probes are already measured")]
    Resuming { measured: usize, count: usize },
    #[display("going on from the {_0} probes that are already measured")]
    EarlierProbes(usize),
    #[display("going on from the {_0} trials that are already measured")]
    EarlierTrials(usize),
    #[display("skipping {count} of the probes: a scale below {floor}% leaves too little IO to work with")]
    Skipping { count: usize, floor: f64 },
    #[display("the hog died after {seconds} s: {cause}")]
    HogDied { seconds: u64, cause: &'a str },
    #[display("MOF {:.3}, {}", _0.mof, _0.amof.map_or("no footprint was protected".to_owned(), |amof| format!("aMOF {amof:.3}")))]
    Probed(ProbeFigures),
    #[display("{} ({})", _0.outcome, _0.finding)]
    Tried(&'a ScaleTrial),
    #[display("p99 {:.1} ms beside {}, and {:.1} ms alone", 1e3 * _0.p99.0, _0.neighbour, 1e3 * _0.alone.0)]
    TriedLatency(LatencyTrial),
    #[display("the footprint is too large for this disk; going on at {_0}")]
    Shrinking(Bytes),
    #[display("left unfinished, since the budget is spent")]
    OutOfTime,
    #[display("it failed on {}; backing off", _0.failures().join(" and "))]
    BackingOff(&'a Verification),
    #[display("{_0}")]
    OfComparison(&'a str),
}
