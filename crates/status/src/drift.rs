//! How a machine differs from its deployment, as mistakes.

use isobench_deploy::daemon::UNIT;
use isobench_deploy::{Change, Difference, FileChange, UnitSettings, Whereabouts};
use isobench_linux::limits::{LATENCY, MAX, stricter};
use isobench_linux::queue::WBT;
use isobench_report::quoted;
use isobench_telemetry::cgroup_tree::path_of;

use crate::mistake::{Kind, Mistake, Reach, Verdict, mistake};
use crate::snapshot::{Deployed, DiskReading, Snapshot};
use crate::weights::cap_on;

pub(crate) fn find(machine: &Snapshot) -> Vec<Mistake> {
    let deployed = match &machine.deployed {
        Ok(deployed) => deployed,
        Err(cause) => {
            let text = format!("what isobench set up cannot be read, so drift would go unseen: {cause}");
            return vec![mistake(
                Kind::Unreadable,
                Reach::All,
                text,
                "mend or remove that file, as the message says",
            )];
        }
    };
    let mut all: Vec<Mistake> = deployed
        .units
        .iter()
        .filter_map(|(unit, whereabouts)| of_place(unit, whereabouts, machine))
        .collect();
    for change in &deployed.changes {
        match change.disk() {
            Some(disk) => {
                let reading = machine.disks.iter().find(|reading| reading.disk.number == disk.number);
                all.extend(reading.and_then(|reading| of_disk(change, reading, deployed, machine)));
            }
            None => all.extend(of_rest(change, deployed, machine)),
        }
    }
    all
}

fn drifted(subject: &str, name: &str, found: &dyn ToString, wanted: &dyn ToString) -> Option<String> {
    let [found, wanted] = [found.to_string(), wanted.to_string()];
    (found != wanted)
        .then(|| format!("{subject} has {found} in {name}, and `isobench protect` gave it {wanted}"))
}

fn lost(FileChange { path, found, .. }: &FileChange, what: &str, when: &str) -> String {
    let state = if found.is_some() { "has been changed" } else { "is gone" };
    format!("{} {state}, so {what} would be lost at the next {when}", path.display())
}

/// A neighbour's settings concern every service.
fn reach_of(unit: &UnitSettings) -> Reach {
    if unit.is_favoured() { Reach::Cgroup(unit.path.to_string()) } else { Reach::All }
}

fn of_place(unit: &UnitSettings, whereabouts: &Whereabouts, machine: &Snapshot) -> Option<Mistake> {
    let (name, slice) = (unit.path.name(), unit.path.slice());
    let (text, fix) = match whereabouts {
        Whereabouts::Gone if unit.is_favoured() => (
            format!(
                "{name} has ended, and whatever runs in its place has none of its settings; after the fix, name that with `protect --add --service`"
            ),
            machine.again(),
        ),
        Whereabouts::AwaitingRestart(found) => (
            format!(
                "{name} still runs as {found}, and its weights are meant for /{slice}, where a restart puts it"
            ),
            format!("sudo systemctl restart {}", quoted(name)),
        ),
        Whereabouts::Moved(found) => {
            (format!("{name} runs as {found} now, and its weights were set for /{slice}"), machine.again())
        }
        Whereabouts::Leaving(_) => {
            let text = format!(
                "{name}'s files no longer put it in /{slice}, for which its weights were set, so its next start ends them. The fix restarts it"
            );
            return Some(mistake(Kind::WillNotLast, reach_of(unit), text, machine.again()));
        }
        _ => return None,
    };
    Some(mistake(Kind::UnitMoved, reach_of(unit), text, fix))
}

/// BFQ under iocost has a mistake of its own, which says more than a difference does.
fn of_disk(
    change: &Change,
    reading: &DiskReading,
    deployed: &Deployed,
    machine: &Snapshot,
) -> Option<Mistake> {
    let (disk, has_bfq_mistake) =
        (&reading.disk.name, reading.is_on() && reading.scheduler.as_deref() == Some("bfq"));
    let (kind, text, is_fatal) = match change {
        // Writeback throttling comes back by itself when iocost goes off.
        Change::Queue { name: WBT, .. }
            if !reading.is_on() && reading.policy.as_ref()?.control.is_iocost() =>
        {
            return None;
        }
        Change::Queue { name, found, wanted, .. } if !has_bfq_mistake => {
            (Kind::Drifted, drifted(disk, name, found, wanted)?, *wanted == "bfq")
        }
        Change::QueueLimit { name, found, wanted, .. }
            if !has_bfq_mistake && stricter(name, *found, *wanted) == *wanted =>
        {
            (Kind::Drifted, drifted(disk, name.trim_start_matches("../"), found, wanted)?, false)
        }
        Change::Iocost { found, wanted, source, .. } if !found.has(wanted) => {
            let now = if found.active().is_some() {
                "has other parameters, perhaps from systemd's hwdb"
            } else {
                "is off"
            };
            (
                Kind::Drifted,
                format!("iocost on {disk} has drifted: it was set from {source}, and now {now}"),
                found.active().is_none(),
            )
        }
        // Release 4afea9f recorded no solution, and its rule may be worded otherwise.
        Change::Persist { found, .. }
            if deployed.has_files
                && (found.is_none() || !reading.policy.as_ref()?.source.solution.is_empty()) =>
        {
            (
                Kind::WillNotLast,
                format!("udev no longer has {disk}'s parameters, so they would be lost at the next boot"),
                false,
            )
        }
        _ => return None,
    };
    let found = mistake(kind, Reach::Disk(disk.clone()), text, machine.again_on(reading)?);
    Some(if is_fatal { Mistake { verdict: Verdict::NotProtected, ..found } } else { found })
}

