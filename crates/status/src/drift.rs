//! The changes of a plan, as mistakes.

use isobench_deploy::{Change, Difference};
use isobench_linux::limits::stricter;
use isobench_telemetry::cgroup_tree::path_of;

use crate::mistake::{Kind, Mistake, mistake};
use crate::snapshot::Snapshot;
use crate::weights::cap_on;

const PROTECT_AGAIN: &str = "run the same `isobench protect` again";

/// BFQ and a capped `memory.low` have mistakes of their own, which say more than a difference does.
pub(crate) fn find(machine: &Snapshot) -> Vec<Mistake> {
    let changes = match &machine.drift {
        Ok(changes) => changes,
        Err(cause) => {
            let text = format!("what isobench set up cannot be read, so drift would go unseen: {cause}");
            return vec![mistake(Kind::Unreadable, text, "mend or remove that file, as the message says")];
        }
    };
    let caps_another = |path: &str| {
        let mut parents = (0..machine.cgroups.len()).filter_map(|index| cap_on(&machine.cgroups, index));
        parents.any(|(parent, _)| path_of(&machine.cgroups, parent) == path)
    };
    let mut all = Vec::new();
    for change in changes {
        let reading =
            change.disk().map(|disk| machine.disks.iter().find(|reading| reading.disk.number == disk.number));
        // The user asked about another disk.
        if matches!(reading, Some(None)) {
            continue;
        }
        let has_bfq_mistake = reading
            .flatten()
            .is_some_and(|reading| reading.is_on() && reading.scheduler.as_deref() == Some("bfq"));
        let drifted = |subject: &str, name: &str, found: &dyn ToString, wanted: &dyn ToString| {
            let [found, wanted] = [found.to_string(), wanted.to_string()];
            let text = format!("{subject} has {found} in {name}, and `isobench protect` gave it {wanted}");
            (found != wanted && !has_bfq_mistake).then(|| mistake(Kind::Drifted, text, PROTECT_AGAIN))
        };
        match change {
            Change::Queue { disk, name, found, wanted } => {
                all.extend(drifted(&disk.name, name, found, wanted))
            }
            Change::QueueLimit { disk, name, found, wanted, .. }
                if stricter(name, *found, *wanted) == *wanted =>
            {
                all.extend(drifted(&disk.name, name.trim_start_matches("../"), found, wanted));
            }
            Change::SwapBios { found, wanted } => all.extend(drifted("dm-crypt", "swap_bios", found, wanted)),
            Change::Iocost { disk, found, wanted, source } if !found.has(wanted) => {
                let now = if found.active().is_some() { "has other parameters" } else { "is off" };
                let text =
                    format!("iocost on {} has drifted: it was set from {source}, and now {now}", disk.name);
                let fix = "find what rewrote io.cost.*, such as systemd's hwdb, then put the parameters in force again";
                all.push(mistake(Kind::Drifted, text, fix));
            }
            Change::Unit { unit, differences, .. } => {
                for Difference { file, found, wanted } in differences.iter().filter(|difference| {
                    difference.file != "memory.low" || !caps_another(&unit.path.to_string())
                }) {
                    let kind = if file.ends_with(".weight") { Kind::WeightDrifted } else { Kind::Drifted };
                    let found =
                        drifted(&unit.path.to_string(), file, &found.as_deref().unwrap_or("nothing"), wanted);
                    all.extend(found.map(|found| Mistake { kind, ..found }));
                }
            }
            _ => {}
        }
    }
    all
}
