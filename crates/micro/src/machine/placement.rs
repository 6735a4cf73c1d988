//! Where a run goes on a machine with several NUMA nodes or kinds of core.

use std::collections::BTreeMap;
use std::path::Path;

use isobench_telemetry::pseudo_file::{entries, name_of, read_number};

use super::read;
use crate::error::MicroError;
use crate::result::CoreKind;
use crate::settings::Settings;

pub struct Layout {
    /// Each node's CPUs.
    nodes: BTreeMap<usize, Vec<usize>>,
    /// Each CPU's kind of core. The map is empty where all cores are alike.
    kinds: BTreeMap<usize, CoreKind>,
}

/// Reads a list in the kernel's form, such as `0-3,8`.
fn cpu_list(path: &Path) -> Option<Vec<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    Some(read(path)?.split(',').filter_map(range).flatten().collect())
}

impl Layout {
    /// `devices` is sysfs's folder of that name.
    pub fn read(devices: &Path) -> Self {
        let nodes = entries(&devices.join("system/node")).into_iter().filter_map(|node| {
            Some((name_of(&node).strip_prefix("node")?.parse().ok()?, cpu_list(&node.join("cpulist"))?))
        });
        let kinds = Self::by_counters(devices).unwrap_or_else(|| Self::by_capacity(devices));
        Self { nodes: nodes.collect(), kinds }
    }

    /// Intel's hybrid CPUs have a unit of performance counters for each kind.
    fn by_counters(devices: &Path) -> Option<BTreeMap<usize, CoreKind>> {
        let cpus_of = |unit: &str, kind| {
            Some(cpu_list(&devices.join(unit).join("cpus"))?.into_iter().map(move |cpu| (cpu, kind)))
        };
        let performance = cpus_of("cpu_core", CoreKind::Performance)?;
        Some(performance.chain(cpus_of("cpu_atom", CoreKind::Efficiency)?).collect())
    }

    fn by_capacity(devices: &Path) -> BTreeMap<usize, CoreKind> {
        let capacities = entries(&devices.join("system/cpu")).into_iter().filter_map(|cpu| {
            Some((
                name_of(&cpu).strip_prefix("cpu")?.parse().ok()?,
                read_number(cpu.join("cpu_capacity")).ok()?,
            ))
        });
        let capacities: BTreeMap<usize, u64> = capacities.collect();
        let (least, most) = (capacities.values().min(), capacities.values().max());
        let kind = |capacity| match Some(capacity) {
            capacity if capacity == most => CoreKind::Performance,
            capacity if capacity == least => CoreKind::Efficiency,
            _ => CoreKind::Middle,
        };
        capacities.iter().filter(|_| least != most).map(|(cpu, capacity)| (*cpu, kind(capacity))).collect()
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len().max(1)
    }

    pub fn node_of(&self, cpu: usize) -> Option<usize> {
        self.nodes.iter().find(|(_, cpus)| cpus.contains(&cpu)).map(|(node, _)| *node)
    }

    pub fn kind_of(&self, cpu: usize) -> Option<CoreKind> {
        self.kinds.get(&cpu).copied()
    }

    /// The CPU to measure on, and all that the run uses.
    pub fn choose(
        &self,
        settings: &Settings,
        mut cpus: Vec<usize>,
    ) -> Result<(usize, Vec<usize>), MicroError> {
        if let Some(cpu) = settings.cpu.filter(|cpu| !cpus.contains(cpu)) {
            return Err(MicroError::Cpu { cpu, allowed: cpus });
        }
        if let Some(node) = settings.node {
            if !self.nodes.contains_key(&node) {
                return Err(MicroError::Node { node, known: self.nodes.keys().copied().collect() });
            }
            // Memory is remote if the named CPU is on another node, or if the node has no CPUs.
            let home = settings.cpu.map_or(Some(node), |cpu| self.node_of(cpu));
            if cpus.iter().any(|cpu| self.node_of(*cpu) == home) {
                cpus.retain(|cpu| self.node_of(*cpu) == home);
            }
        }
        if let Some(kind) = settings.core {
            cpus.retain(|cpu| self.kind_of(*cpu) == Some(kind));
            if cpus.is_empty() {
                return Err(MicroError::Core(kind.name()));
            }
        }
        Ok((settings.cpu.or(cpus.first().copied()).unwrap_or_default(), cpus))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const CPUS: [usize; 4] = [0, 1, 2, 3];

    fn layout(files: &[(&str, &str)]) -> Layout {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        Layout::read(root.path())
    }

    fn chosen(layout: &Layout, keys: &str) -> Result<(usize, Vec<usize>), String> {
        let settings =
            serde_json::from_str(&format!(r#"{{"benches": [], "rounds": 5, "quick": false, {keys}}}"#));
        layout.choose(&settings.unwrap(), CPUS.to_vec()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_node_brings_its_cpus_unless_another_is_named_or_it_has_none() {
        let lists = [
            ("system/node/node0/cpulist", "0,2"),
            ("system/node/node1/cpulist", "1,3-3"),
            ("system/node/node4/cpulist", ""),
        ];
        let layout = layout(&lists);
        assert_eq!(chosen(&layout, r#""node": 1"#), Ok((1, vec![1, 3])));
        assert_eq!(chosen(&layout, r#""node": 1, "cpu": 2"#), Ok((2, vec![0, 2])));
        assert_eq!(chosen(&layout, r#""node": 4"#), Ok((0, CPUS.to_vec())));
        assert!(chosen(&layout, r#""node": 2"#).unwrap_err().contains("[0, 1, 4]"));
    }

    #[test]
    fn kinds_of_core_come_from_intels_lists_or_from_capacities_that_differ() {
        let intel = layout(&[("cpu_core/cpus", "0-1"), ("cpu_atom/cpus", "2-3")]);
        assert_eq!(chosen(&intel, r#""core": "efficiency""#), Ok((2, vec![2, 3])));
        let names = CPUS.map(|cpu| format!("system/cpu/cpu{cpu}/cpu_capacity"));
        let with = |values: [&str; 4]| layout(&CPUS.map(|cpu| (names[cpu].as_str(), values[cpu])));
        let arm = with(["400", "400", "800", "1024"]);
        assert_eq!(
            CPUS.map(|cpu| arm.kind_of(cpu).unwrap().name()),
            ["efficiency", "efficiency", "middle", "performance"]
        );
        assert!(chosen(&with(["1024"; 4]), r#""core": "performance""#).unwrap_err().contains("--core"));
    }
}