fn of_rest(change: &Change, deployed: &Deployed, machine: &Snapshot) -> Vec<Mistake> {
    let is_recorded =
        deployed.has_files && machine.protection().is_some_and(|protection| !protection.is_read_back);
    let (kind, text) = match change {
        Change::Unit { unit, drop_in, differences, overrides, .. } => {
            let path = unit.path.to_string();
            let mut all: Vec<Mistake> = differences
                .iter()
                .filter_map(|difference| of_difference(unit, difference, machine))
                .collect();
            // A cause that lies in a file says more than its effect.
            let in_files = overrides.iter().map(ToString::to_string);
            let cause = in_files
                .chain(
                    drop_in
                        .iter()
                        .filter(|_| is_recorded)
                        .map(|file| lost(file, &format!("the settings of {path}"), "reload")),
                )
                .next();
            match (all.first_mut(), cause) {
                (Some(effect), Some(_)) if overrides.is_empty() => {
                    effect.text += ", and its drop-in has been changed or removed"
                }
                (Some(effect), Some(cause)) => effect.text = format!("{}: {cause}", effect.text),
                (None, Some(cause)) => {
                    all.push(mistake(Kind::WillNotLast, reach_of(unit), cause, machine.again()))
                }
                (_, None) => {}
            }
            return all;
        }
        Change::Followed { unit, differences, .. } => {
            return differences
                .iter()
                .filter_map(|difference| of_difference(unit, difference, machine))
                .collect();
        }
        Change::Daemon { is_needed: true, governs: false, .. } if !deployed.runs_daemon => {
            let text = format!("{UNIT} does not run, so a target that is made again would lose its settings");
            let is_exported = machine.protection().is_some_and(|protection| protection.is_exported);
            let fix = if is_exported { format!("sudo systemctl start {UNIT}") } else { machine.again() };
            return vec![mistake(Kind::WillNotLast, Reach::All, text, fix)];
        }
        Change::SwapBios { found, wanted } => {
            (Kind::Drifted, drifted("dm-crypt", "swap_bios", found, wanted))
        }
        Change::ShowWaits { found } if is_recorded => {
            (Kind::Drifted, drifted("the kernel", "blkcg_debug_stats", found, &"Y"))
        }
        Change::Daemon { files, is_needed: true, .. } if is_recorded => {
            (Kind::WillNotLast, files.first().map(|file| lost(file, UNIT, "boot")))
        }
        Change::Rule(file, subject) if is_recorded => (Kind::WillNotLast, Some(lost(file, subject, "boot"))),
        _ => return Vec::new(),
    };
    Vec::from_iter(text.map(|text| mistake(kind, Reach::All, text, machine.again())))
}

/// A `memory.low` that caps another's has a mistake of its own.
fn of_difference(
    unit: &UnitSettings,
    Difference { file, found, wanted }: &Difference,
    machine: &Snapshot,
) -> Option<Mistake> {
    let (path, nodes) = (unit.path.to_string(), &machine.cgroups);
    let mut capping = (0..nodes.len()).filter_map(|index| cap_on(nodes, index));
    if file == "memory.low" && capping.any(|(parent, _)| path_of(nodes, parent) == path) {
        return None;
    }
    let kind = if file.ends_with(".weight") { Kind::WeightDrifted } else { Kind::Drifted };
    let text = drifted(&path, file, &found.as_deref().unwrap_or("nothing"), wanted)?;
    let is_the_control = machine.disks.iter().any(|reading| reading.limit_control() == Some(file.as_str()))
        && [MAX, LATENCY].contains(&file.as_str());
    let is_weight_lost = kind == Kind::WeightDrifted && file.starts_with("io.");
    let verdict = if is_the_control || is_weight_lost { Verdict::NotProtected } else { Verdict::AtRisk };
    Some(Mistake { verdict, ..mistake(kind, reach_of(unit), text, machine.again()) })
}
