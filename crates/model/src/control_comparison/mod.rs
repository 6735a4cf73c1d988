//! What `try` is asked and what it measures: a comparison of IO controls, in short windows.

mod method;
mod pair;

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::method::TrySizes;
pub use self::pair::{Builtin, Gauge, OwnPair, Pair, Party};
use crate::control::IoControl;
use crate::dist::ReadWrite;
use crate::extension::{Origin, Warning};
use crate::iocost::IocostParams;
use crate::parse::{self, BadValue};
use crate::request_latency::Latencies;
use crate::sysinfo::SystemReport;
use crate::units::{Bytes, Micros, Seconds, UnixTime};

/// The value of the `format` key in a comparison's file.
pub const FORMAT: &str = "isobench-try";
pub const FORMAT_VERSION: u32 = 1;
/// This is more than the most rounds of all configurations, with their tuning.
const MOST_WINDOWS: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ControlComparison {
    pub format: String,
    pub format_version: u32,
    pub origin: Origin,
    #[serde(rename = "question")]
    pub options: TryOptions,
    pub method: TrySizes,
    pub system: Option<SystemReport>,
    /// Requests a second, where isobench makes them.
    pub rate: Option<f64>,
    pub iocost: Option<IocostBase>,
    /// The reason why each skipped configuration was left out.
    pub skipped: BTreeMap<Configuration, String>,
    /// The windows, in the order in which they ran.
    #[serde(rename = "bouts")]
    pub windows: Vec<Window>,
    pub warnings: Vec<Warning>,
}

/// What the user chose. A file holds the results of one set of options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TryOptions {
    pub pair: Pair,
    pub p99: Option<Seconds>,
    pub rate: Option<f64>,
    pub controls: BTreeSet<Configuration>,
    pub iocost: Option<IocostParams>,
}

/// iocost at its loosest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IocostBase {
    pub params: IocostParams,
    /// `None` where the kernel does not charge for flushes.
    pub flushiops: Option<u64>,
}

/// Which workloads run in a window, and under which control.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display,
)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Configuration {
    Alone,
    /// Both workloads, with equal weights, no memory protection and the disk's own settings.
    AsIs,
    /// Both workloads, with all that `protect` sets except an IO control.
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

impl Configuration {
    pub const CONTROLS: [Self; 4] = [Self::Iocost, Self::IoMax, Self::IoLatency, Self::Bfq];
    /// The rows of the table.
    pub const ROWS: [Self; 7] =
        [Self::Alone, Self::AsIs, Self::None, Self::Iocost, Self::IoMax, Self::IoLatency, Self::Bfq];

    pub fn is_control(self) -> bool {
        Self::CONTROLS.contains(&self)
    }
}

/// Reads a control's name, or `none`.
impl FromStr for Configuration {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        parse::one_of(text, &[&[Self::None][..], &Self::CONTROLS].concat())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// A window that finds the target, or what the neighbour does when nothing holds it back.
    #[serde(rename = "scouting")]
    Baseline,
    /// A window that tries the setting of this number, counted from the loosest.
    Tuning(usize),
    /// Only the rounds count in the table.
    Round(u32),
    /// The service is idle, and then has its load at once.
    Burst,
    /// The service's cgroup reads as fast as it can, with no neighbour.
    Peak,
}

/// What a window is to measure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WindowSpec {
    pub stage: Stage,
    #[serde(rename = "entrant")]
    pub configuration: Configuration,
    pub control: IoControl,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    #[serde(rename = "order")]
    pub spec: WindowSpec,
    /// The time of the first of `seconds`.
    pub start: UnixTime,
    /// The idle seconds before a burst.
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
    /// The bytes that a built-in neighbour moved in this second, by its own count.
    #[serde(default)]
    pub progress: Bytes,
}

/// A cgroup's usage by the kernel's counters, on the disk under test.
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

impl ControlComparison {
    /// Names a value that no run stores.
    pub fn flaw(&self) -> Option<String> {
        let Self { method, windows, iocost, rate, options, .. } = self;
        let is_length = |seconds: &u32| (1..=TrySizes::MOST_SECONDS).contains(seconds);
        let lengths = [method.round_seconds, method.trial_seconds, method.settle_seconds];
        let mut positives = (windows
            .iter()
            .flat_map(|window| window.idle.iter().chain(&window.seconds))
            .map(|second| second.elapsed.0))
        .chain(*rate)
        .chain(options.p99.map(|target| target.0));
        if !(2..=TrySizes::MOST_ROUNDS).contains(&method.rounds)
            || !lengths.iter().all(is_length)
            || method.cycle_seconds.max(method.peak_seconds) > TrySizes::MOST_SECONDS
            || windows.len() > MOST_WINDOWS
        {
            Some("its rounds or their lengths are out of range".to_owned())
        } else if !positives.all(|value| value > 0.0) {
            Some("it has a time or a rate that is not above 0".to_owned())
        } else {
            iocost.as_ref()?.params.flaw().map(|flaw| format!("its iocost parameters have {flaw}"))
        }
    }

    pub fn new(origin: Origin, options: TryOptions, method: TrySizes) -> Self {
        let unasked =
            Configuration::CONTROLS.into_iter().filter(|control| !options.controls.contains(control));
        Self {
            format: FORMAT.to_owned(),
            format_version: FORMAT_VERSION,
            system: None,
            rate: options.pair.usual_rate(&method).map(|usual| options.rate.unwrap_or(usual)),
            iocost: options.iocost.map(|params| IocostBase { params, flushiops: None }),
            skipped: unasked.map(|control| (control, "--controls left it out".to_owned())).collect(),
            windows: Vec::new(),
            warnings: Vec::new(),
            origin,
            options,
            method,
        }
    }

    /// The controls that are not skipped.
    pub fn controls(&self) -> impl Iterator<Item = Configuration> {
        Configuration::CONTROLS.into_iter().filter(|control| !self.skipped.contains_key(control))
    }

    pub fn needs_model(&self) -> bool {
        self.iocost.is_none() && !self.skipped.contains_key(&Configuration::Iocost)
    }

    pub fn window(&self, stage: Stage, configuration: Configuration) -> Option<&Window> {
        self.windows
            .iter()
            .find(|window| (window.spec.stage, window.spec.configuration) == (stage, configuration))
    }

    pub fn rounds(&self, configuration: Configuration) -> Vec<&Window> {
        (0..self.method.rounds).filter_map(|round| self.window(Stage::Round(round), configuration)).collect()
    }
}
