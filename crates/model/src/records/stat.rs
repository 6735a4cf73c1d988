//! A cgroup's use of resources over time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::dist::{Dist, ReadWrite};
use crate::sample::SomeFull;

/// Utilisations and pressures are fractions; counters are rates per second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceStat {
    pub cpu_util: Dist,
    pub cpu_sys: Dist,
    pub mem_bytes: Dist,
    /// Absent before 2.2.
    #[serde(default)]
    pub swap_bytes: Dist,
    pub io_util: Dist,
    pub io_bps: ReadWrite<Dist>,
    pub psi_cpu: Dist,
    pub psi_mem: SomeFull<Dist>,
    pub psi_io: SomeFull<Dist>,
    pub mem_stat: StatTable,
    pub io_stat: StatTable,
    /// Filled for the root only.
    pub vmstat: StatTable,
}

/// A distribution for each of the kernel's statistics. These are most of a result and are seldom
/// shown, so they stay text until they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StatTable(Box<RawValue>);

impl StatTable {
    /// `None` if the text is damaged.
    pub fn dists(&self) -> Option<BTreeMap<String, Dist>> {
        serde_json::from_str(self.0.get()).ok()
    }
}

impl From<BTreeMap<String, Dist>> for StatTable {
    fn from(dists: BTreeMap<String, Dist>) -> Self {
        // Maps with string keys always encode.
        Self(to_raw_value(&dists).unwrap_or_default())
    }
}

impl Default for StatTable {
    fn default() -> Self {
        BTreeMap::new().into()
    }
}

impl PartialEq for StatTable {
    fn eq(&self, other: &Self) -> bool {
        self.dists() == other.dists()
    }
}
