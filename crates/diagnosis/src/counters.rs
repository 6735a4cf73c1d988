//! The counters of the disks, the cgroups and swap, which are read before and after the threads are watched.

use std::collections::HashMap;
use std::path::Path;

use isobench_model::dist::ReadWrite;
use isobench_model::kernel_stats::{StatFile, UNWRITTEN};
use isobench_model::units::{Bytes, Micros};
use isobench_telemetry::block::{Disk, DiskCounters};
use isobench_telemetry::cgroup::CgroupCounters;
use isobench_telemetry::cgroup_tree::{self, Node, Scope};
use isobench_telemetry::counters::{Pressure, keyed};
use isobench_telemetry::memory::{Meminfo, VMSTAT};
use isobench_telemetry::pseudo_file::{self, under};
use isobench_telemetry::stack::Stack;
use isobench_telemetry::swap;

use crate::observation::{Counters, DiskLoad, Limit, LimitKind, Observation};

pub(crate) struct Totals {
    disks: Vec<(Disk, DiskCounters)>,
    cgroups: Vec<Node>,
    swapped_pages: ReadWrite<u64>,
}

fn seconds(time: Option<Micros>) -> f64 {
    time.map_or(0.0, |time| time.seconds().0)
}

fn unwritten(node: &Node) -> f64 {
    UNWRITTEN.iter().filter_map(|key| StatFile::Memory.pick(&node.counters.memory_stat, key)).sum::<u64>()
        as f64
}

impl Totals {
    pub fn read(root: &Path) -> Self {
        let disks: Vec<_> = Disk::all(root)
            .into_iter()
            .filter_map(|disk| disk.counters().map(|counters| (disk, counters)))
            .collect();
        let vmstat = pseudo_file::read(under(root, VMSTAT)).unwrap_or_default();
        let [read, written] = ["pswpin", "pswpout"].map(|key| keyed(&vmstat, key).unwrap_or_default());
        let numbers: Vec<_> = disks.iter().map(|(disk, _)| disk.number).collect();
        Self {
            cgroups: cgroup_tree::read(root, &numbers, Scope::All),
            disks,
            swapped_pages: ReadWrite(read, written),
        }
    }

    /// Fills in what has changed since `earlier`, which was `seen.seconds` ago.
    pub fn add_to(&self, seen: &mut Observation, earlier: &Self, root: &Path) {
        let page = rustix::param::page_size() as f64;
        seen.memory = Meminfo::under(root).map_or(Bytes(0), |memory| memory.total);
        seen.swapped = ReadWrite::from_fn(|way| {
            self.swapped_pages.get(way).saturating_sub(*earlier.swapped_pages.get(way)) as f64 * page
        });
        let swaps: Vec<Stack> =
            swap::areas(root).iter().filter_map(|area| Stack::holding(root, &area.path).ok()).collect();
        for (disk, now) in &self.disks {
            let Some((_, then)) = earlier.disks.iter().find(|(known, _)| known.number == disk.number) else {
                continue;
            };
            let grown = |count: &dyn Fn(&DiskCounters) -> u64| count(now).saturating_sub(count(then)) as f64;
            let io_time = grown(&|all| all.io_time.0) / 1e6;
            seen.disks.push(DiskLoad {
                name: disk.name.clone(),
                bytes: ReadWrite::from_fn(|way| grown(&|all| *all.bytes.get(way))),
                ios: ReadWrite::from_fn(|way| grown(&|all| *all.ios.get(way))),
                // Both counters overstate the busy time: one by whole ticks, and the other where IOs overlap.
                busy: (grown(&|all| all.busy_time.0) / 1e6).min(io_time).min(seen.seconds),
                io_time,
                has_swap: swaps.iter().any(|stack| stack.is_on(disk)),
            });
        }

        let nodes = &self.cgroups;
        let before: HashMap<u64, &Node> = earlier.cgroups.iter().map(|node| (node.inode, node)).collect();
        // A cgroup that was made meanwhile has done all of its totals since.
        let growth = |node: &Node| {
            before
                .get(&node.inode)
                .map_or_else(|| node.counters.clone(), |then| node.counters.since(&then.counters))
        };
        let places: HashMap<String, usize> =
            (0..nodes.len()).map(|index| (cgroup_tree::path_of(nodes, index), index)).collect();
        for (party, tally) in &mut seen.parties {
            let Some(&index) = places.get(&party.cgroup) else { continue };
            for above in std::iter::successors(Some(index), |index| nodes[*index].parent) {
                let kinds = self.limits_met(&nodes[above], &growth(&nodes[above]), seen.seconds);
                tally.limits.extend(
                    kinds.into_iter().map(|kind| Limit { cgroup: cgroup_tree::path_of(nodes, above), kind }),
                );
            }
            if party.program.is_some() {
                continue;
            }
            let (node, grown) = (&nodes[index], growth(&nodes[index]));
            let on_disks =
                || self.disks.iter().filter_map(|(disk, _)| Some((disk, grown.io_on(disk.number)?)));
            let stalled = |pressure: Option<Pressure>| pressure.map(|pressure| pressure.some.seconds().0);
            tally.cpu = tally.cpu.max(seconds(grown.cpu));
            tally.counters = Some(Counters {
                io_pressure: stalled(grown.io_pressure),
                memory_pressure: stalled(grown.memory_pressure),
                cpu_pressure: stalled(grown.cpu_pressure),
                io: node.weight.map(|_| {
                    on_disks()
                        .map(|(disk, io)| {
                            (disk.name.clone(), ReadWrite(io.bytes.0 as f64, io.bytes.1 as f64))
                        })
                        .collect()
                }),
                iocost_wait: on_disks().map(|(_, io)| seconds(io.wait)).fold(0.0, f64::max),
                flushed: before.get(&node.inode).map_or(0.0, |then| unwritten(then)) - unwritten(node),
                io_weight: node.weight,
            });
        }
    }

    fn limits_met(&self, node: &Node, grown: &CgroupCounters, length: f64) -> Vec<LimitKind> {
        let mut all = Vec::new();
        for (disk, _) in &self.disks {
            let is_reached = |(key, value): &(&str, u64)| {
                grown.io_on(disk.number).is_some_and(|io| io.reaches(key, *value, length))
            };
            let reached = node.limits_on(disk.number).into_iter().find(is_reached);
            all.extend(reached.map(|(key, value)| LimitKind::IoMax {
                disk: disk.name.clone(),
                key: key.to_owned(),
                value,
            }));
        }
        all.extend((seconds(grown.throttled) > 0.0).then(|| LimitKind::CpuQuota(seconds(grown.throttled))));
        all.extend((grown.memory_limit_hits > Some(0)).then_some(LimitKind::Memory));
        all
    }
}
