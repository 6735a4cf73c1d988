//! A machine as it is found: its disks, and what earlier commands left on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use isobench_analysis::trust::MeasuredOn;
use isobench_linux::cgroup::Cgroup;
use isobench_linux::iocost::Iocost;
use isobench_linux::journal::{self, Journal, Owner};
use isobench_linux::systemd::DropIn;
use isobench_linux::udev::Persistence;
use isobench_model::imported::ParameterSet;
use isobench_model::iocost::IocostState;
use isobench_model::sysinfo::Likeness;
use isobench_names::Names;
use isobench_telemetry::block::{self, Disk};
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::pseudo_file::under;

use crate::error::{Result, refuse};

pub struct Machine {
    /// This folder stands for `/`.
    pub root: PathBuf,
    pub disks: Vec<Disk>,
    /// What `apply` and `protect` have done, oldest first, each with whether that was in this boot.
    pub(crate) journal: Vec<(journal::Change, bool)>,
    pub(crate) daemons_journal: Vec<journal::Change>,
    pub(crate) drop_ins: Vec<DropIn>,
    /// These are read when they are first needed.
    names: OnceLock<Names>,
}

impl Machine {
    /// Reading needs no privilege. A user may have `named` a disk that is not physical, such as a loop device.
    pub fn read<'a>(root: &Path, named: impl IntoIterator<Item = &'a Disk>) -> Result<Self> {
        let mut disks = Disk::all(root);
        disks.extend(named.into_iter().filter(|disk| !disk.is_physical()).cloned());
        Ok(Self {
            root: root.to_owned(),
            disks,
            journal: Journal::entries(root, Owner::Apply)?,
            daemons_journal: Journal::entries(root, Owner::Daemon)?
                .into_iter()
                .map(|(entry, _)| entry)
                .collect(),
            drop_ins: DropIn::all(root),
            names: OnceLock::new(),
        })
    }

    /// A machine of which only the units matter.
    pub fn bare(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            disks: Vec::new(),
            journal: Vec::new(),
            daemons_journal: Vec::new(),
            drop_ins: Vec::new(),
            names: OnceLock::new(),
        }
    }

    pub fn names(&self) -> &Names {
        self.names.get_or_init(|| Names::read(&self.root))
    }

    pub fn set_names(&mut self, names: Names) {
        self.names = names.into();
    }

    /// Finds the cgroups that have come and gone since the names were read.
    pub fn renew_names(&mut self) {
        self.names = self.names.take().unwrap_or_default().renewed(&self.root).into();
    }

    /// The disks that iocost can be turned on for.
    pub fn usable_disks(&self) -> impl Iterator<Item = &Disk> {
        self.disks.iter().filter(|disk| disk.size.0 > 0 && disk.iocost_obstacle().is_none())
    }

    pub(crate) fn path(&self, absolute: impl AsRef<Path>) -> PathBuf {
        under(&self.root, absolute)
    }

    pub(crate) fn text(&self, absolute: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.path(absolute)).ok()
    }

    /// The empty path is the root cgroup.
    pub fn cgroup(&self, path: impl ToString) -> Cgroup {
        Cgroup::at(self.path(MOUNT_POINT).join(path.to_string()))
    }

    /// systemd makes an empty cgroup for a stopped unit when one of its properties is set, and sets it anew at the start.
    pub(crate) fn is_in_use(&self, path: &str) -> bool {
        let cgroup = self.cgroup(path);
        let is_empty = || cgroup.get("cgroup.events").is_ok_and(|events| events.contains("populated 0"));
        cgroup.path().exists() && (path.ends_with(".slice") || !is_empty())
    }

    pub fn iocost(&self, disk: &Disk) -> Iocost {
        Iocost::new(self.cgroup(""), disk.number)
    }

    /// A kernel without iocost has no state.
    pub fn iocost_state(&self, disk: &Disk) -> Option<IocostState> {
        self.iocost(disk).state().ok()
    }

    /// The file by which an earlier `--persist` sets this disk's parameters.
    pub fn persisted_by(&self, disk: &Disk) -> Option<PathBuf> {
        Persistence::paths(disk.identity.as_ref()?).into_iter().find(|path| self.path(path).exists())
    }

    pub fn has_pods(&self) -> bool {
        isobench_linux::pods::top(&self.cgroup("")).is_some()
    }
}

/// The disks that parameters may go onto.
#[derive(Clone, Copy)]
pub struct Disks<'a> {
    pub root: &'a Path,
    pub all: &'a [Disk],
    /// The disk that the user named is the only eligible one.
    pub named: Option<&'a Disk>,
}

impl Disks<'_> {
    pub(crate) fn eligible(&self) -> &[Disk] {
        self.named.map_or(self.all, std::slice::from_ref)
    }

    /// The one disk that is like the measured drive, or else the one of its model, or else the only disk there is.
    pub(crate) fn like(&self, measured_on: &MeasuredOn) -> Result<Disk> {
        let disks_where = |test: &dyn Fn(&Disk) -> bool| -> Vec<Disk> {
            self.eligible().iter().filter(|disk| test(disk)).cloned().collect()
        };
        let model = &measured_on.drive.sysfs_model;
        let same = disks_where(&|disk| measured_on.likeness(&disk.drive(self.root)) == Likeness::Same);
        match (&same[..], &disks_where(&|disk| disk.model == model.trim())[..], self.eligible()) {
            ([only], ..) | (_, [only], _) | (.., [only]) => Ok(only.clone()),
            (_, [], all) => refuse!(
                "no disk here is a {model:?} (there are {}); name one with -D, and add --force",
                block::list(all)
            ),
            (_, alike, _) => {
                refuse!("several disks are of this model ({}); name one with -D", block::list(alike))
            }
        }
    }

    /// The disk whose name one of the sets has, or else the only disk there is. A device number is not enough, since it
    /// may be from another machine or another boot.
    pub(crate) fn named_by(&self, sets: &[ParameterSet]) -> Result<Disk> {
        let is_named = |disk: &&Disk| {
            let drive = disk.drive(self.root);
            sets.iter().any(|set| set.is_named_for(&drive) == Some(true))
        };
        let named: Vec<&Disk> =
            self.named.map_or_else(|| self.all.iter().filter(is_named).collect(), |disk| vec![disk]);
        let present: Vec<&Disk> = self.all.iter().filter(|disk| disk.size.0 > 0).collect();
        match (&named[..], &present[..]) {
            ([only], _) | ([], [only]) => Ok((*only).clone()),
            ([], []) => refuse!("name the disk with -D; this machine has no disk"),
            ([], all) => {
                let numbered: Vec<String> =
                    all.iter().map(|disk| format!("{disk}, which is {}", disk.number)).collect();
                refuse!("name the disk with -D; this machine has {}", numbered.join("; "))
            }
            (several, _) => refuse!(
                "it has entries for {} disks here; name one with -D, or give the file to --database for all of them",
                several.len()
            ),
        }
    }
}
