//! A unit's settings against what its cgroup has, or what systemd will give it.

use isobench_linux::cgroup::Cgroup;
use isobench_linux::limits::BFQ_WEIGHT;
use isobench_linux::systemd;
use isobench_telemetry::block::Disk;
use isobench_telemetry::counters::{keyed, labelled};
use isobench_telemetry::pseudo_file::{entries, name_of};

use super::settings::{Difference, DiskLimit, Knob, UnitSettings, number};
use crate::error::Result;
use crate::machine::Machine;

impl UnitSettings {
    /// The unit's cgroup, or those of its instances. A unit that does not run has none.
    pub fn cgroups(&self, machine: &Machine) -> Vec<String> {
        if let Some(name) = self.path.followed() {
            let (names, mut all) = (machine.names(), machine.names().cgroups(name));
            all.retain(|path| {
                self.except.iter().all(|other| !names.fits(other, path))
                    && (names.owner(path).is_some() || machine.cgroup(path).path().is_dir())
            });
            return all;
        }
        let (path, slice) = (self.path.to_string(), self.path.slice());
        if !self.path.name().contains("@.") {
            return Vec::from_iter(machine.is_in_use(&path).then_some(path));
        }
        let names = entries(machine.cgroup(&slice).path()).into_iter().map(|path| name_of(&path));
        names
            .filter(|name| self.path.has_name(name))
            .map(|name| format!("{slice}/{name}"))
            .filter(|path| machine.is_in_use(path))
            .collect()
    }

    /// Where the running unit has less than it needs. Its weight counts as it is on `disks`.
    pub(crate) fn differences(&self, disks: &[&Disk], machine: &Machine) -> Vec<Difference> {
        let of = |path: String| self.differences_in(&machine.cgroup(path), disks, machine);
        self.cgroups(machine).into_iter().map(of).find(|found| !found.is_empty()).unwrap_or_default()
    }

    fn differences_in(&self, cgroup: &Cgroup, disks: &[&Disk], machine: &Machine) -> Vec<Difference> {
        let mut all = Vec::new();
        // `weaker` gives what the file has, if that is less than is wanted.
        let mut compare = |file: &'static str, wanted: String, weaker: &dyn Fn(&str) -> Option<String>| {
            let found = match cgroup.get(file) {
                Ok(text) => weaker(&text).map(Some),
                // A kernel may lack the CPU's controller.
                Err(_) => (file != Knob::CpuWeight.file()).then_some(None),
            };
            all.extend(found.map(|found| Difference { file: file.to_owned(), found, wanted }));
        };
        let bfq = self.bfq_weight.map(|weight| (Knob::IoWeight, BFQ_WEIGHT, weight.into()));
        for (knob, file, wanted) in
            self.bounds().into_iter().map(|(knob, wanted)| (knob, knob.file(), wanted)).chain(bfq)
        {
            compare(file, wanted.to_string(), &|text| {
                let of_disks = disks.iter().filter_map(|disk| keyed(text, &disk.number.to_string()));
                of_disks
                    .chain(number(text))
                    .find(|found| !self.is_met(knob, wanted, *found))
                    .map(|found| found.to_string())
            });
        }
        for DiskLimit { kind, disk, value, .. } in &self.limits {
            let Some(disk) = disk.as_ref().and_then(|known| known.find_in(&machine.disks, true)) else {
                continue;
            };
            compare(kind.file(), format!("{kind}={value}"), &|text| {
                let found = labelled::<u64>(text, &disk.number.to_string(), &kind.to_string());
                let shown = found.map_or("max".to_owned(), |found| found.to_string());
                found.is_none_or(|found| found > *value).then(|| format!("{kind}={shown}"))
            });
        }
        if let Some(high) = self.memory_high {
            compare("memory.high", high.0.to_string(), &|text| {
                (number(text) > Some(high.0)).then(|| text.to_owned())
            });
        }
        // The cgroup is looked for last, since the unit may have stopped meanwhile.
        if cgroup.path().exists() { all } else { Vec::new() }
    }

    /// Where systemd would give the unit less than it needs, if it were started now.
    pub(crate) fn differences_at_start(&self, machine: &Machine) -> Result<Vec<Difference>> {
        if !systemd::is_reachable(&machine.root) || !self.path.is_unit() || !self.cgroups(machine).is_empty()
        {
            return Ok(Vec::new());
        }
        let bounds = self.bounds();
        let names: Vec<&str> = bounds.iter().map(|(knob, _)| knob.setting()).chain(["LoadState"]).collect();
        let shown = systemd::properties(&self.path.askable_name(), &names)?;
        let difference = |(knob, wanted): (Knob, u64)| {
            let found = machine
                .value_of(knob, shown.get(knob.setting())?)
                .filter(|found| !self.is_met(knob, wanted, *found))?;
            Some(Difference {
                file: knob.file().to_owned(),
                found: Some(found.to_string()),
                wanted: wanted.to_string(),
            })
        };
        // A scope that has ended has nothing to take the settings.
        let is_loaded = shown.get("LoadState").is_some_and(|state| state == "loaded");
        Ok(bounds.into_iter().filter(|_| is_loaded).filter_map(difference).collect())
    }

    /// systemd leaves a disk's own weight alone if somebody else wrote it, or once its setting has gone.
    pub(crate) fn clear_weaker_disk_weights(&self, disks: &[&Disk], machine: &Machine) -> Result<()> {
        let Some(wanted) = self.weights else { return Ok(()) };
        for cgroup in self.cgroups(machine).into_iter().map(|path| machine.cgroup(path)) {
            let text = cgroup.get(Knob::IoWeight.file()).unwrap_or_default();
            for number in disks.iter().map(|disk| disk.number.to_string()) {
                if keyed(&text, &number)
                    .is_some_and(|found| !self.is_met(Knob::IoWeight, wanted.io.into(), found))
                {
                    cgroup.set(Knob::IoWeight.file(), format!("{number} default"))?;
                }
            }
        }
        Ok(())
    }
}
