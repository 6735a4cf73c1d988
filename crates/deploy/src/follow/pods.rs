//! The weight that each of Kubernetes' cgroups gets.

use std::collections::BTreeMap;

use isobench_linux::pods::{self, GUARANTEED};
use isobench_names::pod_uid;

use crate::machine::Machine;

/// A protected pod has ten times the weight of a Guaranteed one, and a background pod a tenth of the default.
pub(super) const PROTECTED: u32 = 10 * GUARANTEED;
pub(super) const BACKGROUND: u32 = 10;

/// What a pod or its namespace has chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodClass {
    Protected,
    Background,
}

/// The pods that have chosen, by their UIDs.
pub type PodClasses = BTreeMap<String, PodClass>;

#[derive(Default)]
pub(super) struct Pods {
    /// The cgroups that have their QoS class's weight.
    pub by_qos: Vec<(String, u32)>,
    pub protected: Vec<String>,
    pub background: Vec<String>,
    pub guaranteed: Vec<String>,
    pub best_effort: Vec<String>,
}

impl Pods {
    pub fn find(machine: &Machine, classes: &PodClasses) -> Self {
        let mut pods = Self::default();
        for (cgroup, uid) in machine.names().iter().filter_map(|(cgroup, _)| Some((cgroup, pod_uid(cgroup)?)))
        {
            match classes.get(&uid) {
                Some(PodClass::Protected) => &mut pods.protected,
                Some(PodClass::Background) => &mut pods.background,
                None if cgroup.contains("besteffort") => &mut pods.best_effort,
                None if cgroup.contains("burstable") => continue,
                None => &mut pods.guaranteed,
            }
            .push(cgroup.clone());
        }
        pods.by_qos = pods::classes(&machine.cgroup(""));
        pods.by_qos.retain(|(cgroup, _)| pod_uid(cgroup).is_none_or(|uid| !classes.contains_key(&uid)));
        pods
    }
}
