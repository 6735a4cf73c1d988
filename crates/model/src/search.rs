//! The search of `tune`: trials beside readers set the scale of reads, and trials beside the hog that of writes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dist::ReadWrite;
use crate::iocost::{IocostParams, Qos};
use crate::latency_check::LatencyTrial;
use crate::units::{Bytes, Span};

/// The id of a search's `iocost-qos` job, which keeps it apart from a sweep in the same file.
pub const JOB_ID: &str = "cliff";

/// How a trial or a verification ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Protected,
    /// The hog slowed the service. Only this speaks for a lower scale.
    Disturbed,
    /// The service did not get the IO that its footprint needs, whatever the hog did.
    Starved,
    /// The trial went wrong. Any outcome of a later release also reads as this.
    #[serde(other)]
    CouldNotTell,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Protected => "protected",
            Self::Disturbed => "disturbed",
            Self::Starved => "starved",
            Self::CouldNotTell => "could not tell",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScaleTrial {
    pub period: Span,
    /// The scale of writes in percent, and of reads too unless the search has one for them. `None` is iocost off.
    pub vrate: Option<f64>,
    pub footprint: Bytes,
    /// Whether the trial tested an answer, over the whole window.
    pub is_confirmation: bool,
    pub outcome: Outcome,
    pub finding: String,
    /// The isolation at the result's `isol_pct`, or `None` if the trial has no score.
    pub isol: Option<f64>,
    /// The share of its rate that the service kept in each second beside the hog.
    pub seconds: Vec<f32>,
    /// When the service was steady and alone, if it ever was.
    pub baseline: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    /// The trials, oldest first and run by run.
    pub trials: Vec<ScaleTrial>,
    /// A footprint divided by this memory is a MOF.
    pub memory: Bytes,
    /// The lowest vrate that may be tried.
    pub floor: f64,
    /// The highest answer on a capped disk. At the caps themselves, a neighbour keeps the disk's queue full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<f64>,
    /// The number of runs, which is more than one in a merge.
    pub runs: u32,
    /// Method 2 had none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub latency_trials: Vec<LatencyTrial>,
    /// The scale of reads in percent, in every trial beside the hog. There is none if no scale passed beside the readers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_vrate: Option<f64>,
    /// The highest answer on a disk that a buffered writer outruns at any higher scale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub write_ceiling: Option<f64>,
}

impl Search {
    pub fn new(memory: Bytes, floor: f64, ceiling: Option<f64>) -> Self {
        Self {
            trials: Vec::new(),
            memory,
            floor,
            ceiling,
            runs: 1,
            latency_trials: Vec::new(),
            read_vrate: None,
            write_ceiling: None,
        }
    }

    /// What a trial beside the hog puts in force.
    pub fn params(&self, base: IocostParams, vrate: f64) -> IocostParams {
        scaled_params(base, ReadWrite(self.read_vrate.unwrap_or(vrate), vrate))
    }

    /// The trials with iocost on, and their vrates.
    pub fn scaled(&self) -> impl DoubleEndedIterator<Item = (f64, &ScaleTrial)> + Clone {
        self.trials.iter().filter_map(|trial| Some((trial.vrate?, trial)))
    }

    pub fn vrates(&self, outcome: Outcome) -> impl Iterator<Item = f64> {
        self.scaled().filter(move |(_, trial)| trial.outcome == outcome).map(|(vrate, _)| vrate)
    }

    /// The vrates at which the hog disturbed. A footprint that was given up without ever passing says
    /// nothing of the scale.
    pub fn disturbed(&self) -> impl Iterator<Item = f64> {
        let passes = self.scaled().filter(|(_, trial)| trial.outcome == Outcome::Protected);
        let largest = passes.map(|(_, trial)| trial.footprint).max().or(self.footprint());
        let counts =
            move |trial: &ScaleTrial| trial.outcome == Outcome::Disturbed && Some(trial.footprint) <= largest;
        self.scaled().filter(move |(_, trial)| counts(trial)).map(|(vrate, _)| vrate)
    }

    /// The smallest footprint that was tried: a search only ever shrinks it.
    pub fn footprint(&self) -> Option<Bytes> {
        self.trials.iter().map(|trial| trial.footprint).min()
    }

    /// The confirmation that ended a single run. If a try for more came after it and failed, it still stands.
    pub fn confirmation(&self) -> Option<(f64, &ScaleTrial)> {
        let mut last = self.scaled().rev().take_while(|(_, trial)| self.runs == 1 && trial.is_confirmation);
        let (latest, before) = (last.next()?, last.next());
        let has_passed = |(_, trial): &(f64, &ScaleTrial)| trial.outcome == Outcome::Protected;
        before
            .filter(|before| has_passed(before) && !has_passed(&latest) && before.0 < latest.0)
            .or(Some(latest))
    }

    /// The latest trial with iocost off.
    pub fn unprotected(&self) -> Option<&ScaleTrial> {
        self.trials.iter().rfind(|trial| trial.vrate.is_none())
    }
}

/// What a trial puts in force, and a search's protecting solutions with it. The latencies steer
/// nothing, but they set the controller's period.
pub fn scaled_params(base: IocostParams, ReadWrite(reads, writes): ReadWrite<f64>) -> IocostParams {
    let qos = Qos { rpct: 0.0, wpct: 0.0, min: 100.0, max: 100.0, ..base.qos };
    IocostParams { model: base.model.scaled_apart(ReadWrite(reads / 100.0, writes / 100.0)), qos }
        .with_safe_period()
}
