//! The changes that would make a machine as its deployment has it. There are none where all is as it should be.
//!
//! `protect` and `apply` carry them out, `protect -o` writes their files, and `status` reports them as drift.

use std::path::{Path, PathBuf};

use isobench_linux::iocost::DEBUG_STATS;
use isobench_linux::journal::DiskRef;
use isobench_linux::limits::{self, BFQ_LOW_LATENCY, QUEUE_DEPTH, SWAP_BIOS};
use isobench_linux::queue::{SCHEDULER, WBT};
use isobench_linux::settings;
use isobench_linux::udev::{self, Persistence};
use isobench_model::iocost::Setting;
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file;

use crate::change::{Change, FileChange};
use crate::deployment::{Deployment, DiskPolicy, Lifetime, Protection};
use crate::error::Result;
use crate::follow::{PodClasses, Wanted};
use crate::machine::Machine;
use crate::units::EXPORT_NOTE;
use crate::{daemon, export, queue_limit};

/// The changes are in the order in which to make them. A disk that is absent has none.
pub fn plan(wanted: &Deployment, found: &Machine) -> Vec<Change> {
    let present: Vec<(&Disk, &DiskPolicy)> =
        wanted.disks.iter().filter_map(|policy| Some((policy.disk_in(&found.disks)?, policy))).collect();
    let mut changes = Vec::from_iter(daemon::release(wanted, found));
    changes.extend(present.iter().flat_map(|(disk, policy)| disk_changes(disk, policy, wanted, found)));
    if let Some((path, text)) = export::rules(wanted) {
        changes.extend(file(path, text, found).map(|file| Change::Rule(file, "the disks".to_owned())));
    }
    for identity in wanted.forgotten.iter().filter_map(|disk| disk.identity.as_ref()) {
        for path in Persistence::paths(identity).into_iter().chain([Persistence::queue_path(identity)]) {
            let removal = found.text(&path).map(|text| FileChange { path, found: Some(text), wanted: None });
            changes.extend(removal.map(|file| Change::Rule(file, format!("the disk {}", identity.value))));
        }
    }
    let has_iocost = present.iter().any(|(_, policy)| policy.control.is_iocost());
    // A container may have that file only to read.
    let is_writable = || settings::is_writable(found.path(DEBUG_STATS));
    if has_iocost && (wanted.protection.is_some() || (wanted.weighs_pods && is_writable())) {
        let hidden = pseudo_file::read(found.path(DEBUG_STATS)).ok().filter(|value| value != "Y");
        changes.extend(hidden.map(|found| Change::ShowWaits { found }));
    }
    if wanted.weighs_pods {
        let pods = Deployment { weighs_pods: true, ..Deployment::default() };
        let lacking = Wanted::of(&pods, found, &PodClasses::new()).differences();
        changes.extend(lacking.first().map(|_| Change::PodWeights));
    }
    if let Some(protection) = &wanted.protection {
        let disks: Vec<&Disk> = present.iter().map(|(disk, _)| *disk).collect();
        changes.extend(swap_changes(protection, found));
        changes.extend(unit_changes(protection, &disks, found));
    }
    let of_daemon = daemon::change(wanted, found);
    let is_new = matches!(&of_daemon, Some(Change::Daemon { files, .. }) if !files.is_empty());
    let protection = wanted.protection.iter().filter(|protection| protection.lifetime != Lifetime::Exported);
    changes.extend(of_daemon);
    for unit in protection.flat_map(|protection| &protection.units).filter(|unit| !unit.path.is_unit()) {
        let differences = Wanted::differences_of(unit, found);
        if is_new || !differences.is_empty() {
            changes.push(Change::Followed {
                summary: unit.summary_against(found),
                unit: Box::new(unit.clone()),
                differences,
            });
        }
    }
    changes
}

/// As [`plan`], but systemd is also asked what it would give the stopped units, since it may hold values that no file has any more.
pub fn plan_with_stopped_units(wanted: &Deployment, found: &Machine) -> Result<Vec<Change>> {
    let mut changes = plan(wanted, found);
    let Some(protection) = wanted
        .protection
        .as_ref()
        .filter(|_| !changes.iter().any(|change| matches!(change, Change::Reload(_))))
    else {
        return Ok(changes);
    };
    let differences =
        protection.units.iter().map(|unit| unit.differences_at_start(found)).collect::<Result<Vec<_>>>()?;
    changes.extend(differences.concat().first().map(|_| Change::Reload(protection.lifetime.unit_folder())));
    Ok(changes)
}

fn file(path: PathBuf, text: String, machine: &Machine) -> Option<FileChange> {
    let (found, wanted) = (machine.text(&path), Some(text));
    (found != wanted).then_some(FileChange { path, found, wanted })
}

