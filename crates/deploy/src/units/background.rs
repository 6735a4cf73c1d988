//! The limits that the background units get on a disk, beside their weights.

use std::fs;
use std::path::PathBuf;

use isobench_linux::journal::DiskRef;
use isobench_linux::systemd;
use isobench_linux::udev::rule::Selector;
use isobench_model::recipe::{EXT4_EXTENT, IO_MAX_SLICE, Recipe};
use isobench_model::scenario::Weights;
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file::{entries, name_of};
use isobench_telemetry::stack::Stack;

use super::arrangement::Arrangement;
use super::settings::{DiskLimit, LimitKind, UnitSettings};
use super::target::Target;
use crate::error::Result;
use crate::machine::Machine;
use crate::notes::Notes;

/// A name for the disk that lasts across boots, and that a unit file can hold as it is.
pub(crate) fn lasting_name(disk: &Disk, machine: &Machine) -> Option<String> {
    let node = machine.path("/dev").join(&disk.name);
    let links = entries(&machine.path("/dev/disk/by-id"));
    let to_disk = links.iter().filter(|link| fs::canonicalize(link).is_ok_and(|target| target == node));
    to_disk.map(|link| format!("/dev/disk/by-id/{}", name_of(link))).filter(|link| is_plain(link)).min()
}

fn is_plain(path: &str) -> bool {
    path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:+".contains(c))
}

pub(crate) fn device_path(disk: &Disk, machine: &Machine) -> String {
    lasting_name(disk, machine).unwrap_or_else(|| format!("/dev/{}", disk.name))
}

/// The limits that a unit has on a disk, and that `protect` did not give it.
fn admins_limits(unit: &Target, disk: &Disk, machine: &Machine) -> Result<Vec<DiskLimit>> {
    if !unit.is_unit() || !systemd::is_reachable(&machine.root) {
        return Ok(Vec::new());
    }
    let kinds = [LimitKind::Rbps, LimitKind::Wbps, LimitKind::Riops, LimitKind::Wiops];
    let ours =
        machine.drop_ins.iter().filter(|each| each.unit == unit.name()).flat_map(|each| each.text.lines());
    let read = |line: &str| {
        let (setting, rest) = line.split_once('=')?;
        let ((path, value), kind) =
            (rest.rsplit_once(' ')?, kinds.into_iter().find(|kind| kind.setting() == setting)?);
        // systemd follows a path down to its disk only where there is one.
        let stack = Stack::holding(&machine.root, &fs::canonicalize(path).ok()?).ok()?;
        let limit = DiskLimit { kind, device: path.to_owned(), disk: None, value: value.parse().ok()? };
        (stack.disks.len() == 1 && stack.is_on(disk)).then_some(limit)
    };
    let shown = systemd::show(&unit.askable_name(), &kinds.map(LimitKind::setting))?;
    Ok(shown.lines().filter(|line| ours.clone().all(|our_line| our_line != *line)).filter_map(read).collect())
}

