//! Rates, from two snapshots or from the totals since boot. The fields are the keys of `--json`.

use std::collections::HashMap;

use isobench_model::iocost::{Model, Qos};
use isobench_model::units::{Bytes, Micros, Seconds};
use isobench_telemetry::block::DiskCounters;
use isobench_telemetry::cgroup::IoCounters;
use isobench_telemetry::cgroup_tree::{self, Node};
use serde::Serialize;

use crate::snapshot::{DiskReading, Snapshot};
use crate::weights::Listing;

/// A protected cgroup that waits for over `LONG_WAIT` of the time, on a disk that is busy for under `MOSTLY_IDLE`,
/// is held back for nothing. contrib/prometheus/alerts.yml has the same two thresholds.
const LONG_WAIT: f64 = 0.25;
const MOSTLY_IDLE: f64 = 0.5;

#[derive(Clone, Debug, Serialize)]
pub struct Activity {
    /// The time that the rates are over. It is `None` for a copy that does not say how long the machine was up.
    pub seconds: Option<Seconds>,
    pub since_boot: bool,
    pub disks: Vec<DiskActivity>,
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
}

#[derive(Clone, Debug, Serialize)]
pub struct CgroupActivity {
    pub path: String,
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
        let by_inode = earlier.cgroups.iter().map(|node| (node.inode, node)).collect();
        Span { earlier: Some((earlier, by_inode)), seconds: Some((now.at - earlier.at).into()) }.activity(now)
    }

    pub fn since_boot(now: &Snapshot) -> Self {
        Span { earlier: None, seconds: now.uptime }.activity(now)
    }
}

struct Span<'a> {
    earlier: Option<(&'a Snapshot, HashMap<u64, &'a Node>)>,
    seconds: Option<Seconds>,
}

/// What a cgroup did in a span.
#[derive(Clone, Copy, Default)]
struct Growth {
    io: IoCounters,
    pressure: Option<Micros>,
}

impl Span<'_> {
    fn activity(&self, now: &Snapshot) -> Activity {
        let disks = now.disks.iter().map(|reading| self.disk(reading, &now.cgroups)).collect();
        Activity { seconds: self.seconds, since_boot: self.earlier.is_none(), disks }
    }

    fn rate(&self, count: Option<u64>) -> Option<f64> {
        Some(count? as f64 / self.seconds?.0)
    }

    fn share(&self, time: Option<Micros>) -> Option<f64> {
        Some(time?.seconds().0 / self.seconds?.0)
    }

    /// A cgroup that was not there before, or whose counters were reset, has no growth.
    fn growth(&self, node: &Node, reading: &DiskReading) -> Option<Growth> {
        let counters = match &self.earlier {
            Some((_, by_inode)) => &node
                .counters
                .since(&by_inode.get(&node.inode).filter(|before| before.name == node.name)?.counters),
            None => &node.counters,
        };
        Some(Growth {
            io: counters.io_on(reading.disk.number)?,
            pressure: counters.io_pressure.map(|stalled| stalled.some),
        })
    }

    fn disk(&self, reading: &DiskReading, nodes: &[Node]) -> DiskActivity {
        let DiskReading { disk, iocost, .. } = reading;
        let then = match &self.earlier {
            Some((earlier, _)) => earlier
                .disks
                .iter()
                .find(|then| then.disk.number == disk.number)
                .and_then(|then| then.counters),
            None => Some(DiskCounters::default()),
        };
        let grown = |count: fn(DiskCounters) -> u64| count(reading.counters?).checked_sub(count(then?));
        // Both counters overstate the busy time: one by whole ticks, and the other where IOs overlap.
        let busy = grown(|all| all.busy_time.0).min(grown(|all| all.io_time.0));
        let busy = self.share(busy.map(Micros)).map(|busy| busy.min(1.0));

        let growths: Vec<Option<Growth>> = nodes.iter().map(|node| self.growth(node, reading)).collect();
        let is_busy = |Growth { io, .. }: Growth| io.ios.0 > 0 || io.ios.1 > 0 || io.wait > Some(Micros(0));
        let listing = Listing::of(nodes, disk.number, |index| growths[index].is_some_and(is_busy));
        // The kernel adds to these counters in steps, so a short reading can catch more time than it lasted.
        let capped_share = |time| self.share(time).map(|share| share.min(1.0));
        let cgroup = |&index: &usize| {
            let (growth, weight) = (growths[index], nodes[index].weight_on(disk.number));
            let (Growth { io, pressure }, count) =
                (growth.unwrap_or_default(), |count| self.rate(growth.and(Some(count))));
            CgroupActivity {
                path: cgroup_tree::path_of(nodes, index),
                protected: listing.protected[index],
                weight,
                share: weight.filter(|_| reading.is_on()).and(listing.shares[index]),
                usage: self.share(io.usage),
                wait: capped_share(io.wait),
                debt: capped_share(io.in_debt),
                delay: capped_share(io.delayed),
                pressure: capped_share(pressure),
                read_bps: count(io.bytes.0),
                write_bps: count(io.bytes.1),
                iops: count(io.ios.0.saturating_add(io.ios.1)),
            }
        };
        let cgroups: Vec<_> = listing.indices.iter().map(cgroup).collect();
        let waits = cgroups.iter().any(|cgroup| cgroup.protected && cgroup.wait > Some(LONG_WAIT));
        DiskActivity {
            device: disk.name.clone(),
            title: disk.to_string(),
            drive: reading.drive.model().to_owned(),
            size: disk.size,
            scheduler: reading.scheduler.clone(),
            enabled: reading.is_on(),
            source: reading.source.clone(),
            model: iocost.active().map(|params| params.model),
            qos: iocost.active().map(|params| params.qos),
            vrate: iocost.vrate,
            over_throttled: waits && busy.is_some_and(|busy| busy < MOSTLY_IDLE),
            busy,
            usage: self.share(growths.first().and_then(|root| root.as_ref()?.io.usage)),
            iops: self.rate(grown(|all| all.ios.0.saturating_add(all.ios.1))),
            bps: self.rate(grown(|all| all.bytes.0.saturating_add(all.bytes.1))),
            cgroups,
        }
    }
}
