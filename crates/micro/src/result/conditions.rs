//! What the machine was like.

use std::collections::BTreeMap;

use isobench_model::units::Bytes;
use serde::{Deserialize, Serialize};

/// What the kernel did not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub cpu: Option<String>,
    pub architecture: String,
    pub kernel: String,
    /// The CPUs that the run was allowed.
    pub cpus: Vec<usize>,
    /// Where the measuring thread ran.
    pub pinned_cpu: usize,
    /// Where the measuring thread's partner ran, on another core.
    pub partner_cpu: Option<usize>,
    pub numa_nodes: usize,
    /// The NUMA node that `--node` bound all memory to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_node: Option<usize>,
    /// The pinned CPU's NUMA node, on a machine with several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_node: Option<usize>,
    /// The pinned CPU's kind of core, on a machine with several kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub core_kind: Option<CoreKind>,
    pub governor: Option<String>,
    pub smt: Option<bool>,
    /// The share of the watched samples in which the core's other hardware thread was busy.
    pub shared_core: Option<f64>,
    /// The hypervisor's name, or `None` on bare metal.
    pub hypervisor: Option<String>,
    pub clocksource: Option<String>,
    /// The transparent huge page mode.
    pub huge_pages: Option<String>,
    /// The state of each vulnerability, without those that do not affect this CPU.
    pub mitigations: BTreeMap<String, String>,
    /// The kernel's word on the pinned CPU's data caches, from the first level on.
    pub caches: Vec<Cache>,
    pub memory: Bytes,
    /// The bytes a second that DMI implies, if each module has a channel to itself.
    pub memory_peak: Option<Bytes>,
    /// The type of the filesystem that the file benchmarks ran on.
    pub filesystem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CoreKind {
    Performance,
    Middle,
    Efficiency,
}

impl CoreKind {
    pub const ALL: [Self; 3] = [Self::Performance, Self::Middle, Self::Efficiency];

    pub fn name(self) -> &'static str {
        match self {
            Self::Performance => "performance",
            Self::Middle => "middle",
            Self::Efficiency => "efficiency",
        }
    }
}

impl Conditions {
    /// Not all remote filesystems count what they fetch and send.
    pub fn has_remote_files(&self) -> bool {
        let starts = ["nfs", "cifs", "smb", "ceph", "lustre", "9p", "virtiofs", "fuse"];
        self.filesystem
            .as_ref()
            .is_some_and(|name| name != "fuseblk" && starts.iter().any(|start| name.starts_with(start)))
    }

    /// The names of the vulnerabilities that the kernel mitigates, and of those that it does not.
    pub fn vulnerabilities(&self) -> [Vec<&str>; 2] {
        [true, false].map(|is_mitigated| {
            let states =
                self.mitigations.iter().filter(|(_, state)| state.contains("Mitigation") == is_mitigated);
            states.map(|(name, _)| name.as_str()).collect()
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cache {
    pub level: u32,
    pub size: Bytes,
    pub line: Bytes,
}