impl Arrangement<'_> {
    /// Gives the background units the recipe's limits on a disk of this machine, unless their own are lower.
    pub fn limit_on(
        &mut self,
        disk: &Disk,
        recipe: &Recipe,
        machine: &Machine,
        notes: &mut Notes,
    ) -> Result<()> {
        self.warn_of_write_bound(&disk.name, recipe, notes);
        journal_warning(disk, recipe, self.request.has_background(), machine)
            .into_iter()
            .for_each(|text| notes.warn(text));
        let limits = self.limits(recipe, &device_path(disk, machine), Some(DiskRef::of(disk)));
        for unit in self.background().filter(|_| !limits.is_empty()) {
            let theirs = admins_limits(&unit.path, disk, machine)?;
            // systemd writes a whole line of io.max for each path, so one under a second name would wipe the other.
            let their_device = theirs.iter().map(|limit| &limit.device).rfind(|path| is_plain(path));
            for limit in &limits {
                if !theirs.iter().any(|existing| existing.kind == limit.kind && existing.value <= limit.value)
                {
                    unit.limits.push(DiskLimit {
                        device: their_device.unwrap_or(&limit.device).clone(),
                        ..limit.clone()
                    });
                }
            }
        }
        Ok(())
    }

    /// Gives the background units their limits on the disks of other machines. A unit file names a disk only by a path.
    pub fn limit_elsewhere(&mut self, disks: &Selector, recipe: &Recipe, notes: &mut Notes) {
        if let Selector::Kernel(name) | Selector::Link(name) = disks {
            self.warn_of_write_bound(&disks.to_string(), recipe, notes);
            if recipe.write_bound.is_some() && self.request.has_background() {
                notes.warn("on ext4, commits can wait for those writes; the limit that prevents it depends on each machine's memory, so run protect there");
            }
            let limits = self.limits(recipe, &format!("/dev/{name}"), None);
            self.background().for_each(|unit| unit.limits.extend(limits.clone()));
        } else if recipe.write_bound.is_some() {
            notes.warn(format!(
                "on {disks}, a neighbour that writes can still stall the service; the limit that prevents it needs -D and --background"
            ));
        } else if self.request.has_background() && recipe.write_limit().is_some() {
            notes.warn(format!(
                "on {disks}, commits on ext4 can wait for the background's writeback; the limit that prevents it needs -D"
            ));
        }
    }

    /// Keeps the limits on absent disks for the units that stay in the background.
    pub fn keep_limits_on_absent(&mut self, earlier: &[UnitSettings], is_kept: impl Fn(&DiskRef) -> bool) {
        for unit in &mut self.units {
            let same =
                earlier.iter().filter(|old| old.path == unit.path && old.is_favoured() == unit.is_favoured());
            let limits: Vec<_> = same
                .flat_map(|old| &old.limits)
                .filter(|limit| limit.disk.as_ref().is_some_and(&is_kept))
                .cloned()
                .collect();
            unit.limits.extend(limits);
        }
    }

    fn warn_of_write_bound(&self, disk: &str, recipe: &Recipe, notes: &mut Notes) {
        let Some(bound) = recipe.write_bound else { return };
        let outcome = match self.request.has_background() {
            true => format!("so the background may write only {bound}/s"),
            false => {
                "so a neighbour that writes can still stall the service; name it with --background".to_owned()
            }
        };
        notes
            .warn(format!("{disk} writes far more slowly beside reads than its parameters allow, {outcome}"));
    }

    /// The limits of each background unit.
    fn limits(&mut self, recipe: &Recipe, device: &str, disk: Option<DiskRef>) -> Vec<DiskLimit> {
        background_limits(recipe, self.background().count().max(1) as u64, device, disk)
    }
}

/// The limits of one of `count` background units.
pub(crate) fn background_limits(
    recipe: &Recipe,
    count: u64,
    device: &str,
    disk: Option<DiskRef>,
) -> Vec<DiskLimit> {
    let [riops, wiops] = recipe.background_iops.map(|iops| Some((iops? / count).max(2)));
    let wbps = recipe.writes_for_each_of(count).map(|rate| rate.0);
    let limit = |(kind, value): (LimitKind, Option<u64>)| {
        Some(DiskLimit { kind, device: device.to_owned(), disk: disk.clone(), value: value? })
    };
    [(LimitKind::Wbps, wbps), (LimitKind::Riops, riops), (LimitKind::Wiops, wiops)]
        .into_iter()
        .filter_map(limit)
        .collect()
}

/// Says what is left of ext4's priority inversion on this disk, if that can be felt.
fn journal_warning(disk: &Disk, recipe: &Recipe, has_background: bool, machine: &Machine) -> Option<String> {
    let least_share =
        f64::from(Weights::NEIGHBOUR.io) / f64::from(Weights::NEIGHBOUR.io + Weights::PROTECTED.io);
    let longest_hold = EXT4_EXTENT.as_f64() / (least_share * recipe.write_rate?.as_f64());
    // Each journal's folder is named for its device and its inode, as in `dm-0-8`.
    let is_on_disk = |journal: &PathBuf| {
        let device = machine.path("/sys/class/block").join(name_of(journal).rsplit_once('-')?.0);
        Some(Stack::under(&[device]).ok()?.is_on(disk))
    };
    let has_journal =
        entries(&machine.path("/proc/fs/jbd2")).iter().any(|each| is_on_disk(each) == Some(true));
    let cure = match (recipe.write_limit(), has_background) {
        (Some(_), false) => "Naming the neighbour with --background removes most of that wait",
        (Some(_), true) => {
            "The limit on the background's writes removes most of that wait, but not while the service fills the disk itself"
        }
        (None, _) => "No setting shortens that wait on a disk of this speed",
    };
    (has_journal && longest_hold > IO_MAX_SLICE.0).then(|| {
        format!(
            "on {}, ext4 holds a journal handle while iocost makes a neighbour's writeback sleep, and each commit waits for \
             that handle. {cure}. Only another filesystem, such as xfs, removes all of it",
            disk.name
        )
    })
}
