//! A service and its neighbour.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::method::TrySizes;
use crate::units::{Bytes, Seconds};

const PROBE_RATE: f64 = 20.0;
const HTTP_RATE: f64 = 100.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pair {
    Builtin(Builtin),
    Own(Box<OwnPair>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum Builtin {
    Backup,
    Fsync,
    Writeback,
    Cpu,
    Leak,
}

impl Builtin {
    pub const ALL: [Self; 5] = [Self::Backup, Self::Fsync, Self::Writeback, Self::Cpu, Self::Leak];

    pub fn about(self) -> &'static str {
        match self {
            Self::Backup => "a database-like service beside a sequential copy",
            Self::Fsync => "an etcd-like log beside a neighbour that syncs",
            Self::Writeback => "a database-like service beside a buffered writer",
            Self::Cpu => "a database-like service beside a neighbour that only computes",
            Self::Leak => "a database-like service beside a memory leak",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnPair {
    /// The user that runs the commands. The default is whoever called sudo.
    pub user: Option<String>,
    /// The commands' folder. The default is a new one on the disk under test.
    pub folder: Option<PathBuf>,
    /// A result holds only a checksum of each value, since one may be a password.
    pub environment: BTreeMap<String, String>,
    /// The time limit for each set-up, and for the service to get ready.
    pub timeout: Seconds,
    pub service: Party,
    /// A command that succeeds once the service takes requests.
    pub ready: Option<String>,
    /// A command that keeps the service busy.
    pub load: Option<String>,
    pub gauge: Gauge,
    pub neighbour: Party,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    pub setup: Option<String>,
    pub command: String,
    pub memory: Option<Bytes>,
}

/// Where the service's latency comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gauge {
    Probe(String),
    Http {
        address: String,
        body: Option<String>,
    },
    /// The pattern that finds a latency in the load's output, or in the service's if there is no load.
    Lines(String),
    /// Each second's stall over its IOs.
    Pressure,
}

impl Gauge {
    /// Whether isobench makes the requests.
    pub fn is_paced(&self) -> bool {
        matches!(self, Self::Probe(_) | Self::Http { .. })
    }
}

/// How a value's checksum begins.
const HIDDEN: &str = "(hidden ";

impl OwnPair {
    /// Sixteen bits of each value show that it was changed before a run resumed, and do not tell what it is.
    fn hide_environment(&mut self) {
        for value in self.environment.values_mut().filter(|value| !value.starts_with(HIDDEN)) {
            let sum = value.bytes().fold(0u16, |sum, byte| sum.wrapping_mul(251).wrapping_add(byte.into()));
            *value = format!("{HIDDEN}{sum:04x})");
        }
    }

    /// Such a service gets no work from anything that isobench starts, so it is idle only while it is frozen.
    pub fn drives_itself(&self) -> bool {
        self.load.is_none() && !self.gauge.is_paced()
    }
}

impl Pair {
    pub fn own_commands(&self) -> Option<&OwnPair> {
        if let Self::Own(pair) = self { Some(pair) } else { None }
    }

    pub fn without_secrets(mut self) -> Self {
        if let Self::Own(pair) = &mut self {
            pair.hide_environment();
        }
        self
    }

    pub fn name(&self) -> String {
        match self {
            Self::Builtin(builtin) => builtin.to_string(),
            Self::Own(_) => "own".to_owned(),
        }
    }

    pub fn goes_by_pressure(&self) -> bool {
        self.own_commands().is_some_and(|pair| pair.gauge == Gauge::Pressure)
    }

    /// Whether the neighbour's throughput is its CPU time, and not its bytes.
    pub fn only_computes(&self) -> bool {
        *self == Self::Builtin(Builtin::Cpu)
    }

    /// Whether the neighbour's throughput is what it synced. A filesystem adds bytes, and more under some controls.
    pub fn only_syncs(&self) -> bool {
        *self == Self::Builtin(Builtin::Fsync)
    }

    /// Whether the neighbour may go through the page cache, and so read and write in turns.
    pub fn may_have_phases(&self) -> bool {
        matches!(self, Self::Own(_) | Self::Builtin(Builtin::Writeback))
    }

    pub fn leaks(&self) -> bool {
        *self == Self::Builtin(Builtin::Leak)
    }

    /// The default requests a second, or `None` if isobench makes no requests.
    pub fn usual_rate(&self, method: &TrySizes) -> Option<f64> {
        match self {
            Self::Builtin(Builtin::Fsync) => Some(method.rate / 2.0),
            Self::Builtin(_) => Some(method.rate),
            Self::Own(pair) => match pair.gauge {
                Gauge::Probe(_) => Some(PROBE_RATE),
                Gauge::Http { .. } => Some(HTTP_RATE),
                Gauge::Lines(_) | Gauge::Pressure => None,
            },
        }
    }
}
