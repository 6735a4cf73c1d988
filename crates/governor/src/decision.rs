//! What the governor wants in force, and why.

use std::fmt;

use isobench_model::iocost::Model;
use isobench_model::units::{Bytes, Seconds};
use serde::{Deserialize, Serialize};

use crate::load::Load;

/// Whatever is `None` is left as the machine had it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub model: Model,
    pub largest_io: Option<Bytes>,
    pub queue_depth: Option<u64>,
    /// The io.max for each background unit's writes, for the reason that [`Recipe::write_limit`] gives.
    ///
    /// [`Recipe::write_limit`]: isobench_model::recipe::Recipe::write_limit
    pub write_limit: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Mode {
    /// The disk has not been full yet, so there is no model.
    Learning,
    /// Nobody competes, so nobody is held back.
    Open,
    Guarding,
    /// It guards, with a model that is raised for a moment.
    Probing,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::Learning, Self::Open, Self::Guarding, Self::Probing];
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display,
)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Reason {
    Full,
    Slow,
    OwnLatency,
    Competes,
    NeighboursQuiet,
    ServicesIdle,
    OwnLoad,
    Stalled,
    Raised,
    NoRoom,
}

impl Reason {
    pub const ALL: [Self; 10] = [
        Self::Full,
        Self::Slow,
        Self::OwnLatency,
        Self::Competes,
        Self::NeighboursQuiet,
        Self::ServicesIdle,
        Self::OwnLoad,
        Self::Stalled,
        Self::Raised,
        Self::NoRoom,
    ];
}

/// A decision, with what the disk did just before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub reason: Reason,
    pub load: Load,
    pub latency: Option<Seconds>,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let load =
            format!("{:.0} IOPS and {:.1} MiB/s", self.load.iops(), self.load.bps() / Bytes::mib(1).as_f64());
        let millis = 1e3 * self.latency.unwrap_or_default().0;
        let latency = format!("{millis:.decimals$} ms", decimals = if millis < 10.0 { 2 } else { 0 });
        match self.reason {
            Reason::Full => write!(
                f,
                "The disk was full at {load}, with {latency} for each IO, so it allows a little less than that."
            ),
            Reason::Slow => write!(f, "IOs still took {latency} at {load}, so it allows less."),
            Reason::OwnLatency => {
                write!(f, "IOs took {latency} however little it allowed, so it gives the disk back.")
            }
            Reason::Competes => f.write_str("A neighbour competes with a service, so the model is in force."),
            Reason::NeighboursQuiet => {
                f.write_str("No neighbour competes, so the services have all of the disk.")
            }
            Reason::ServicesIdle => {
                f.write_str("The services are idle, so the neighbours have all of the disk.")
            }
            Reason::OwnLoad => {
                write!(f, "The services fill the disk by themselves at {load}, so nothing is held back.")
            }
            Reason::Stalled => f.write_str(
                "The disk ended no IO for a second. That says nothing of its speed, so nothing changes.",
            ),
            Reason::Raised => write!(f, "The disk stayed quick at {load}, so it allows more."),
            Reason::NoRoom => write!(f, "A probe made IOs take {latency}, so it allows what it did before."),
        }
    }
}
