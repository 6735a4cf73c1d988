//! Makes the changes of a plan. Each is in the undo journal before it is made, so a failure can be undone too.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use isobench_linux::iocost::DEBUG_STATS;
use isobench_linux::journal::{Change as Undo, DiskRef, Journal, JournalError, Owner};
use isobench_linux::limits::{self, BFQ_LOW_LATENCY, SWAP_BIOS};
use isobench_linux::udev::{self, Persistence};
use isobench_linux::{queue, settings, systemd};
use isobench_model::iocost::Setting;
use isobench_store::{self as store, FileError};
use isobench_telemetry::KernelError;
use isobench_telemetry::block::Disk;

use crate::change::{Change, FileChange};
use crate::deployment::Deployment;
use crate::error::{DeployError, Result, refuse};
use crate::follow::{Holder, PodClasses, Wanted};
use crate::machine::Machine;
use crate::plan::plan_with_stopped_units;
use crate::stored::Stored;
use crate::units::UnitSettings;
use crate::{daemon, queue_limit, vrate};

/// `changes` are the plan for `wanted`, which is stored first. An export has no journal, and is not stored.
pub fn carry_out(
    wanted: &Deployment,
    changes: &[Change],
    machine: &Machine,
    journal: Option<&Journal>,
) -> Result<()> {
    let Some(journal) = journal else {
        return changes.iter().flat_map(Change::files).try_for_each(|file| export(file, machine));
    };
    if let [Change::Release, ..] = changes {
        // The other changes were worked out against the governor's settings.
        daemon::stop(machine, journal)?;
        let released = Machine::read(&machine.root, &machine.disks)?;
        return carry_out(wanted, &plan_with_stopped_units(wanted, &released)?, &released, Some(journal));
    }
    let work = Work { wanted, machine, journal };
    // A machine on which isobench has changed nothing gets no file of ours either.
    if !changes.is_empty()
        || wanted.weighs_pods
        || !machine.journal.is_empty()
        || machine.path(Stored::path()).exists()
    {
        work.store()?;
    }
    work.record_queues(changes)?;
    let is_unit_change = |change: &&Change| {
        matches!(change, Change::Unit { .. } | Change::StaleDropIn(..) | Change::Reload(_))
    };
    let (of_daemon, rest): (Vec<&Change>, Vec<&Change>) =
        changes.iter().partition(|change| matches!(change, Change::Daemon { .. } | Change::Followed { .. }));
    let (unit_changes, others): (Vec<&Change>, Vec<&Change>) = rest.into_iter().partition(is_unit_change);
    others.into_iter().try_for_each(|change| work.make(change))?;
    if !unit_changes.is_empty() {
        work.prepare_units()?;
    }
    unit_changes.into_iter().chain(of_daemon).try_for_each(|change| work.make(change))
}

fn export(file: &FileChange, machine: &Machine) -> Result<()> {
    let path = machine.path(&file.path);
    write(&path, file.wanted.as_deref())?;
    // A folder that still holds a file stays.
    let _ = path.parent().map(fs::remove_dir);
    Ok(())
}

/// Writes the file, or removes it if there is no text.
fn write(path: &Path, text: Option<&str>) -> Result<()> {
    let failed =
        |action: &str, path: &Path, cause| KernelError::call(format!("{action} {}", path.display()), cause);
    let Some(text) = text else {
        fs::remove_file(path).map_err(|cause| failed("remove", path, cause))?;
        store::sync_name(path);
        return Ok(());
    };
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new()
        .mode(0o755)
        .recursive(true)
        .create(folder)
        .map_err(|cause| failed("create", folder, cause))?;
    Ok(store::replace_unfollowed(path, |out| out.write_all(text.as_bytes()))?)
}

struct Work<'a> {
    wanted: &'a Deployment,
    machine: &'a Machine,
    journal: &'a Journal,
}

