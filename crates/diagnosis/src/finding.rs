//! One cause of a party's stalls, with who is behind it.

use serde::{Deserialize, Serialize};

use crate::observation::Limit;
use crate::party::Party;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display,
)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Cause {
    DiskQueue,
    Journal,
    Iocost,
    IoMax,
    DirtyPages,
    Memory,
    Cpu,
    CpuQuota,
    OwnLoad,
    Unknown,
}

impl Cause {
    pub const ALL: [Self; 10] = [
        Self::DiskQueue,
        Self::Journal,
        Self::Iocost,
        Self::IoMax,
        Self::DirtyPages,
        Self::Memory,
        Self::Cpu,
        Self::CpuQuota,
        Self::OwnLoad,
        Self::Unknown,
    ];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub name: String,
    /// Its share of what is contended for.
    pub share: f64,
    /// The kernel's own work is no party's.
    #[serde(skip)]
    pub party: Option<Party>,
}

/// What is contended for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Resource {
    /// The disk's place among the observation's.
    Disk(usize),
    Writes(usize),
    /// Memory that is being taken, or else held.
    Memory {
        is_growing: bool,
    },
    Cpu,
    Unknown,
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub cause: Cause,
    /// The share of the time that the party lost to it.
    pub share: f64,
    pub resource: Resource,
    pub own_share: f64,
    /// The largest comes first.
    pub culprits: Vec<Culprit>,
    pub limit: Option<Limit>,
}
