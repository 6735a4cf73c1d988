//! Rates, from two snapshots or from the totals since boot. The fields are the keys of `--json`.

use std::collections::HashMap;

use isobench_daemon::DiskReport;
use isobench_diagnosis::UnitLoad;
use isobench_model::iocost::{Model, Qos};
use isobench_model::units::{Bytes, Micros, Seconds};
use isobench_telemetry::block::DiskCounters;
use isobench_telemetry::cgroup::{CgroupCounters, IoCounters};
use isobench_telemetry::cgroup_tree::{self, Node};
use serde::Serialize;

use crate::caps::Cap;
use crate::snapshot::{DiskReading, Snapshot};
use crate::weights::{Listing, largest_of_leaves};

/// A protected cgroup that waits for over `LONG_WAIT` of the time, on a disk that is busy for under `MOSTLY_IDLE`,
/// is held back for nothing. contrib/prometheus/alerts.yml has the same two thresholds.
pub(crate) const LONG_WAIT: f64 = 0.25;
const MOSTLY_IDLE: f64 = 0.5;
/// The root cgroup gets a row once more than this share of a disk's IO is its own.
const ROOT_SHOWN: f64 = 0.5;

#[derive(Clone, Debug, Serialize)]
pub struct Activity {
    /// The time that the rates are over. It is `None` for a copy that does not say how long the machine was up.
    pub seconds: Option<Seconds>,
    pub since_boot: bool,
    pub disks: Vec<DiskActivity>,
    /// What each cgroup of the later snapshot did. One that was not there before has nothing.
    #[serde(skip)]
    pub(crate) growths: Vec<Option<CgroupCounters>>,
}

/// Times are shares of the time that passed.
#[derive(Clone, Debug, Serialize)]
pub struct DiskActivity {
    pub device: String,
    #[serde(skip)]
    pub title: String,
    pub drive: String,
    pub size: Bytes,
    pub scheduler: Option<String>,
    pub enabled: bool,
    pub source: Option<String>,
    pub governor: Option<DiskReport>,
    pub model: Option<Model>,
    pub qos: Option<Qos>,
    /// The vrate in percent.
    pub vrate: Option<f64>,
    pub busy: Option<f64>,
    /// The share of iocost's budget that was used.
    pub usage: Option<f64>,
    pub iops: Option<f64>,
    pub bps: Option<f64>,
    /// Whether the disk was mostly idle while a protected cgroup waited for iocost.
    pub over_throttled: bool,
    pub cgroups: Vec<CgroupActivity>,
    pub caps: Vec<Cap>,
    /// The share of the disk's IO that is in no cgroup but the root.
    pub in_root: Option<f64>,
    /// The mean number of IOs in flight.
    #[serde(skip)]
    pub(crate) depth: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CgroupActivity {
    pub path: String,
    /// A container's, a guest's or a pod's name.
    pub name: Option<String>,
    pub protected: bool,
    pub weight: Option<u32>,
    pub share: Option<f64>,
    pub usage: Option<f64>,
    pub wait: Option<f64>,
    pub debt: Option<f64>,
    pub delay: Option<f64>,
    pub pressure: Option<f64>,
    pub read_bps: Option<f64>,
    pub write_bps: Option<f64>,
    pub iops: Option<f64>,
}

impl Activity {
    pub fn between(earlier: &Snapshot, now: &Snapshot) -> Self {
        let by_inode: HashMap<u64, &Node> = earlier.cgroups.iter().map(|node| (node.inode, node)).collect();
        let growth = |node: &Node| {
            Some(
                node.counters
                    .since(&by_inode.get(&node.inode).filter(|before| before.name == node.name)?.counters),
            )
        };
        Self::over(
            Some((now.at - earlier.at).into()),
            now.cgroups.iter().map(growth).collect(),
            Some(earlier),
            now,
        )
    }

    pub fn since_boot(now: &Snapshot) -> Self {
        Self::over(
            now.uptime,
            now.cgroups.iter().map(|node| Some(node.counters.clone())).collect(),
            None,
            now,
        )
    }

