//! Undoes every `apply` and `protect`: by the journal, and then by isobench's own files, in case the journal is lost.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use isobench_linux::journal::{Change as Undo, DiskRef, Journal, Owner};
use isobench_linux::systemd::{DROP_IN, UNIT_FOLDERS};
use isobench_linux::udev::{self, REMOVABLE};
use isobench_model::iocost::IocostState;
use isobench_store::DRAFT_PREFIX;
use isobench_telemetry::iocost;
use isobench_telemetry::pseudo_file::{entries, name_of};

use crate::candidate::IN_FORCE;
use crate::daemon;
use crate::error::Result;
use crate::machine::Machine;
use crate::plan::is_persisted;
use crate::stored::Stored;
use crate::units::UnitSettings;

const LOST_JOURNAL: &str =
    "the undo journal is lost, so the disks' queues keep their settings until the next boot";

/// Undoes a run that was cut off too. Returns a line for each thing put back.
pub fn restore(root: &Path) -> Result<Vec<String>> {
    restore_holding(root, &Journal::lock(root)?)
}

/// As [`restore`], for a command that goes on holding the machine.
pub fn restore_holding(root: &Path, journal: &Journal) -> Result<Vec<String>> {
    let undone_run = journal.undo(Owner::Run);
    let mut lines = daemon::stop(&Machine::read(root, None)?, journal)?;
    let in_kernel = unrecorded_settings(&Machine::read(root, None)?);
    lines.extend(journal.undo(Owner::Apply)?);
    for entry in own_files(&Machine::read(root, None)?).iter().chain(&in_kernel) {
        lines.extend(entry.undo(root, true)?);
    }
    lines.extend((!in_kernel.is_empty()).then(|| LOST_JOURNAL.to_owned()));
    udev::reload(root);
    // Undoing an empty journal removes the folder that held it.
    journal.undo(Owner::Apply)?;
    Ok([undone_run?, lines].concat())
}

/// What [`restore`] would do. This needs no root.
pub fn preview_restore(root: &Path) -> Result<Vec<String>> {
    let machine = Machine::read(root, None)?;
    let found =
        own_files(&machine).into_iter().chain(unrecorded_settings(&machine)).map(|entry| (entry, true));
    let mut lasting: Vec<(Undo, bool)> = Vec::new();
    for (entry, same_boot) in machine
        .journal
        .iter()
        .cloned()
        .chain(Journal::entries(root, Owner::Run)?)
        .chain(Journal::entries(root, Owner::Daemon)?)
        .chain(Journal::entries(root, Owner::Follower)?)
        .chain(found)
    {
        if !lasting.iter().any(|(earlier, _)| earlier.is_about_same(&entry)) {
            // An earlier boot's entry is undone where a later one has set the same thing again.
            let is_set_again =
                machine.journal.iter().any(|(later, same_boot)| *same_boot && later.is_about_same(&entry));
            lasting.push((entry, same_boot || is_set_again));
        }
    }
    let mut lines = Vec::from_iter(daemon::is_installed(&machine).then(|| format!("stop {}", daemon::UNIT)));
    for (entry, same_boot) in lasting.iter().rev() {
        lines.extend(entry.preview(root, *same_boot)?);
    }
    lines.dedup();
    Ok(lines)
}

/// The files that say that `restore` removes them, and drafts. The order is that in which to undo them.
fn own_files(machine: &Machine) -> Vec<Undo> {
    let absolute = |path: &Path| Path::new("/").join(path.strip_prefix(&machine.root).unwrap_or(path));
    let is_ours = |path: &PathBuf| {
        let is_marked = || {
            fs::read_to_string(path)
                .is_ok_and(|text| text.lines().next().is_some_and(|first| first.ends_with(REMOVABLE)))
        };
        let name = name_of(path);
        name.starts_with(DRAFT_PREFIX)
            || (([DROP_IN, daemon::UNIT].contains(&name.as_str()) || name.starts_with("99-isobench-"))
                && is_marked())
    };
    let of_units = UNIT_FOLDERS
        .iter()
        .flat_map(|folder| entries(&machine.path(folder)))
        .filter(|path| name_of(path).ends_with(".d"));
    let (mut all, mut has_hwdb) = (Vec::new(), false);
    for (folder, is_of_unit) in
        of_units.map(|folder| (folder, true)).chain(udev::FOLDERS.map(|folder| (machine.path(folder), false)))
    {
        let (ours, others): (Vec<_>, Vec<_>) = entries(&folder).into_iter().partition(is_ours);
        has_hwdb |= ours.iter().any(|path| name_of(path).ends_with(".hwdb"));
        all.extend(ours.iter().map(|path| Undo::File { path: absolute(path) }));
        all.extend(
            (is_of_unit && !ours.is_empty() && others.is_empty())
                .then(|| Undo::Folder { path: absolute(&folder) }),
        );
    }
    all.extend(has_hwdb.then_some(Undo::HwdbIndex { existed: false }));
    let units =
        UNIT_FOLDERS.map(|folder| machine.path(folder).join(daemon::UNIT)).into_iter().filter(is_ours);
    all.extend(
        units
            .map(|path| absolute(&path))
            .chain([daemon::learned_path(), Stored::path()])
            .map(|path| Undo::File { path }),
    );
    all
}

/// Without a journal, what was there before is not known, so iocost and the units go back to the kernel's defaults.
fn unrecorded_settings(machine: &Machine) -> Vec<Undo> {
    let deployment = machine.deployment().unwrap_or_default();
    let protection = deployment.protection.iter().filter(|protection| !protection.is_exported);
    let units: Vec<&UnitSettings> = protection.flat_map(|protection| &protection.units).collect();
    let mut all: Vec<Undo> = units.iter().flat_map(|unit| unit.limits_to_undo(machine)).collect();
    let slices: BTreeSet<String> = units.iter().map(|unit| unit.path.slice()).collect();
    all.extend((!slices.is_empty()).then_some(Undo::Reload { slices }));
    for disk in &machine.disks {
        let Some(setting) = machine.iocost_state(disk).as_ref().and_then(IocostState::setting) else {
            continue;
        };
        let policy = deployment.policy_for(disk, &machine.disks).filter(|policy| !policy.is_exported);
        let is_ours = policy.map_or_else(
            || is_persisted(disk, &setting, machine),
            |policy| {
                policy.source.solution != IN_FORCE
                    && policy.control.setting().is_some_and(|ours| ours.lines() == setting.lines())
            },
        );
        let found = Box::new(iocost::parse("", "", disk.number));
        all.extend(is_ours.then(|| Undo::Iocost {
            disk: DiskRef::of(disk),
            found,
            applied: None,
            source: None,
        }));
    }
    if machine.journal.is_empty() { all } else { Vec::new() }
}
