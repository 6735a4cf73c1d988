//! The disks on which the services have their data.

use std::path::{Path, PathBuf};

use isobench_linux::journal::DiskRef;
use isobench_linux::{account, systemd};
use isobench_telemetry::block::Disk;
use isobench_telemetry::cgroup::IoCounters;
use isobench_telemetry::open_files::Storage;
use isobench_telemetry::stack::Stack;

use crate::deployment::{Deployment, DiskUse};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;
use crate::units::{Request, Target, UnitSettings};

const FOLDERS: [&str; 3] = ["WorkingDirectory", "RequiresMountsFor", "ReadWritePaths"];

/// Each unit's name, with a disk that it uses.
#[derive(Default)]
pub struct Usage(Vec<(String, Disk)>);

impl Usage {
    /// Without services, the disks are the background's. Fails if no weight would reach any of a unit's data.
    pub fn find(request: &Request, machine: &Machine, force: bool, notes: &mut Notes) -> Result<Self> {
        let mut all: Vec<(String, Disk)> = Vec::new();
        for unit in if request.services.is_empty() { &request.background } else { &request.services } {
            let (name, found) = (unit.name(), storage_of(&request.bare_settings(unit), machine));
            let has_disks = found.iter().any(|storage| matches!(storage, Storage::Disks(_)));
            for storage in found {
                match storage {
                    Storage::Disks(stack) => {
                        let disks = stack.disks.into_iter().filter(Disk::is_physical);
                        let new: Vec<_> = disks
                            .filter(|disk| {
                                !all.iter().any(|(unit, known)| unit == name && known.number == disk.number)
                            })
                            .collect();
                        all.extend(new.into_iter().map(|disk| (name.to_owned(), disk)));
                    }
                    Storage::Unreachable { filesystem, point } => {
                        let cause = match filesystem.as_str() {
                            "zfs" => "ZFS does its IO in its own threads",
                            _ => "that IO goes through no disk's queue in its name",
                        };
                        let text = format!(
                            "{name} has data in {} on {filesystem}, which no IO weight reaches, since {cause}",
                            point.display()
                        );
                        if !has_disks && !force {
                            refuse!(
                                "{text}; move it to ext4, xfs or btrfs on a disk of this machine. --force sets the rest all the same"
                            );
                        }
                        notes.warn_once(&text);
                    }
                }
            }
        }
        Ok(Self(all))
    }

    /// The disks of all the units, each once.
    pub fn disks(&self) -> Vec<Disk> {
        let mut disks: Vec<Disk> = self.0.iter().map(|(_, disk)| disk.clone()).collect();
        disks.sort_by(|one, other| one.name.cmp(&other.name));
        disks.dedup_by_key(|disk| disk.number);
        disks
    }

    /// Each unit with a disk of its that the deployment does not cover.
    pub fn uncovered<'a>(
        &'a self,
        deployment: &'a Deployment,
        machine: &'a Machine,
    ) -> impl Iterator<Item = &'a (String, Disk)> {
        let is_on = |disk| machine.iocost_state(disk).is_some_and(|state| state.active().is_some());
        self.0
            .iter()
            .filter(move |(_, disk)| deployment.policy_for(disk, &machine.disks).is_none() && !is_on(disk))
    }

    pub(crate) fn stored(&self) -> Vec<DiskUse> {
        self.0.iter().map(|(unit, disk)| DiskUse { unit: unit.clone(), disk: DiskRef::of(disk) }).collect()
    }
}

/// Open files are the best witness. A service that has none open is known by its unit file, or else by its IO.
fn storage_of(settings: &UnitSettings, machine: &Machine) -> Vec<Storage> {
    let unit = &settings.path;
    let cgroups: Vec<_> = settings.cgroups(machine).into_iter().map(|path| machine.cgroup(path)).collect();
    let below = cgroups.iter().flat_map(|cgroup| [cgroup.clone()].into_iter().chain(cgroup.descendants()));
    let ids = below
        .filter_map(|cgroup| cgroup.get("cgroup.procs").ok())
        .flat_map(|ids| ids.lines().filter_map(|id| id.parse().ok()).collect::<Vec<_>>());
    let mut found = Storage::of_processes(&machine.root, ids);
    if found.is_empty() && unit.is_unit() && systemd::is_reachable(&machine.root) {
        found.extend(folders_of(unit).iter().filter_map(|folder| Storage::of_folder(&machine.root, folder)));
    }
    if found.is_empty() {
        let stat: String =
            cgroups.iter().filter_map(|cgroup| cgroup.get("io.stat").ok()).collect::<Vec<_>>().join("\n");
        // Every program is read from some disk, so only writes tell.
        let written = machine.disks.iter().filter(|disk| IoCounters::on(disk.number, &stat).ios.1 > 0);
        found.extend(
            written.map(|disk| Storage::Disks(Stack { disks: vec![disk.clone()], ..Stack::default() })),
        );
    }
    found
}

/// The folders that a service's unit file names, and those that are named for it or its user by custom.
fn folders_of(unit: &Target) -> Vec<PathBuf> {
    let Some(stem) = unit.name().strip_suffix(".service").and_then(|name| name.split('@').next()) else {
        return Vec::new();
    };
    let shown =
        systemd::properties(&unit.askable_name(), &[&FOLDERS[..], &["StateDirectory", "User"]].concat())
            .unwrap_or_default();
    let words = |key: &str| shown.get(key).into_iter().flat_map(|value| value.split_whitespace());
    let named = FOLDERS
        .into_iter()
        .flat_map(words)
        .map(|folder| PathBuf::from(folder.trim_start_matches(['-', '+', '!'])));
    let users = words("User").filter_map(account::find).map(|user| user.name);
    let in_state = words("StateDirectory")
        .chain([stem])
        .map(str::to_owned)
        .chain(users)
        .map(|name| Path::new("/var/lib").join(name));
    named.chain(in_state).collect()
}