    fn over(
        seconds: Option<Seconds>,
        growths: Vec<Option<CgroupCounters>>,
        earlier: Option<&Snapshot>,
        now: &Snapshot,
    ) -> Self {
        let span = Self { seconds, since_boot: earlier.is_none(), disks: Vec::new(), growths };
        let then = |reading: &DiskReading| match earlier {
            Some(earlier) => {
                earlier.disks.iter().find(|then| then.disk.number == reading.disk.number)?.counters
            }
            None => Some(DiskCounters::default()),
        };
        Self {
            disks: now.disks.iter().map(|reading| span.disk(reading, then(reading), now)).collect(),
            ..span
        }
    }

    /// Gives a row to each unit that the kernel keeps no IO counters for, in place of the row above it. A unit's stall also counts the waits that pressure misses.
    pub fn add_units(&mut self, loads: &[UnitLoad]) {
        for disk in &mut self.disks {
            for UnitLoad { path, name, bytes_per_second, stalled, .. } in
                loads.iter().filter(|load| load.disk == disk.device)
            {
                let holds = |above: &str, below: &str| cgroup_tree::lies_in(below, above);
                if let Some(row) = disk.cgroups.iter_mut().find(|row| row.path == *path) {
                    row.pressure = Some(row.pressure.unwrap_or_default().max(*stalled));
                } else if !disk.cgroups.iter().any(|row| holds(path, &row.path)) {
                    disk.cgroups
                        .retain(|row| row.protected || row.usage.is_some() || !holds(&row.path, path));
                    let (read_bps, write_bps) = (Some(bytes_per_second.0), Some(bytes_per_second.1));
                    disk.cgroups.push(CgroupActivity {
                        path: path.clone(),
                        name: name.clone(),
                        pressure: Some(*stalled),
                        read_bps,
                        write_bps,
                        ..CgroupActivity::default()
                    });
                }
            }
        }
    }

    pub(crate) fn rate(&self, count: Option<u64>) -> Option<f64> {
        Some(count? as f64 / self.seconds?.0)
    }

    fn share(&self, time: Option<Micros>) -> Option<f64> {
        Some(time?.seconds().0 / self.seconds?.0)
    }

    /// The kernel adds to a cgroup's times in steps, so a short reading can catch more time than it lasted.
    fn capped_share(&self, time: Option<Micros>) -> Option<f64> {
        self.share(time).map(|share| share.min(1.0))
    }

    /// Counters that were reset have no growth.
    pub(crate) fn io(&self, index: usize, reading: &DiskReading) -> Option<IoCounters> {
        self.growths.get(index)?.as_ref()?.io_on(reading.disk.number)
    }

    /// The share of the time in which any of a cgroup's tasks waited for IO, on any disk.
    pub(crate) fn stall(&self, index: usize) -> Option<f64> {
        self.capped_share(Some(self.growths[index].as_ref()?.io_pressure?.some))
    }

    /// The root's counters less its children's, and the share of the disk's IO that this is. A child may count one IO
    /// for several of the disk's, or several for one, so the lesser of the shares by IOs and by bytes counts.
    fn roots_own(&self, reading: &DiskReading, nodes: &[Node]) -> Option<(IoCounters, f64)> {
        let whole = self.io(0, reading).filter(|whole| whole.all_ios() > 0 && whole.all_bytes() > 0)?;
        let mut children = (0..nodes.len()).filter(|index| nodes[*index].parent == Some(0));
        let own = children.try_fold(whole, |left, index| Some(left.without(&self.io(index, reading)?)))?;
        Some((
            own,
            (own.all_ios() as f64 / whole.all_ios() as f64)
                .min(own.all_bytes() as f64 / whole.all_bytes() as f64),
        ))
    }

