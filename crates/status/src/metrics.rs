//! One snapshot in Prometheus's text format. It holds counters, and leaves the rates to Prometheus.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fmt::{self, Write};

use isobench_daemon::{DiskReport, State};
use isobench_diagnosis::Cause;
use isobench_document::printable;
use isobench_governor::{Kind as IoKind, Mode, Reason};
use isobench_model::dist::Direction;
use isobench_model::iocost::Model;
use isobench_model::units::Micros;
use isobench_names::{Names, Owner};
use isobench_telemetry::cgroup::IoCounters;
use isobench_telemetry::cgroup_tree;
use serde::Serialize;

use crate::health::Health;
use crate::mistake::{Kind, Verdict};
use crate::snapshot::{DiskReading, Snapshot};
use crate::weights::{Listing, largest_of_leaves, lineage};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

#[derive(Default, Serialize)]
pub struct Metrics {
    metrics: Vec<Family>,
}

#[derive(Serialize)]
struct Family {
    name: String,
    help: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    samples: Vec<Sample>,
}

#[derive(Serialize)]
struct Sample {
    #[serde(serialize_with = "as_map")]
    labels: Labels,
    value: f64,
}

fn as_map<S: serde::Serializer>(labels: &Labels, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(labels.iter().map(|(name, value)| (name, value)))
}

fn seconds(time: Option<Micros>) -> Option<f64> {
    time.map(|time| time.seconds().0)
}

/// A container, a guest or a pod has its name beside its cgroup.
fn cgroup_labels(names: &Names, cgroup: &str) -> Labels {
    let name = names.label(cgroup).map(|name| ("name", name));
    let pod = names
        .owner(cgroup)
        .and_then(Owner::pod)
        .map(|(namespace, pod)| [("namespace", namespace), ("pod", pod)]);
    let known =
        name.into_iter().chain(pod.into_iter().flatten()).map(|(label, text)| (label, printable(text)));
    [("cgroup", printable(&format!("/{cgroup}")))].into_iter().chain(known).collect()
}

fn flag(holds: bool) -> Option<f64> {
    Some(holds.into())
}

impl Metrics {
    /// Keeps at most `most_cgroups` pairs of a cgroup and a disk: the protected ones, then those with most IOs.
    pub fn of(machine: &Snapshot, health: &Health, most_cgroups: usize) -> Self {
        let mut all = Self::default();
        for kind in Kind::all() {
            let count = health.mistakes.iter().filter(|mistake| mistake.kind == kind).count();
            let help = "Mistakes of this kind that isobench status finds.";
            all.add("mistakes", help, &vec![("kind", kind.to_string())], Some(count as f64));
        }
        let mut seen = HashSet::new();
        for service in health
            .services
            .iter()
            .filter(|service| seen.insert(printable(&service.cgroup)))
            .take(most_cgroups.max(1))
        {
            for verdict in Verdict::ALL {
                let labels =
                    [cgroup_labels(&machine.names, &service.cgroup), vec![("verdict", verdict.to_string())]]
                        .concat();
                all.add(
                    "service_verdict",
                    "Whether this is the verdict of isobench status on a service.",
                    &labels,
                    flag(service.verdict == verdict),
                );
            }
        }
        machine.disks.iter().for_each(|reading| all.add_disk(machine, reading));
        all.add_cgroups(machine, most_cgroups);
        all
    }

    /// Every cause has a total from the start, so that a first stall shows as a rise.
    pub fn add_stalls(&mut self, machine: &Snapshot, times: &BTreeMap<(String, Cause), f64>) {
        for cause in Cause::ALL {
            let total =
                times.iter().filter(|((_, of), _)| *of == cause).fold(0.0, |sum, (_, time)| sum + time);
            self.add(
                "stall_seconds_total",
                "Time that victims lost to this cause, as isobench why finds it.",
                &vec![("cause", cause.to_string())],
                Some(total),
            );
        }
        for ((cgroup, cause), time) in times {
            let labels = [cgroup_labels(&machine.names, cgroup), vec![("cause", cause.to_string())]].concat();
            self.add(
                "cgroup_stall_seconds_total",
                "Time that it lost to this cause while it was a victim.",
                &labels,
                Some(*time),
            );
        }
    }

    fn add(&mut self, name: &str, help: &'static str, labels: &Labels, value: Option<f64>) {
        let Some(value) = value else { return };
        let (name, sample) = (format!("isobench_{name}"), Sample { labels: labels.clone(), value });
        match self.metrics.iter_mut().find(|family| family.name == name) {
            Some(family) => family.samples.push(sample),
            None => {
                let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
                self.metrics.push(Family { name, help, kind, samples: vec![sample] });
            }
        }
    }

