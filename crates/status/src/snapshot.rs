//! One reading of the machine.

use std::path::Path;
use std::time::Instant;

use isobench_daemon::{DiskReport, Report};
use isobench_deploy::{
    Change, Control, DeployError, Deployment, DiskPolicy, Machine, Protection, UnitSettings, Whereabouts,
    plan,
};
use isobench_linux::journal::DiskRef;
use isobench_model::control::IoControl;
use isobench_model::iocost::IocostState;
use isobench_model::sysinfo::Drive;
use isobench_model::units::Seconds;
use isobench_names::{Names, boundary};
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
    /// The disks that the user did not ask about.
    other_disks: Vec<DiskReading>,
    pub(crate) cgroups: Vec<Node>,
    pub(crate) names: Names,
    pub(crate) has_iocost: bool,
    pub(crate) is_io_controller_on: bool,
    /// The error says why the deployment could not be read.
    pub(crate) deployed: Result<Deployed, String>,
}

/// What the machine is meant to have, and how it differs.
pub(crate) struct Deployed {
    pub deployment: Deployment,
    pub changes: Vec<Change>,
    /// Each unit that the user named.
    pub units: Vec<(UnitSettings, Whereabouts)>,
    pub absent_disks: Vec<DiskRef>,
    /// A copy of a machine may lack its unit files and udev rules.
    pub has_files: bool,
    pub runs_daemon: bool,
}

pub struct DiskReading {
    pub disk: Disk,
    pub(crate) drive: Drive,
    pub iocost: IocostState,
    pub(crate) scheduler: Option<String>,

    /// Where the parameters in force come from.
    pub source: Option<String>,

    pub(crate) policy: Option<DiskPolicy>,
    pub(crate) governor: Option<DiskReport>,
    pub(crate) counters: Option<DiskCounters>,
}

impl Snapshot {
    /// `root` stands for `/`. What cannot be read is left out.
    pub fn take(root: &Path) -> Self {
        Self::with_names(root, Names::read(root))
    }

    /// The names may be from a thread that has more privilege.
    pub fn with_names(root: &Path, names: Names) -> Self {
        let mount = under(root, MOUNT_POINT);
        let read = |name| pseudo_file::read(mount.join(name)).unwrap_or_default();
        let [model, qos, stat, controllers] = [MODEL, QOS, "io.stat", "cgroup.subtree_control"].map(read);
        let deployed = Machine::read(root, None).and_then(|mut machine| {
            machine.set_names(names.clone());
            Ok::<_, DeployError>((machine.deployment()?, machine))
        });
        let governors = Report::read(root).map(|report| report.disks).unwrap_or_default();
        let reading = |disk: Disk| {
            let iocost = IocostState {
                vrate: IoCounters::on(disk.number, &stat).vrate,
                ..iocost::parse(&model, &qos, disk.number)
            };
            let source = deployed
                .as_ref()
                .ok()
                .and_then(|(wanted, machine)| machine.source_of(&disk, &iocost, wanted));
            DiskReading {
                drive: disk.drive(root),
                scheduler: pseudo_file::current(disk.queue_file("scheduler")).ok(),
                source: source.map(|source| source.text),
                policy: deployed
                    .as_ref()
                    .ok()
                    .and_then(|(wanted, machine)| wanted.policy_for(&disk, &machine.disks).cloned()),
                governor: governors.iter().find(|report| report.device == disk.name).cloned(),
                counters: disk.counters(),
                iocost,
                disk,
            }
        };
        let at = Instant::now();
        let disks: Vec<_> = Disk::all(root).into_iter().filter(|disk| disk.size.0 > 0).map(reading).collect();
        let nodes = cgroup_tree::read(
            root,
            &disks.iter().map(|each| each.disk.number).collect::<Vec<_>>(),
            Scope::Io,
        );
        let deployed = deployed
            .map(|(wanted, machine)| Deployed::of(wanted, &machine))
            .map_err(|error| error.to_string());
        let places = deployed.iter().flat_map(|deployed| &deployed.units).filter_map(|(_, whereabouts)| {
            if let Whereabouts::Running(paths) = whereabouts { Some(paths) } else { None }
        });
        let inner: Vec<&String> =
            places.flatten().filter(|path| boundary(path).is_some_and(|whole| whole != *path)).collect();
        // A container is one row, unless a target lies within it.
        let is_whole = |path: &str| {
            names.label(path).is_some() && !inner.iter().any(|target| cgroup_tree::lies_in(target, path))
        };
        Self {
            at,
            uptime: pseudo_file::uptime(root),
            cgroups: cgroup_tree::folded(nodes, is_whole),
            names,
            disks,
            other_disks: Vec::new(),
            has_iocost: mount.join(QOS).exists(),
            is_io_controller_on: controllers.split(' ').any(|name| name == "io"),
            deployed,
        }
    }

    /// Leaves only the disk of this name to be shown and judged.
    pub fn narrow_to(&mut self, name: &str) {
        self.other_disks.extend(self.disks.extract_if(.., |reading| reading.disk.name != name));
    }

    pub fn has_cgroups(&self) -> bool {
        !self.cgroups.is_empty()
    }

    pub(crate) fn all_disks(&self) -> impl Iterator<Item = &DiskReading> {
        self.disks.iter().chain(&self.other_disks)
    }

    pub(crate) fn protection(&self) -> Option<&Protection> {
        self.deployed.as_ref().ok()?.deployment.protection.as_ref()
    }

    pub(crate) fn units(&self) -> impl Iterator<Item = &(UnitSettings, Whereabouts)> {
        self.deployed.iter().flat_map(|deployed| &deployed.units)
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = &Change> {
        self.deployed.iter().flat_map(|deployed| &deployed.changes)
    }
}

impl Deployed {
    fn of(deployment: Deployment, machine: &Machine) -> Self {
        let named = deployment.protection.iter().flat_map(|protection| {
            protection.units.iter().filter(|unit| protection.request.units().any(|named| *named == unit.path))
        });
        Self {
            changes: plan(&deployment, machine),
            units: named.map(|unit| (unit.clone(), unit.whereabouts(machine))).collect(),
            absent_disks: deployment.absent_disks(machine),
            has_files: ["etc/systemd", "etc/udev"].iter().any(|folder| machine.root.join(folder).exists()),
            runs_daemon: machine.runs_daemon(),
            deployment,
        }
    }
}

impl DiskReading {
    pub fn is_on(&self) -> bool {
        self.iocost.active().is_some()
    }

    pub(crate) fn is_governed(&self) -> bool {
        self.policy.as_ref().is_some_and(|policy| policy.control.adaptive().is_some())
    }

    /// Whether the weights that count on this disk are BFQ's.
    pub(crate) fn goes_by_bfq(&self) -> bool {
        !self.is_on() && self.scheduler.as_deref() == Some("bfq")
    }

    pub(crate) fn weight_of(&self, node: &Node) -> Option<u32> {
        if self.goes_by_bfq() {
            node.bfq_weight_on(self.disk.number)
        } else {
            node.weight_on(self.disk.number)
        }
    }

    pub(crate) fn heeds_weights(&self) -> bool {
        self.is_on() || self.goes_by_bfq()
    }

    /// The name of the control that `protect` has set on the units for this disk, if it goes by no weight.
    pub(crate) fn limit_control(&self) -> Option<&'static str> {
        match self.policy.as_ref()?.control {
            Control::Other(IoControl::Max(_)) => Some("io.max"),
            Control::Other(IoControl::Latency(_)) => Some("io.latency"),
            _ => None,
        }
    }
}
