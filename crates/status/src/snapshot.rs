//! One reading of the machine.

use std::path::Path;
use std::time::Instant;

use isobench_deploy::{Change, DeployError, Deployment, Lifetime, Machine, plan};
use isobench_model::iocost::IocostState;
use isobench_model::sysinfo::Drive;
use isobench_model::units::Seconds;
use isobench_telemetry::block::{Disk, DiskCounters};
use isobench_telemetry::cgroup::IoCounters;
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::cgroup_tree::{self, Node, Scope};
use isobench_telemetry::iocost::{self, MODEL, QOS};
use isobench_telemetry::pseudo_file::{self, under};

pub struct Snapshot {
    pub(crate) at: Instant,
    pub(crate) uptime: Option<Seconds>,
    pub disks: Vec<DiskReading>,
    pub(crate) cgroups: Vec<Node>,
    pub(crate) has_iocost: bool,
    pub(crate) is_io_controller_on: bool,
    /// How the machine differs from its deployment, or why that could not be read.
    pub(crate) drift: Result<Vec<Change>, String>,
}

pub struct DiskReading {
    pub disk: Disk,
    pub(crate) drive: Drive,
    pub iocost: IocostState,
    pub(crate) scheduler: Option<String>,

    /// Where the parameters in force come from.
    pub source: Option<String>,

    pub(crate) counters: Option<DiskCounters>,
}

impl Snapshot {
    /// `root` stands for `/`. What cannot be read is left out.
    pub fn take(root: &Path) -> Self {
        let mount = under(root, MOUNT_POINT);
        let read = |name| pseudo_file::read(mount.join(name)).unwrap_or_default();
        let [model, qos, stat, controllers] = [MODEL, QOS, "io.stat", "cgroup.subtree_control"].map(read);
        let deployed = deployment(root);
        let reading = |disk: Disk| {
            let iocost = IocostState {
                vrate: IoCounters::on(disk.number, &stat).vrate,
                ..iocost::parse(&model, &qos, disk.number)
            };
            let source = deployed
                .as_ref()
                .ok()
                .and_then(|(machine, wanted)| machine.source_of(&disk, &iocost, wanted));
            DiskReading {
                drive: disk.drive(root),
                scheduler: pseudo_file::current(disk.queue_file("scheduler")).ok(),
                source: source.map(|source| source.text),
                counters: disk.counters(),
                iocost,
                disk,
            }
        };
        let at = Instant::now();
        let disks: Vec<_> = Disk::all(root).into_iter().filter(|disk| disk.size.0 > 0).map(reading).collect();
        let uptime = pseudo_file::read(root.join("proc/uptime")).unwrap_or_default();
        Self {
            at,
            uptime: uptime
                .split(' ')
                .next()
                .and_then(|first| first.parse().ok())
                .filter(|time: &f64| time.is_normal())
                .map(Seconds),
            cgroups: cgroup_tree::read(
                root,
                &disks.iter().map(|each| each.disk.number).collect::<Vec<_>>(),
                Scope::Io,
            ),
            disks,
            has_iocost: mount.join(QOS).exists(),
            is_io_controller_on: controllers.split(' ').any(|name| name == "io"),
            drift: deployed
                .map(|(machine, wanted)| plan(&wanted, &machine))
                .map_err(|error| error.to_string()),
        }
    }

    pub fn has_cgroups(&self) -> bool {
        !self.cgroups.is_empty()
    }
}

/// Only what is in force is judged, so the plan need not ask udev what the next boot would set.
fn deployment(root: &Path) -> Result<(Machine, Deployment), DeployError> {
    let machine = Machine::read(root, None)?;
    let mut deployment = machine.deployment()?;
    deployment.disks.iter_mut().for_each(|policy| policy.lifetime = Lifetime::ThisBoot);
    Ok((machine, deployment))
}

impl DiskReading {
    pub fn is_on(&self) -> bool {
        self.iocost.active().is_some()
    }
}
