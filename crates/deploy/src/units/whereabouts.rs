//! Where a unit runs, against where its settings expect it.

use std::collections::BTreeMap;

use isobench_telemetry::pseudo_file::{entries, name_of};

use super::settings::UnitSettings;
use super::target::Target;
use crate::machine::Machine;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// The unit's cgroup, or those of a template's instances.
    Running(Vec<String>),
    /// The unit runs where it is expected, but its files now put it in another slice.
    Leaving(Vec<String>),
    Stopped,
    /// A scope cannot be started again.
    Gone,
    /// The unit is in this cgroup until it is restarted.
    AwaitingRestart(String),
    /// The unit's files have put it in this cgroup since it was set up.
    Moved(String),
}

impl Machine {
    /// The cgroup of each running unit of the system's own systemd, by the unit's name.
    pub(crate) fn running_units(&self) -> BTreeMap<String, String> {
        let (mut slices, mut running) = (vec![String::new()], BTreeMap::new());
        while let Some(slice) = slices.pop() {
            for name in entries(self.cgroup(&slice).path()).iter().map(|path| name_of(path)) {
                slices.extend(name.ends_with(".slice").then(|| format!("{slice}{name}/")));
                let path = format!("{slice}{name}");
                running.extend(self.is_in_use(&path).then_some((name, path)));
            }
        }
        running
    }
}

impl UnitSettings {
    pub fn whereabouts(&self, machine: &Machine) -> Whereabouts {
        let (cgroups, name) = (self.cgroups(machine), self.path.name());
        if !self.path.is_unit() {
            return if cgroups.is_empty() { Whereabouts::Stopped } else { Whereabouts::Running(cgroups) };
        }
        let in_files = machine.assignments(&self.path);
        let is_placed_here = match in_files.iter().rfind(|each| each.key == "Slice") {
            Some(last) => Target::within(&last.value, name) == self.path,
            None => self.path.is_moved() || self.path.is_in_usual_slice(),
        };
        if !cgroups.is_empty() {
            // systemd works a slice with a specifier out for each instance.
            let is_known = !in_files.is_empty()
                && in_files.iter().all(|each| each.key != "Slice" || !each.value.contains('%'));
            return if is_known && !is_placed_here {
                Whereabouts::Leaving(cgroups)
            } else {
                Whereabouts::Running(cgroups)
            };
        }
        let Some((_, found)) =
            machine.running_units().into_iter().find(|(running, _)| self.path.has_name(running))
        else {
            return if name.ends_with(".scope") { Whereabouts::Gone } else { Whereabouts::Stopped };
        };
        if is_placed_here { Whereabouts::AwaitingRestart(found) } else { Whereabouts::Moved(found) }
    }
}
