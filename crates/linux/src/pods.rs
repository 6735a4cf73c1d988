//! IO weights for Kubernetes' QoS classes, which the kubelet leaves equal.
//!
//! The kubelet's top cgroup holds each Guaranteed pod, and one cgroup for each of the other two classes.

use isobench_telemetry::KernelError;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;
use isobench_telemetry::counters::keyed;
use isobench_telemetry::pseudo_file::{entries, name_of};

use crate::cgroup::Cgroup;

/// The top cgroup's name with the systemd driver, and with the cgroupfs driver.
const TOPS: [&str; 2] = ["kubepods.slice", "kubepods"];
/// How a cgroup's name begins, and its weight.
const CLASSES: [(&str, u32); 3] = [("pod", 500), ("burstable", 250), ("besteffort", 50)];

pub fn top(root: &Cgroup) -> Option<Cgroup> {
    TOPS.into_iter().map(|name| root.file(name)).find(|path| path.is_dir()).map(Cgroup::at)
}

/// The top cgroup's children, each with its class's weight and its present weight.
fn members(root: &Cgroup) -> Vec<(Cgroup, u32, u32)> {
    let children = top(root).map(|top| entries(top.path())).unwrap_or_default();
    let member = |cgroup: Cgroup| {
        let name = name_of(cgroup.path());
        let (_, wanted) =
            CLASSES.into_iter().find(|(class, _)| name.trim_start_matches("kubepods-").starts_with(class))?;
        let present = cgroup.get("io.weight").ok().and_then(|text| keyed(&text, "default")?.try_into().ok());
        Some((cgroup, wanted, present.unwrap_or(DEFAULT_WEIGHT)))
    };
    children.into_iter().filter(|path| path.is_dir()).map(Cgroup::at).filter_map(member).collect()
}

/// The cgroups that lack their class's weight. A cgroup that somebody else has weighted is left alone.
pub fn unweighted(root: &Cgroup) -> Vec<(Cgroup, u32)> {
    let lacking = members(root).into_iter().filter(|(.., present)| *present == DEFAULT_WEIGHT);
    lacking.map(|(cgroup, wanted, _)| (cgroup, wanted)).collect()
}

pub fn weigh(root: &Cgroup) -> Result<(), KernelError> {
    for (cgroup, weight) in unweighted(root) {
        if !cgroup.file("io.weight").exists() {
            [root.clone()]
                .into_iter()
                .chain(top(root))
                .try_for_each(|above| above.set("cgroup.subtree_control", "+io"))?;
        }
        // A pod may end at any moment.
        cgroup
            .set("io.weight", format!("default {weight}"))
            .or_else(|error| if cgroup.path().exists() { Err(error) } else { Ok(()) })?;
    }
    Ok(())
}

/// Puts the default weight back, and returns on how many cgroups.
pub(crate) fn unweigh(root: &Cgroup) -> usize {
    let ours = members(root).into_iter().filter(|(_, wanted, present)| wanted == present);
    ours.filter(|(cgroup, ..)| cgroup.set("io.weight", format!("default {DEFAULT_WEIGHT}")).is_ok()).count()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_class_gets_its_weight_under_either_driver_and_a_weight_of_anothers_stays() {
        let names = ["pod1", "burstable", "besteffort", "pod2"];
        for paths in [
            names.map(|name| format!("kubepods/{name}")),
            names.map(|name| format!("kubepods.slice/kubepods-{name}.slice")),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let root = Cgroup::at(folder.path());
            for (path, weight) in paths.iter().zip([100, 100, 100, 7]) {
                fs::create_dir_all(root.file(path)).unwrap();
                fs::write(root.file(path).join("io.weight"), format!("default {weight}")).unwrap();
            }
            let weights = || {
                paths
                    .each_ref()
                    .map(|path| keyed(&root.get(&format!("{path}/io.weight")).unwrap(), "default").unwrap())
            };
            weigh(&root).unwrap();
            assert_eq!(weights(), [500, 250, 50, 7]);
            assert_eq!((unweigh(&root), weights()), (3, [100, 100, 100, 7]));
        }
    }
}
