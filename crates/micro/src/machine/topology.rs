//! Cores and caches, from sysfs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use isobench_model::parse;
use isobench_model::units::Bytes;
use isobench_telemetry::pseudo_file::{entries, read_number};

use super::{CPUS, read};
use crate::result::Cache;

/// The folder that holds `cpu0` and the rest.
pub struct Topology(PathBuf);

impl Topology {
    pub fn of_machine() -> Self {
        Self(CPUS.into())
    }

    /// A CPU of another core, in the same package if there is one.
    pub fn partner_of(&self, cpu: usize, allowed: &[usize]) -> Option<usize> {
        let fact = |cpu: usize, name: &str| read(self.0.join(format!("cpu{cpu}/topology/{name}")));
        let shares = |other: usize, name| fact(cpu, name).is_some_and(|ours| Some(ours) == fact(other, name));
        let others =
            allowed.iter().copied().filter(|other| *other != cpu && !shares(*other, "thread_siblings_list"));
        others.min_by_key(|other| !shares(*other, "physical_package_id"))
    }

    /// The caches that hold data, from the first level on.
    pub fn caches_of(&self, cpu: usize) -> Vec<Cache> {
        self.caches_and_sharers(cpu).into_iter().map(|(cache, _)| cache).collect()
    }

    /// All the last-level cache that `cpus` have between them; zero if the kernel does not say.
    pub fn last_level_of(&self, cpus: &[usize]) -> Bytes {
        let lasts = cpus.iter().filter_map(|cpu| self.caches_and_sharers(*cpu).pop());
        let distinct: BTreeMap<_, _> = lasts.map(|(cache, sharers)| (sharers, cache.size)).collect();
        distinct.into_values().fold(Bytes(0), |sum, size| sum + size)
    }

    fn caches_and_sharers(&self, cpu: usize) -> Vec<(Cache, Option<String>)> {
        let describe = |index: PathBuf| {
            read(index.join("type")).filter(|kind| kind != "Instruction")?;
            let cache = Cache {
                level: read_number(index.join("level")).ok()?,
                size: parse::size(&read(index.join("size"))?).ok()?,
                line: Bytes(read_number(index.join("coherency_line_size")).ok()?),
            };
            Some((cache, read(index.join("shared_cpu_list"))))
        };
        let mut caches: Vec<_> =
            entries(&self.0.join(format!("cpu{cpu}/cache"))).into_iter().filter_map(describe).collect();
        caches.sort_by_key(|(cache, _)| cache.level);
        caches
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Two packages of two cores, each with two threads that are numbered side by side.
    fn two_sockets(root: &std::path::Path) -> Topology {
        for cpu in 0..8 {
            let put = |name: String, text: String| {
                let path = root.join(format!("cpu{cpu}/{name}"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text + "\n").unwrap();
            };
            let (core, package) = (format!("{}-{}", cpu & !1, cpu | 1), format!("{}-{}", cpu & !3, cpu | 3));
            put("topology/thread_siblings_list".into(), core.clone());
            put("topology/physical_package_id".into(), (cpu / 4).to_string());
            let caches = [
                ["1", "Data", "48K", &core],
                ["1", "Instruction", "32K", &core],
                ["3", "Unified", "20480K", &package],
            ];
            for (index, values) in caches.into_iter().enumerate() {
                let names = ["level", "type", "size", "shared_cpu_list", "coherency_line_size"];
                for (name, value) in names.into_iter().zip(values.into_iter().chain(["64"])) {
                    put(format!("cache/index{index}/{name}"), value.to_owned());
                }
            }
        }
        Topology(root.to_owned())
    }

    #[test]
    fn the_partner_is_on_another_core_and_near_if_it_can_be() {
        let root = tempfile::tempdir().unwrap();
        let topology = two_sockets(root.path());
        assert_eq!(topology.partner_of(4, &[0, 1, 2, 3, 4, 5, 6, 7]), Some(6));
        assert_eq!(topology.partner_of(4, &[0, 4, 5]), Some(0));
        assert_eq!(topology.partner_of(4, &[4, 5]), None);
        assert_eq!(topology.partner_of(20, &[20, 21]), Some(21));
    }

    #[test]
    fn a_shared_cache_counts_once() {
        let root = tempfile::tempdir().unwrap();
        let topology = two_sockets(root.path());
        let sizes: Vec<_> = topology.caches_of(0).iter().map(|cache| cache.size).collect();
        assert_eq!(sizes, [Bytes::kib(48), Bytes::mib(20)]);
        assert_eq!(topology.last_level_of(&[0, 1, 2, 7]), Bytes::mib(40));
        assert_eq!(topology.last_level_of(&[20]), Bytes(0));
    }
}