impl Work<'_> {
    fn record(&self, entries: &[Undo]) -> Result<()> {
        if entries.is_empty() { Ok(()) } else { Ok(self.journal.record(Owner::Apply, entries)?) }
    }

    /// A command that runs every minute must not make the journal grow.
    fn record_once(&self, entry: Undo) -> Result<()> {
        if self.machine.journal.contains(&(entry.clone(), true)) { Ok(()) } else { self.record(&[entry]) }
    }

    fn store(&self) -> Result<()> {
        let (earlier, path) = (Stored::load(self.machine)?, self.machine.path(Stored::path()));
        let mut stored = earlier.clone();
        stored.update(self.wanted, &self.machine.disks);
        if stored == earlier && path.exists() {
            return Ok(());
        }
        self.record_once(Undo::File { path: Stored::path() })?;
        write(&path, Some(&serde_json::to_string_pretty(&stored).map_err(FileError::Encode)?))
    }

    /// A new scheduler resets the rest of a queue, and iocost suspends writeback throttling, so all of it is recorded first.
    fn record_queues(&self, changes: &[Change]) -> Result<()> {
        for policy in &self.wanted.disks {
            let Some(disk) = policy.disk_in(&self.machine.disks) else { continue };
            if !changes
                .iter()
                .any(|change| matches!(change, Change::Queue { disk: changed, .. } if changed.number == disk.number))
            {
                continue;
            }
            let entry = |(name, found): (String, String)| {
                let applied = match name.as_str() {
                    queue::MERGING => return None,
                    queue::SCHEDULER => Some(policy.control.scheduler().to_owned()),
                    BFQ_LOW_LATENCY | queue::WBT => Some("0".to_owned()),
                    _ => None,
                };
                Some(Undo::Queue { disk: DiskRef::of(disk), name, found, applied })
            };
            self.record(&queue::as_found(disk).into_iter().filter_map(entry).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn make(&self, change: &Change) -> Result<()> {
        match change {
            Change::Queue { disk, name, wanted, .. } => {
                Ok(settings::Settings::default().hold(disk.queue_file(name), Some(wanted))?)
            }
            Change::QueueLimit { disk, name, most, .. } => self.limit_queue(disk, name, *most),
            Change::Iocost { disk, wanted, .. } => self.set_iocost(disk, wanted),
            Change::Persist { disk, wanted, .. } => {
                self.persist(disk, wanted).map(|()| udev::reload(&self.machine.root))
            }
            Change::Rule(file, _) => self.replace(file).map(|()| udev::reload(&self.machine.root)),
            Change::ShowWaits { found } => self.set_parameter(DEBUG_STATS, found.clone(), "Y".to_owned()),
            Change::SwapBios { found, wanted } => {
                self.set_parameter(SWAP_BIOS, found.to_string(), wanted.to_string())
            }
            Change::PodWeights => self.weigh_pods(),
            Change::Followed { unit, .. } => self.await_settings(unit),
            Change::Unit { .. } | Change::StaleDropIn(..) => {
                change.files().iter().try_for_each(|file| self.replace(file))
            }
            Change::Reload(_) => self.reload(),
            Change::Release => daemon::stop(self.machine, self.journal).map(drop),
            Change::Daemon { files, is_needed, .. } => self.set_daemon(files, *is_needed),
        }
    }

    /// Where the daemon runs, it takes the pods over once it has read the deployment again.
    fn weigh_pods(&self) -> Result<()> {
        match Holder::new(self.machine) {
            Err(DeployError::Journal(JournalError::Busy)) => {
                Ok(systemd::control("try-restart", daemon::UNIT)?)
            }
            holder => Wanted::of(&self.machine.deployment()?, self.machine, &PodClasses::new())
                .hold(&mut holder?, |_, _| false),
        }
    }

    /// The daemon writes the settings within a second, and they are read back.
    fn await_settings(&self, unit: &UnitSettings) -> Result<()> {
        let lacking = || Wanted::differences_of(unit, self.machine).into_iter().next();
        for _ in (0..25).take_while(|_| systemd::is_reachable(&self.machine.root) && lacking().is_some()) {
            thread::sleep(Duration::from_millis(200));
        }
        match lacking().filter(|_| systemd::is_reachable(&self.machine.root)) {
            Some(difference) if difference.found.is_none() => refuse!(
                "{} has no {}, since the cgroups above it do not hand that controller down; add it to their cgroup.subtree_control and run this again, or undo what was done with `isobench restore`",
                unit.path,
                difference.file
            ),
            Some(difference) => refuse!(
                "{} did not get its settings: it has {difference}. `journalctl -u isobench` says why, and `isobench restore` undoes what was done",
                unit.path
            ),
            None => Ok(()),
        }
    }

    fn set_daemon(&self, files: &[FileChange], is_needed: bool) -> Result<()> {
        if !is_needed {
            daemon::stop(self.machine, self.journal)?;
        }
        self.record_once(Undo::Reload { slices: BTreeSet::new() })?;
        files.iter().try_for_each(|file| self.replace(file))?;
        if !systemd::is_reachable(&self.machine.root) {
            return Ok(());
        }
        systemd::reload(None)?;
        if is_needed && systemd::control("restart", daemon::UNIT).is_err() {
            refuse!(
                "isobench.service did not start; `journalctl -u isobench` says why, and `isobench restore` undoes what was done"
            );
        }
        Ok(())
    }

    /// The values are read again, since a new scheduler has reset the depth.
    fn limit_queue(&self, disk: &Disk, name: &str, most: Option<u64>) -> Result<()> {
        let values = queue_limit::values(self.machine, disk, name, most);
        let Some((found, wanted)) = values.filter(|(found, wanted)| found != wanted) else { return Ok(()) };
        let (found, applied) = (found.to_string(), Some(wanted.to_string()));
        self.record(&[Undo::Queue { disk: DiskRef::of(disk), name: name.to_owned(), found, applied }])?;
        Ok(settings::write(disk.queue_file(name), wanted)?)
    }

    fn set_parameter(&self, path: &str, found: String, wanted: String) -> Result<()> {
        self.record(&[Undo::Setting { path: path.into(), found, applied: Some(wanted.clone()) }])?;
        Ok(settings::write(self.machine.path(path), wanted)?)
    }

    fn record_iocost(&self, disk: &Disk, wanted: &Setting) -> Result<()> {
        let (found, disk) = (Box::new(self.machine.iocost(disk).state()?), DiskRef::of(disk));
        self.record(&[Undo::Iocost { disk, found, applied: Some(*wanted), source: None }])
    }

    fn set_iocost(&self, disk: &Disk, wanted: &Setting) -> Result<()> {
        let iocost = self.machine.iocost(disk);
        let found = iocost.state()?;
        self.record_iocost(disk, wanted)?;
        let outcome = iocost.set(wanted).map_err(DeployError::from).and_then(|()| {
            vrate::bring_within(self.journal, self.machine, disk, wanted)?;
            let state = iocost.state()?;
            let shown = match (state.active(), state.stray_vrate()) {
                (None, _) => "iocost off".to_owned(),
                (Some(shown), _) if !state.has(wanted) => format!("{} {}", shown.model, shown.qos),
                (_, Some(vrate)) => format!("a vrate of {vrate}%"),
                (_, None) => return Ok(()),
            };
            refuse!("the kernel shows {shown} instead, so the old settings were put back")
        });
        if outcome.is_err() {
            iocost.restore(&found)?;
        }
        outcome
    }

    fn persist(&self, disk: &Disk, setting: &Setting) -> Result<()> {
        let Some(identity) = &disk.identity else { refuse!("{disk} has no identity") };
        let (root, rule) = (&self.machine.root, Persistence::rule(identity, setting));
        // An earlier rule would have the last word over any hwdb entry, so it is replaced in kind.
        let entry = Persistence::hwdb(root, disk, identity, setting)
            .filter(|_| !self.machine.path(&rule.path).exists());
        if let Some(entry) = entry {
            self.record(&[Undo::HwdbIndex { existed: self.machine.path(udev::HWDB_INDEX).exists() }])?;
            self.install(&entry.path, &entry.text)?;
            if udev::compile_hwdb(root).is_ok()
                && entry.hwdb_key.is_some_and(|key| udev::hwdb_answers(root, &key) == Some(true))
            {
                return Ok(());
            }
        }
        self.install(&rule.path, &rule.text)
    }

    fn replace(&self, FileChange { path, wanted, .. }: &FileChange) -> Result<()> {
        wanted
            .as_ref()
            .map_or_else(|| write(&self.machine.path(path), None), |text| self.install(path, text))?;
        // udev goes by its compiled index, and not by the file.
        if wanted.is_none() && path.extension().is_some_and(|extension| extension == "hwdb") {
            udev::compile_hwdb(&self.machine.root)?;
        }
        Ok(())
    }

    fn install(&self, path: &Path, text: &str) -> Result<()> {
        let new_folder = path.parent().filter(|folder| !self.machine.path(folder).exists());
        let entries = new_folder.map(|folder| Undo::Folder { path: folder.to_owned() }).into_iter();
        self.record(&entries.chain([Undo::File { path: path.to_owned() }]).collect::<Vec<_>>())?;
        write(&self.machine.path(path), Some(text))
    }

    fn units(&self) -> impl Iterator<Item = &UnitSettings> {
        self.wanted
            .protection
            .iter()
            .flat_map(|protection| &protection.units)
            .filter(|unit| unit.path.is_unit())
    }

    /// The slices of the units that earlier commands set up, and those of the wanted units.
    fn slices(&self) -> [BTreeSet<String>; 2] {
        let reloads = self.machine.journal.iter().filter_map(|(entry, _)| match entry {
            Undo::Reload { slices } => Some(slices.clone()),
            _ => None,
        });
        [reloads.flatten().collect(), self.units().map(|unit| unit.path.slice()).collect()]
    }

    /// systemd leaves a limit in force when its drop-in goes, so this lifts them all. The reload sets the wanted ones.
    fn prepare_units(&self) -> Result<()> {
        let [earlier, slices] = self.slices();
        // An earlier entry is undone later, and so serves these files too.
        if !slices.is_subset(&earlier) {
            self.record(&[Undo::Reload { slices: &slices - &earlier }])?;
        }
        for (entry, same_boot) in &self.machine.journal {
            if let Undo::Limit { cgroup, file, disk } = entry
                && let Some(disk) = disk.find_in(&self.machine.disks, *same_boot)
            {
                limits::lift(&self.machine.cgroup(cgroup.display()), file, disk.number)?;
            }
        }
        let mut entries: Vec<Undo> =
            self.units().flat_map(|unit| unit.limits_to_undo(self.machine)).collect();
        entries.dedup();
        entries.retain(|entry| !self.machine.journal.contains(&(entry.clone(), true)));
        self.record(&entries)
    }

    fn reload(&self) -> Result<()> {
        let [earlier, slices] = self.slices();
        let disks: Vec<&Disk> =
            self.wanted.disks.iter().filter_map(|policy| policy.disk_in(&self.machine.disks)).collect();
        self.units().try_for_each(|unit| unit.clear_weaker_disk_weights(&disks, self.machine))?;
        if systemd::is_reachable(&self.machine.root) {
            systemd::reload(slices.union(&earlier))?;
        }
        for unit in self.units() {
            if let Some(difference) =
                [unit.differences(&disks, self.machine), unit.differences_at_start(self.machine)?]
                    .concat()
                    .first()
            {
                let name = unit.path.name();
                refuse!(
                    "systemd did not take the settings of {name}: it has {difference}. Look for a later drop-in with \
                     `systemctl cat {name}`, or a slice above it with DisableControllers=. `isobench restore` undoes what was done"
                );
            }
        }
        Ok(())
    }
}