    fn cgroups(
        &self,
        reading: &DiskReading,
        nodes: &[Node],
        roots_own: Option<(IoCounters, f64)>,
    ) -> Vec<CgroupActivity> {
        let is_busy = |io: IoCounters| io.all_ios() > 0 || io.wait > Some(Micros(0));
        let mut listing = Listing::of(nodes, reading, |index| self.io(index, reading).is_some_and(is_busy));
        let roots_own = roots_own
            .filter(|(_, share)| *share > ROOT_SHOWN && !listing.indices.contains(&0))
            .map(|(own, _)| own);
        listing.indices.extend(roots_own.map(|_| 0));
        let [waits, debts, delays] =
            [|io: IoCounters| io.wait, |io: IoCounters| io.in_debt, |io: IoCounters| io.delayed]
                .map(|time| largest_of_leaves(nodes, |index| time(self.io(index, reading)?)));
        let cgroup = |&index: &usize| {
            let (own, weight) = (roots_own.filter(|_| index == 0), reading.weight_of(&nodes[index]));
            let (io, time) = (own.or(self.io(index, reading)), |times: &[Option<Micros>]| {
                self.capped_share(times[index].filter(|_| own.is_none()))
            });
            CgroupActivity {
                path: cgroup_tree::path_of(nodes, index),
                name: None,
                protected: listing.protected[index],
                weight,
                share: weight.filter(|_| reading.heeds_weights()).and(listing.shares[index]),
                usage: self.share(io.and_then(|io| io.usage)),
                wait: time(&waits),
                debt: time(&debts),
                delay: time(&delays),
                pressure: self.stall(index).filter(|_| own.is_none()),
                read_bps: self.rate(io.map(|io| io.bytes.0)),
                write_bps: self.rate(io.map(|io| io.bytes.1)),
                iops: self.rate(io.map(|io| io.all_ios())),
            }
        };
        listing.indices.iter().map(cgroup).collect()
    }

    fn disk(&self, reading: &DiskReading, then: Option<DiskCounters>, now: &Snapshot) -> DiskActivity {
        let (DiskReading { disk, iocost, .. }, nodes) = (reading, &now.cgroups);
        let grown = |count: fn(DiskCounters) -> u64| count(reading.counters?).checked_sub(count(then?));
        // Both counters overstate the busy time: one by whole ticks, and the other where IOs overlap.
        let busy = grown(|all| all.busy_time.0).min(grown(|all| all.io_time.0));
        let (busy, roots_own) = (self.capped_share(busy.map(Micros)), self.roots_own(reading, nodes));
        let mut cgroups = self.cgroups(reading, nodes, roots_own);
        cgroups.iter_mut().for_each(|row| row.name = now.names.label(&row.path).map(str::to_owned));
        let waits = cgroups.iter().any(|cgroup| cgroup.protected && cgroup.wait > Some(LONG_WAIT));
        let cap = |(index, node): (usize, &Node)| {
            let limits = Some(node.limits_on(disk.number)).filter(|limits| !limits.is_empty())?;
            Some(Cap::of(
                cgroup_tree::path_of(nodes, index),
                &now.names,
                &limits,
                self.io(index, reading).zip(self.seconds.map(|seconds| seconds.0)),
            ))
        };
        DiskActivity {
            device: disk.name.clone(),
            title: disk.to_string(),
            drive: reading.drive.model().to_owned(),
            size: disk.size,
            scheduler: reading.scheduler.clone(),
            enabled: reading.is_on(),
            source: reading.source.clone(),
            governor: reading.governor.clone(),
            model: iocost.active().map(|params| params.model),
            qos: iocost.active().map(|params| params.qos),
            vrate: iocost.vrate,
            over_throttled: waits && busy.is_some_and(|busy| busy < MOSTLY_IDLE),
            busy,
            usage: self.share(self.io(0, reading).and_then(|root| root.usage)),
            iops: self.rate(grown(|all| all.ios.0.saturating_add(all.ios.1))),
            bps: self.rate(grown(|all| all.bytes.0.saturating_add(all.bytes.1))),
            cgroups,
            caps: nodes.iter().enumerate().filter_map(cap).collect(),
            in_root: roots_own.map(|(_, share)| share),
            depth: self.share(grown(|all| all.io_time.0).map(Micros)),
        }
    }
}
