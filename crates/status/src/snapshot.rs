//! One reading of the machine.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use isobench_linux::journal::Journal;
use isobench_linux::limits::LARGEST_IO;
use isobench_linux::systemd::DropIn;
use isobench_model::iocost::IocostState;
use isobench_model::sysinfo::Drive;
use isobench_model::units::{Bytes, Seconds};
use isobench_model::volume::Volume;
use isobench_telemetry::block::{Disk, DiskCounters};
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::cgroup_tree::{self, Node};
use isobench_telemetry::iocost::{self, MODEL, QOS};
use isobench_telemetry::pseudo_file::{self, under};

use crate::origin::{self, Intent};

pub struct Snapshot {
    pub(crate) at: Instant,
    pub(crate) uptime: Option<Seconds>,
    pub disks: Vec<DiskReading>,
    pub(crate) cgroups: Vec<Node>,
    pub(crate) has_iocost: bool,
    pub(crate) is_io_controller_on: bool,
    /// The IO weights in `protect`'s drop-ins, by unit.
    pub(crate) planned_weights: BTreeMap<String, u32>,
}

pub struct DiskReading {
    pub disk: Disk,
    pub(crate) drive: Drive,
    pub iocost: IocostState,
    pub(crate) scheduler: Option<String>,
    pub(crate) largest_io: Option<Bytes>,
    /// Of the parameters in force.
    pub source: Option<String>,
    pub(crate) intent: Option<Intent>,
    pub(crate) counters: Option<DiskCounters>,
}

impl Snapshot {
    /// `root` stands for `/`. What cannot be read is left out.
    pub fn take(root: &Path) -> Self {
        let mount = under(root, MOUNT_POINT);
        let read = |name| pseudo_file::read(mount.join(name)).unwrap_or_default();
        let [model, qos, stat, controllers] = [MODEL, QOS, "io.stat", "cgroup.subtree_control"].map(read);
        let journal = Journal::applied(root).unwrap_or_default();
        let reading = |disk: Disk| {
            let iocost = IocostState {
                vrate: iocost::vrate(&stat, disk.number),
                ..iocost::parse(&model, &qos, disk.number)
            };
            let intent = Intent::of(root, &disk, &journal);
            DiskReading {
                drive: disk.drive(root),
                scheduler: pseudo_file::current(disk.queue_file("scheduler")).ok(),
                largest_io: pseudo_file::read_number(disk.queue_file(LARGEST_IO))
                    .ok()
                    .map(|kib: u32| Bytes::kib(kib.into())),
                source: origin::source(root, &disk, &iocost, intent.as_ref()),
                counters: disk.counters(),
                intent,
                iocost,
                disk,
            }
        };
        let at = Instant::now();
        let disks: Vec<_> = Disk::all(root).into_iter().filter(|disk| disk.size.0 > 0).map(reading).collect();
        let uptime = pseudo_file::read(root.join("proc/uptime")).unwrap_or_default();
        let planned =
            |drop_in: &DropIn| Some((drop_in.unit.clone(), drop_in.value("IOWeight")?.parse().ok()?));
        Self {
            at,
            uptime: uptime
                .split(' ')
                .next()
                .and_then(|first| first.parse().ok())
                .filter(|time: &f64| time.is_normal())
                .map(Seconds),
            cgroups: cgroup_tree::read(root, &disks.iter().map(|each| each.disk.number).collect::<Vec<_>>()),
            disks,
            has_iocost: mount.join(QOS).exists(),
            is_io_controller_on: controllers.split(' ').any(|name| name == "io"),
            planned_weights: DropIn::all(root).iter().rev().filter_map(planned).collect(),
        }
    }

    pub fn has_cgroups(&self) -> bool {
        !self.cgroups.is_empty()
    }
}

impl DiskReading {
    /// The caps that the parameters in force were worked out from, if any.
    pub fn volume(&self) -> Option<Volume> {
        self.intent.as_ref().filter(|intent| intent.is_met_by(&self.iocost))?.volume
    }

    pub fn is_on(&self) -> bool {
        self.iocost.active().is_some()
    }
}
