//! What `try` is asked and what it measures: a contest of IO controls, in short bouts.

mod method;
mod pair;

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::method::Method;
pub use self::pair::{Builtin, Gauge, OwnPair, Pair, Party};
use crate::annex::{Origin, Warning};
use crate::control::IoControl;
use crate::dist::ReadWrite;
use crate::iocost::IocostParams;
use crate::parse::{self, BadValue};
use crate::request_latency::Latencies;
use crate::sysinfo::SystemReport;
use crate::units::{Bytes, Micros, Seconds, UnixTime};

/// What the `format` key of its file holds.
pub const FORMAT: &str = "isobench-try";
pub const FORMAT_VERSION: u32 = 1;
/// This is more than the most rounds of all entrants, with their tuning.
const MOST_BOUTS: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contest {
    pub format: String,
    pub format_version: u32,
    pub origin: Origin,
    pub question: Question,
    pub method: Method,
    pub system: Option<SystemReport>,
    /// Requests a second, where isobench makes them.
    pub rate: Option<f64>,
    pub iocost: Option<IocostBase>,
    /// Each with the reason.
    pub skipped: BTreeMap<Entrant, String>,
    /// In the order in which they ran.
    pub bouts: Vec<Bout>,
    pub warnings: Vec<Warning>,
}

/// What the user chose. A file answers one question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub pair: Pair,
    pub p99: Option<Seconds>,
    pub rate: Option<f64>,
    pub controls: BTreeSet<Entrant>,
    pub iocost: Option<IocostParams>,
}

/// iocost at its loosest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IocostBase {
    pub params: IocostParams,
    /// `None` where the kernel does not charge for flushes.
    pub flushiops: Option<u64>,
}

/// Who runs in a bout, and under what.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display,
)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Entrant {
    Alone,
    /// Both, with equal weights, no memory protection and the disk's own settings.
    AsIs,
    /// Both, with all that `protect` sets but for an IO control.
    None,
    Iocost,
    #[serde(rename = "io.max")]
    #[display("io.max")]
    IoMax,
    #[serde(rename = "io.latency")]
    #[display("io.latency")]
    IoLatency,
    Bfq,
    NeighbourAlone,
}

impl Entrant {
    pub const CONTROLS: [Self; 4] = [Self::Iocost, Self::IoMax, Self::IoLatency, Self::Bfq];
    /// Of the table.
    pub const ROWS: [Self; 7] =
        [Self::Alone, Self::AsIs, Self::None, Self::Iocost, Self::IoMax, Self::IoLatency, Self::Bfq];

    pub fn is_control(self) -> bool {
        Self::CONTROLS.contains(&self)
    }
}

/// Reads a control's name, or `none`.
impl FromStr for Entrant {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        parse::one_of(text, &[&[Self::None][..], &Self::CONTROLS].concat())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Finds the target, and what the neighbour does when nothing holds it back.
    Scouting,
    /// Tries the rung of this number, counted from the loosest.
    Tuning(usize),
    /// These alone make the table.
    Round(u32),
    /// The service is idle, and then has its load at once.
    Burst,
}

/// What a bout is to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub stage: Stage,
    pub entrant: Entrant,
    pub control: IoControl,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bout {
    pub order: Order,
    /// Of the first of `seconds`.
    pub start: UnixTime,
    /// Before a burst.
    pub idle: Vec<Second>,
    pub seconds: Vec<Second>,
    /// The ages of the requests that were still due at the end.
    pub waiting: Latencies,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Second {
    pub elapsed: Seconds,
    pub latencies: Latencies,
    /// Requests, or IOs where the service's pressure is the gauge.
    pub served: u64,
    pub failed: u64,
    pub service: Usage,
    pub neighbour: Usage,
    /// By a built-in neighbour's own count.
    #[serde(default)]
    pub progress: Bytes,
}

/// By the kernel's counters for a cgroup, on the disk under test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub ios: ReadWrite<u64>,
    pub bytes: ReadWrite<Bytes>,
    pub cpu: Micros,
    /// A kernel without PSI has no pressure.
    pub io_pressure: Option<Micros>,
    pub cpu_pressure: Option<Micros>,
}

impl Usage {
    pub fn moved(&self) -> Bytes {
        self.bytes.0 + self.bytes.1
    }
}

impl Contest {
    /// Names a value that no run stores.
    pub fn flaw(&self) -> Option<String> {
        let Self { method, bouts, iocost, rate, question, .. } = self;
        let is_length = |seconds: &u32| (1..=Method::MOST_SECONDS).contains(seconds);
        let lengths = [method.round_seconds, method.trial_seconds, method.settle_seconds];
        let mut positives = (bouts
            .iter()
            .flat_map(|bout| bout.idle.iter().chain(&bout.seconds))
            .map(|second| second.elapsed.0))
        .chain(*rate)
        .chain(question.p99.map(|target| target.0));
        if !(2..=Method::MOST_ROUNDS).contains(&method.rounds)
            || !lengths.iter().all(is_length)
            || bouts.len() > MOST_BOUTS
        {
            Some("its rounds or their lengths are out of range".to_owned())
        } else if !positives.all(|value| value > 0.0) {
            Some("it has a time or a rate that is not above 0".to_owned())
        } else {
            iocost.as_ref()?.params.flaw().map(|flaw| format!("its iocost parameters have {flaw}"))
        }
    }

    pub fn new(origin: Origin, question: Question, method: Method) -> Self {
        let unasked = Entrant::CONTROLS.into_iter().filter(|control| !question.controls.contains(control));
        Self {
            format: FORMAT.to_owned(),
            format_version: FORMAT_VERSION,
            system: None,
            rate: question.pair.usual_rate(&method).map(|usual| question.rate.unwrap_or(usual)),
            iocost: question.iocost.map(|params| IocostBase { params, flushiops: None }),
            skipped: unasked.map(|control| (control, "--controls left it out".to_owned())).collect(),
            bouts: Vec::new(),
            warnings: Vec::new(),
            origin,
            question,
            method,
        }
    }

    /// Those that are not skipped.
    pub fn controls(&self) -> impl Iterator<Item = Entrant> {
        Entrant::CONTROLS.into_iter().filter(|control| !self.skipped.contains_key(control))
    }

    pub fn needs_model(&self) -> bool {
        self.iocost.is_none() && !self.skipped.contains_key(&Entrant::Iocost)
    }

    pub fn bout(&self, stage: Stage, entrant: Entrant) -> Option<&Bout> {
        self.bouts.iter().find(|bout| (bout.order.stage, bout.order.entrant) == (stage, entrant))
    }

    pub fn rounds(&self, entrant: Entrant) -> Vec<&Bout> {
        (0..self.method.rounds).filter_map(|round| self.bout(Stage::Round(round), entrant)).collect()
    }
}
