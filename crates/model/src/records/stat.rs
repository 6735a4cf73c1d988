//! A cgroup's use of resources over time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::dist::{Dist, ReadWrite};
use crate::sample::SomeFull;

/// Utilisations and pressures are fractions; counters are rates per second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceStat {
    pub cpu_util: Dist,
    pub cpu_sys: Dist,
    pub mem_bytes: Dist,
    /// resctl-bench did not record swap before 2.2.
    #[serde(default)]
    pub swap_bytes: Dist,
    pub io_util: Dist,
    pub io_bps: ReadWrite<Dist>,
    pub psi_cpu: Dist,
    pub psi_mem: SomeFull<Dist>,
    pub psi_io: SomeFull<Dist>,
    pub mem_stat: StatTable,
    pub io_stat: StatTable,
    /// Only the root cgroup has these statistics.
    pub vmstat: StatTable,
}

/// A distribution for each of the kernel's statistics, by the kernel's name for it.
pub type StatTable = BTreeMap<String, Dist>;
