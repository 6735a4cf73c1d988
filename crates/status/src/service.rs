//! The services that are meant to be protected: those of the deployment, and any other cgroup with a raised weight.

use std::collections::{BTreeSet, HashMap};

use isobench_deploy::Whereabouts;
use isobench_telemetry::cgroup_tree::{DEFAULT_WEIGHT, lies_in, path_of};

use crate::snapshot::{DiskReading, Snapshot};
use crate::weights::{favoured, lineage};

pub(crate) struct Service {
    pub path: String,
    /// Its name, if it is a container, a guest or a pod.
    label: Option<String>,
    /// The followed target that stands for it.
    target: Option<String>,
    /// The index of its cgroup. A service that does not run has none.
    pub index: Option<usize>,
    pub is_deployed: bool,
}

impl Service {
    pub fn all_on(machine: &Snapshot) -> Vec<Self> {
        let nodes = &machine.cgroups;
        let is_service =
            |path| machine.protection().is_some_and(|protection| protection.request.services.contains(path));
        let mut all = Vec::new();
        let indices = (0..nodes.len()).filter(|_| machine.protection().is_some());
        let places: HashMap<String, usize> = indices.map(|index| (path_of(nodes, index), index)).collect();
        for (unit, whereabouts) in machine.units().filter(|(unit, _)| is_service(&unit.path)) {
            let target = unit.path.followed().map(ToString::to_string);
            match whereabouts {
                Whereabouts::Running(paths) | Whereabouts::Leaving(paths) => {
                    all.extend(paths.iter().map(|path| Self {
                        path: path.clone(),
                        label: machine.names.label(path).map(str::to_owned),
                        target: target.clone(),
                        index: places.get(path).copied(),
                        is_deployed: true,
                    }))
                }
                _ => all.push(Self {
                    path: unit.path.to_string(),
                    label: target.clone(),
                    target,
                    index: None,
                    is_deployed: true,
                }),
            }
        }

        let mut raised = BTreeSet::new();
        for reading in machine.all_disks() {
            // A raised io.weight shows what was meant, even where it does not count.
            let marks = favoured(nodes, |node| {
                reading
                    .weight_of(node)
                    .max(node.weight_on(reading.disk.number).filter(|weight| *weight > DEFAULT_WEIGHT))
            });
            raised.extend((0..nodes.len()).filter(|index| marks[*index]));
        }
        let set_up: Vec<String> = machine
            .protection()
            .iter()
            .flat_map(|protection| &protection.units)
            .map(|unit| unit.path.to_string())
            .collect();
        for index in raised {
            let path = path_of(nodes, index);
            let is_named = |above| {
                all.iter()
                    .take_while(|service| service.is_deployed)
                    .any(|service| service.index == Some(above))
            };
            let is_elsewhere = machine.units().any(|(unit, _)| unit.path.has_name(&nodes[index].name));
            if !set_up.contains(&path) && !is_elsewhere && !lineage(nodes, index).any(is_named) {
                let label = machine.names.label(&path).map(str::to_owned);
                all.push(Self { path, label, target: None, index: Some(index), is_deployed: false });
            }
        }
        all
    }

    pub fn name(&self) -> &str {
        self.label.as_deref().or(self.path.rsplit('/').next()).unwrap_or_default()
    }

    pub fn lies_in(&self, cgroup: &str) -> bool {
        let name = cgroup.rsplit('/').next().unwrap_or_default();
        let is_instance =
            name.split_once("@.").is_some_and(|(stem, _)| self.name().starts_with(&format!("{stem}@")));
        is_instance || lies_in(&self.path, cgroup) || self.target.as_deref() == Some(cgroup)
    }

    /// The service's IOs on a disk since it began.
    pub fn ios_on(&self, reading: &DiskReading, machine: &Snapshot) -> u64 {
        let io = self.index.and_then(|index| machine.cgroups[index].counters.io_on(reading.disk.number));
        io.map_or(0, |io| io.all_ios())
    }

    /// Whether `protect` found the service's data on this disk.
    pub fn has_data_on(&self, reading: &DiskReading, machine: &Snapshot) -> bool {
        let mut uses = machine.protection().into_iter().flat_map(|protection| &protection.uses);
        uses.any(|used| {
            self.lies_in_unit(&used.unit)
                && used.disk.find_in(std::slice::from_ref(&reading.disk), true).is_some()
        })
    }

    fn lies_in_unit(&self, name: &str) -> bool {
        self.name() == name
            || self.target.as_deref() == Some(name)
            || (name.contains("@.") && self.lies_in(name))
    }

    pub fn uses(&self, reading: &DiskReading, machine: &Snapshot) -> bool {
        self.ios_on(reading, machine) > 0 || self.has_data_on(reading, machine)
    }

    /// The name of the control that favours the service on a disk.
    pub fn control_on(&self, reading: &DiskReading, machine: &Snapshot) -> Option<&'static str> {
        let node = self.index.map(|index| &machine.cgroups[index]);
        let has_target = node
            .is_some_and(|node| node.limits_on(reading.disk.number).iter().any(|(key, _)| *key == "target"));
        let is_raised = node.is_none_or(|node| reading.weight_of(node) > Some(DEFAULT_WEIGHT));
        match reading.limit_control() {
            _ if reading.is_on() && reading.is_governed() => Some("the governor"),
            _ if reading.is_on() => Some("iocost"),
            _ if reading.goes_by_bfq() && is_raised => Some("BFQ"),
            Some(control) if self.is_deployed => Some(control),
            _ => has_target.then_some("io.latency"),
        }
    }
}