    fn add_disk(
        &mut self,
        machine: &Snapshot,
        reading @ DiskReading { disk, iocost, counters, .. }: &DiskReading,
    ) {
        let device = vec![("device", disk.name.clone())];
        let with = |more: &[(&'static str, &str)]| {
            [device.clone(), more.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()].concat()
        };
        let [scheduler, source] =
            [&reading.scheduler, &reading.source].map(|text| text.as_deref().unwrap_or_default());
        let about = with(&[("model", reading.drive.model()), ("scheduler", scheduler), ("source", source)]);
        self.add(
            "disk_info",
            "The disk's model and scheduler, and where its parameters came from.",
            &about,
            flag(true),
        );
        self.add(
            "disk_busy_seconds_total",
            "Time with any IO in flight.",
            &device,
            seconds(counters.map(|all| all.busy_time)),
        );
        self.add(
            "disk_io_seconds_total",
            "The sum of all IOs' times, without their wait for iocost.",
            &device,
            seconds(counters.map(|all| all.io_time)),
        );
        self.add(
            "disk_ios_total",
            "Reads and writes completed.",
            &device,
            counters.map(|all| all.ios.0 as f64 + all.ios.1 as f64),
        );
        for (way, name) in [(Direction::Read, "read"), (Direction::Write, "write")] {
            let (labels, help) = (
                with(&[("direction", name)]),
                "The sum of the latencies of the IOs that have ended. Over disk_completions_total, it is their mean.",
            );
            self.add(
                "disk_latency_seconds_total",
                help,
                &labels,
                seconds(counters.map(|all| *all.times.get(way))),
            );
            self.add(
                "disk_completions_total",
                "IOs that have ended.",
                &labels,
                counters.map(|all| *all.ios.get(way) as f64),
            );
        }
        self.add("iocost_enabled", "Whether iocost is on.", &device, flag(reading.is_on()));
        reading.governor.iter().for_each(|report| self.add_governor(report));
        let Some(params) = iocost.active() else { return };

        let usage = machine.cgroups.first().and_then(|root| root.counters.io_on(disk.number)?.usage);
        self.add(
            "iocost_usage_seconds_total",
            "iocost's budget that all cgroups used. It gives one second each second.",
            &device,
            seconds(usage),
        );
        self.add(
            "iocost_vrate_ratio",
            "The speed that iocost allows, over that of its model.",
            &device,
            iocost.vrate.map(|vrate| vrate / 100.0),
        );
        self.add(
            "iocost_vrate_min_ratio",
            "The lower bound of vrate.",
            &device,
            Some(params.qos.min / 100.0),
        );
        self.add(
            "iocost_vrate_max_ratio",
            "The upper bound of vrate.",
            &device,
            Some(params.qos.max / 100.0),
        );
        for (name, value) in Model::NAMES.into_iter().zip(params.model.values()) {
            self.add(
                "iocost_model",
                "A parameter of io.cost.model, in bytes or IOs a second.",
                &with(&[("parameter", name)]),
                Some(value as f64),
            );
        }
        for (direction, percentile, latency) in
            [("read", params.qos.rpct, params.qos.rlat), ("write", params.qos.wpct, params.qos.wlat)]
        {
            let labels = with(&[("direction", direction)]);
            self.add("iocost_latency_target_seconds", "rlat or wlat.", &labels, seconds(Some(latency)));
            self.add(
                "iocost_latency_target_ratio",
                "The share of IOs that have to meet it. 0 turns it off.",
                &labels,
                Some(percentile / 100.0),
            );
        }
    }

    fn add_governor(&mut self, report: &DiskReport) {
        let device = vec![("device", report.device.clone())];
        let with = |name, value: &dyn ToString| [device.clone(), vec![(name, value.to_string())]].concat();
        self.add(
            "governor_running",
            "Whether the governor acts on this disk.",
            &device,
            flag(report.state == State::Running),
        );
        for mode in Mode::ALL {
            self.add(
                "governor_mode",
                "Whether the governor is in this mode.",
                &with("mode", &mode),
                flag(report.mode == mode),
            );
        }
        for kind in IoKind::ALL {
            let help = "Whether the cost of this kind of IO was measured, and is no guess.";
            self.add("governor_measured", help, &with("kind", &kind), flag(report.measured.contains(&kind)));
        }
        for (name, value) in
            report.learned.iter().flat_map(|model| Model::NAMES.into_iter().zip(model.values()))
        {
            let help = "A parameter of the model that is in force while a neighbour competes.";
            self.add("governor_model", help, &with("parameter", &name), Some(value as f64));
        }
        for reason in Reason::ALL {
            let count = report.decided.get(&reason).copied().unwrap_or_default();
            self.add(
                "governor_decisions_total",
                "Decisions for this reason.",
                &with("reason", &reason),
                Some(count as f64),
            );
        }
        let help = "Writes of a setting that freezes the disk's queue for a moment.";
        self.add("governor_writes_total", help, &device, Some(report.writes as f64));
    }

    fn add_cgroups(&mut self, Snapshot { disks, cgroups: nodes, names, .. }: &Snapshot, most: usize) {
        let counters = |reading: &DiskReading, index: usize| {
            nodes[index].counters.io_on(reading.disk.number).unwrap_or_default()
        };
        let mut rows = Vec::new();
        for reading in disks {
            let listing = Listing::of(nodes, reading, |index| counters(reading, index).all_ios() > 0);
            let [waits, debts, delays] =
                [|io: IoCounters| io.wait, |io: IoCounters| io.in_debt, |io: IoCounters| io.delayed]
                    .map(|time| largest_of_leaves(nodes, |index| time(counters(reading, index))));
            for &index in listing
                .indices
                .iter()
                .filter(|index| reading.is_on() || counters(reading, **index).all_ios() > 0)
            {
                let mut io = counters(reading, index);
                (io.wait, io.in_debt, io.delayed) = (waits[index], debts[index], delays[index]);
                // The alerts need a protected slice's leaves, since the largest total may not be the one that grows.
                let is_protected = lineage(nodes, index).any(|above| listing.protected[above]);
                rows.push((reading, index, io, is_protected, listing.shares[index]));
            }
        }
        rows.sort_by_key(|&(_, _, io, is_protected, _)| Reverse((is_protected, io.all_ios())));
        let left_out = rows.len().saturating_sub(most) as f64;
        self.add(
            "cgroups_left_out",
            "Pairs of a cgroup and a disk past the limit of --max-cgroups.",
            &Vec::new(),
            Some(left_out),
        );

        // Odd names can come out alike, and Prometheus refuses a series twice.
        let mut seen = HashSet::new();
        for (reading, index, io, is_protected, share) in rows.into_iter().take(most) {
            let device = vec![("device", reading.disk.name.clone())];
            let labels = [device, cgroup_labels(names, &cgroup_tree::path_of(nodes, index))].concat();
            if !seen.insert(labels.clone()) {
                continue;
            }
            let weight = reading.weight_of(&nodes[index]);
            let figures = [
                (
                    "protected",
                    "Whether it is, or lies in, an innermost cgroup with a raised IO weight that the disk heeds.",
                    flag(is_protected),
                ),
                ("io_weight", "Its IO weight among its siblings.", weight.map(f64::from)),
                (
                    "share_ratio",
                    "Its share of the disk if every cgroup that has used the disk is busy.",
                    weight.filter(|_| reading.heeds_weights()).and(share),
                ),
                ("usage_seconds_total", "iocost's budget that it used.", seconds(io.usage)),
                ("wait_seconds_total", "Time in which its IO waited for iocost.", seconds(io.wait)),
                (
                    "debt_seconds_total",
                    "Time in which it owed iocost for IO that could not wait.",
                    seconds(io.in_debt),
                ),
                (
                    "delay_seconds_total",
                    "Time in which its tasks were slowed for that debt.",
                    seconds(io.delayed),
                ),
                (
                    "pressure_seconds_total",
                    "Time in which any of its tasks waited for IO, on any disk.",
                    seconds(nodes[index].counters.io_pressure.map(|stalled| stalled.some)),
                ),
                ("read_bytes_total", "Bytes read.", Some(io.bytes.0 as f64)),
                ("written_bytes_total", "Bytes written.", Some(io.bytes.1 as f64)),
                ("reads_total", "Reads issued.", Some(io.ios.0 as f64)),
                ("writes_total", "Writes issued.", Some(io.ios.1 as f64)),
            ];
            figures
                .into_iter()
                .for_each(|(name, help, value)| self.add(&format!("cgroup_{name}"), help, &labels, value));
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Family { name, help, kind, samples } in &self.metrics {
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for Sample { labels, value } in samples {
                f.write_str(name)?;
                for (index, (label, text)) in labels.iter().enumerate() {
                    // Control characters become text first, since this is also printed to terminals.
                    let text = printable(text).replace('\\', "\\\\").replace('"', "\\\"");
                    write!(f, "{}{label}=\"{text}\"", if index == 0 { '{' } else { ',' })?;
                }
                if !labels.is_empty() {
                    f.write_char('}')?;
                }
                writeln!(f, " {value}")?;
            }
        }
        Ok(())
    }
}
