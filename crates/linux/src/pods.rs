//! The cgroups of Kubernetes' QoS classes.
//!
//! The kubelet's top cgroup holds each Guaranteed pod, and one cgroup for each of the other two classes.

use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;
use isobench_telemetry::counters::keyed;
use isobench_telemetry::pseudo_file::{entries, name_of};

use crate::cgroup::Cgroup;

/// The top cgroup's name with the systemd driver, and with the cgroupfs driver.
const TOPS: [&str; 2] = ["kubepods.slice", "kubepods"];
/// How the name of a child of the top cgroup begins, and its weight.
const CLASSES: [(&str, u32); 3] = [("pod", GUARANTEED), ("burstable", 250), ("besteffort", 50)];
pub const GUARANTEED: u32 = 500;

pub fn top(root: &Cgroup) -> Option<&'static str> {
    TOPS.into_iter().find(|name| root.file(name).is_dir())
}

/// The paths of the top cgroup's children, each with its class's weight.
pub fn classes(root: &Cgroup) -> Vec<(String, u32)> {
    let Some(top) = top(root) else { return Vec::new() };
    let member = |name: String| {
        let (_, weight) =
            CLASSES.into_iter().find(|(class, _)| name.trim_start_matches("kubepods-").starts_with(class))?;
        Some((format!("{top}/{name}"), weight))
    };
    entries(&root.file(top)).iter().map(|path| name_of(path)).filter_map(member).collect()
}

/// Takes back the weights that release 4afea9f set, and returns on how many cgroups.
pub(crate) fn unweigh(root: &Cgroup) -> usize {
    let files = classes(root).into_iter().map(|(path, weight)| (path + "/io.weight", weight));
    let ours = files.filter(|(file, weight)| {
        root.get(file).is_ok_and(|text| keyed(&text, "default") == Some((*weight).into()))
    });
    ours.filter(|(file, _)| root.set(file, format!("default {DEFAULT_WEIGHT}")).is_ok()).count()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_weights_of_an_earlier_release_go_under_either_driver_and_a_weight_of_anothers_stays() {
        let names = ["pod1", "burstable", "besteffort", "pod2"];
        for paths in [
            names.map(|name| format!("kubepods/{name}")),
            names.map(|name| format!("kubepods.slice/kubepods-{name}.slice")),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let root = Cgroup::at(folder.path());
            for (path, weight) in paths.iter().zip([500, 250, 50, 7]) {
                fs::create_dir_all(root.file(path)).unwrap();
                fs::write(root.file(path).join("io.weight"), format!("default {weight}")).unwrap();
            }
            assert_eq!(unweigh(&root), 3);
            let weights =
                paths.map(|path| keyed(&root.get(&format!("{path}/io.weight")).unwrap(), "default").unwrap());
            assert_eq!(weights, [100, 100, 100, 7]);
        }
    }
}