fn disk_changes(disk: &Disk, policy: &DiskPolicy, deployment: &Deployment, machine: &Machine) -> Vec<Change> {
    let (scheduler, persists) = (policy.control.scheduler(), policy.lifetime == Lifetime::Persistent);
    let current = |name| pseudo_file::current(disk.queue_file(name)).ok();
    let resets_queue = current(SCHEDULER).is_some_and(|found| found != scheduler);
    let queue = |name, found: Option<String>, wanted| {
        let found = found.filter(|found| policy.queue.is_some() && (resets_queue || found != wanted))?;
        Some(Change::Queue { disk: disk.clone(), name, found, wanted })
    };
    let mut changes = Vec::from_iter(queue(SCHEDULER, current(SCHEDULER), scheduler));
    if scheduler == "bfq" {
        // BFQ starts with its heuristics on.
        changes.extend(queue(
            BFQ_LOW_LATENCY,
            current(BFQ_LOW_LATENCY).or(resets_queue.then(|| "1".into())),
            "0",
        ));
    }
    // An earlier set-up's limits are lifted before the governor first runs, and are its own from then on.
    let is_governed = policy.control.adaptive().is_some();
    let bounded = policy
        .queue
        .iter()
        .filter(|_| !is_governed || machine.governed().all(|other| other.number != disk.number));
    for (name, most) in bounded.flat_map(limits::queue_bounds) {
        let Some((found, wanted)) = queue_limit::values(machine, disk, name, most) else { continue };
        let after_reset = most.filter(|_| resets_queue && name == QUEUE_DEPTH);
        if let Some(wanted) = after_reset.or((wanted != found).then_some(wanted)) {
            changes.push(Change::QueueLimit { disk: disk.clone(), name, found, wanted, most });
        }
    }
    if let Some(wanted) = policy.control.setting() {
        let found = Box::new(machine.iocost_state(disk).unwrap_or_default());
        if !found.has(&wanted) || found.stray_vrate().is_some() {
            changes.push(Change::Iocost {
                disk: disk.clone(),
                found,
                wanted,
                source: policy.source.text.clone(),
            });
        }
        if persists && !is_persisted(disk, &wanted, machine) {
            changes.push(Change::Persist { disk: disk.clone(), found: machine.persisted_by(disk), wanted });
        }
    }
    if let Some(path) = machine.persisted_by(disk).filter(|_| is_governed && persists) {
        let removal = FileChange { found: machine.text(&path), path, wanted: None };
        changes.push(Change::Rule(removal, format!("{}'s fixed parameters", disk.name)));
    }
    // Writeback throttling is set after the parameters, since iocost may suspend it by itself.
    changes.extend(queue(WBT, current(WBT), "0"));
    if let (true, Some(identity), Some(recipe)) = (persists, &disk.identity, &policy.queue) {
        let units = deployment.protection.iter().flat_map(|protection| &protection.units);
        let is_here =
            |known: &Option<DiskRef>| known.as_ref().is_some_and(|known| known.identity == disk.identity);
        let lines: Vec<_> = units
            .flat_map(|unit| unit.cgroup_lines(scheduler == "bfq", |limit| is_here(&limit.disk)))
            .collect();
        let Persistence { path, text, .. } = Persistence::queue_rule(identity, scheduler, recipe, &lines);
        changes.extend(file(path, text, machine).map(|file| {
            Change::Rule(
                file,
                format!(
                    "{}'s queue{}",
                    disk.name,
                    if lines.is_empty() { "" } else { " and the units' limits on it" }
                ),
            )
        }));
    }
    changes
}

pub(crate) fn is_persisted(disk: &Disk, setting: &Setting, machine: &Machine) -> bool {
    let Some(identity) = &disk.identity else { return false };
    let rule = Persistence::rule(identity, setting);
    match machine.text(&rule.path) {
        Some(text) => text == rule.text,
        None => Persistence::hwdb(&machine.root, disk, identity, setting).is_some_and(|entry| {
            machine.text(&entry.path) == Some(entry.text)
                && entry.hwdb_key.is_some_and(|key| udev::hwdb_answers(&machine.root, &key) != Some(false))
        }),
    }
}

fn swap_changes(protection: &Protection, machine: &Machine) -> Vec<Change> {
    let found = protection.swap_bios.and_then(|_| pseudo_file::read_number(machine.path(SWAP_BIOS)).ok());
    let Some((most, found)) = protection.swap_bios.zip(found) else { return Vec::new() };
    // The kernel takes 0 for its default.
    let wanted = if found == 0 { most } else { most.min(found) };
    // The governor lowers the present value further, so that is no guide for the rule.
    let Persistence { path, text, .. } =
        Persistence::swap_bios_rule(if protection.program.is_some() { most } else { wanted });
    let rule = file(path, text, machine).filter(|_| protection.lifetime == Lifetime::Persistent);
    let now = (wanted != found).then_some(Change::SwapBios { found, wanted });
    now.into_iter().chain(rule.map(|file| Change::Rule(file, "swap_bios".to_owned()))).collect()
}

fn unit_changes(
    Protection { units, lifetime, .. }: &Protection,
    disks: &[&Disk],
    machine: &Machine,
) -> Vec<Change> {
    let (mut changes, mut paths) = (Vec::new(), Vec::new());
    let (is_export, folder) = (*lifetime == Lifetime::Exported, lifetime.unit_folder());
    for unit in units.iter().filter(|unit| unit.path.is_unit()) {
        let (path, text) = unit.drop_in(folder, is_export);
        paths.push(machine.path(&path));
        let drop_in = file(path, text, machine);
        let differences = if is_export { Vec::new() } else { unit.differences(disks, machine) };
        let overrides = if is_export { Vec::new() } else { unit.overrides(machine) };
        if drop_in.is_some() || !differences.is_empty() || !overrides.is_empty() {
            let summary = unit.summary_against(machine);
            changes.push(Change::Unit {
                unit: Box::new(unit.clone()),
                summary,
                drop_in,
                differences,
                overrides,
            });
        }
    }
    for old in machine.drop_ins.iter().filter(|old| !is_export || old.text.starts_with(EXPORT_NOTE)) {
        if let Some(path) = old.path.strip_prefix(&machine.root).ok().filter(|_| !paths.contains(&old.path)) {
            let removal =
                FileChange { path: Path::new("/").join(path), found: Some(old.text.clone()), wanted: None };
            changes.push(Change::StaleDropIn(removal, old.unit.clone()));
        }
    }
    changes.extend((!changes.is_empty() && !is_export).then_some(Change::Reload(folder)));
    changes
}
