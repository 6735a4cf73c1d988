//! isobench's own cgroups. Workloads run only here, and nothing outside is moved or killed.

use isobench_linux::cgroup::{Cgroup, OUR_DIRECTORY, OUR_SCOPE};
use isobench_linux::systemd;
use isobench_model::scenario::{Role, Setup};
use isobench_model::units::Bytes;
use isobench_telemetry::KernelError;
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;

use crate::site::HostSite;

#[derive(Clone)]
pub(crate) struct Tree {
    pub root: Cgroup,
    pub top: Cgroup,
    /// Holds the service and the IO generator.
    pub workload: Cgroup,
    /// Holds the neighbours.
    pub system: Cgroup,
    pub balloon: Cgroup,
    is_scope: bool,
}

impl Tree {
    /// On a host this process moves in too, so that emptying the tree ends all of isobench's parts.
    pub fn create(host: Option<HostSite>) -> Result<Self, KernelError> {
        let root = Cgroup::at(MOUNT_POINT);
        let top = match host {
            Some(HostSite { systemd: true, .. }) => Cgroup::at(root.file(OUR_SCOPE)),
            _ => root.child(OUR_DIRECTORY)?,
        };
        if host.is_some() {
            top.bare_child("rig")?.enter()?;
        }
        Ok(Self {
            workload: top.child("workload")?,
            system: top.child("system")?,
            balloon: top.child("balloon")?,
            is_scope: host.is_some_and(|host| host.systemd),
            top,
            root,
        })
    }

    pub fn parent_for(&self, role: Role) -> &Cgroup {
        match role {
            Role::Protected => &self.workload,
            Role::Neighbour => &self.system,
        }
    }

    pub fn configure(&self, setup: &Setup) -> Result<(), KernelError> {
        let &Setup { enforce, shares, protected, leak_limit, .. } = setup;
        let weight = |enforced, weight| if enforced { weight } else { DEFAULT_WEIGHT };
        for (cgroup, weights) in [(&self.workload, shares.protected), (&self.system, shares.neighbours)] {
            cgroup.set("cpu.weight", weight(enforce.cpu, weights.cpu))?;
            if cgroup.file("io.weight").exists() {
                cgroup.set("io.weight", weight(enforce.io, weights.io))?;
            }
        }
        let high = leak_limit.filter(|_| enforce.mem);
        self.system.set("memory.high", high.map_or("max".to_owned(), |high| high.0.to_string()))?;
        // Ancestors cap protection, and what they have beyond their children's would reach the hog.
        let low = if enforce.mem { protected.0 } else { 0 };
        let page = rustix::param::page_size() as u64;
        if self.is_scope && self.top.get("memory.low")? != (low / page * page).to_string() {
            systemd::protect_our_scope(Bytes(low))?;
        }
        self.top.set("memory.low", low)?;
        self.workload.set("memory.low", low)
    }
}
