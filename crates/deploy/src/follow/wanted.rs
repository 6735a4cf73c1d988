//! What each cgroup needs at this moment.
//!
//! A weight counts only among siblings, so the cgroups above a service are raised with it. While the service does IO, it
//! takes nearly all of that gain. Nothing above the background is lowered, so nothing else is held back with it.

use std::collections::BTreeMap;

use isobench_linux::journal::DiskRef;
use isobench_linux::limits::BFQ_WEIGHT;
use isobench_linux::slot::{DEFAULT, Slot, UNSET};
use isobench_model::units::Bytes;
use isobench_names::Name;
use isobench_telemetry::block::{DeviceNumber, Disk};
use isobench_telemetry::cgroup_tree::lineage;
use isobench_telemetry::iocost::QOS;
use isobench_telemetry::memory::Meminfo;

use super::holder::{Bound, Bounds, Holder};
use super::pods::{self, PodClasses, Pods};
use crate::deployment::Deployment;
use crate::error::Result;
use crate::machine::Machine;
use crate::units::{self, Difference, DiskLimit, Request, Target, UnitSettings};

const MAX_WEIGHT: u32 = 10_000;

/// The cgroups that the governor counts for each side.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sides {
    pub services: Vec<String>,
    pub background: Vec<String>,
    /// Where no service is named, all that is not background is one.
    pub is_rest_service: bool,
}

impl Sides {
    pub fn of(request: &Request, machine: &Machine) -> Self {
        let running = |targets: &[Target]| -> Vec<String> {
            targets.iter().flat_map(|target| request.bare_settings(target).cgroups(machine)).collect()
        };
        Self {
            services: running(&request.services),
            background: [running(&request.background), machine.names().cgroups(&Name::nice())].concat(),
            is_rest_service: request.services.is_empty(),
        }
    }
}

/// A cgroup above services, with the bounds that raise it.
#[derive(Default)]
struct Above {
    services: Vec<String>,
    bounds: Bounds,
}

pub struct Wanted<'a> {
    machine: &'a Machine,
    /// The disks that have iocost on. The kernel takes a weight for no other.
    disks: Vec<DeviceNumber>,
    bounds: Bounds,
    above: BTreeMap<String, Above>,
    pub sides: Sides,
}

impl Deployment {
    /// What a command under `isobench nice` gets: the lowest weights, and the background's limits on each disk.
    pub fn nice_settings(&self, machine: &Machine) -> UnitSettings {
        let fixed = self.disks.iter().filter(|policy| policy.control.setting().is_some());
        let recipes = fixed.filter_map(|policy| policy.disk_in(&machine.disks).zip(policy.queue));
        let limits = recipes.flat_map(|(disk, recipe)| {
            units::background_limits(&recipe, 1, &units::device_path(disk, machine), Some(DiskRef::of(disk)))
        });
        let bare = UnitSettings::new(Target::Followed(Name::nice()));
        UnitSettings { weights: Some(units::UNDER_ALL_ELSE), limits: limits.collect(), ..bare }
    }
}

impl<'a> Wanted<'a> {
    fn nothing(machine: &'a Machine) -> Self {
        let qos = machine.cgroup("").get(QOS).unwrap_or_default();
        let disks =
            qos.lines().filter_map(|line| DeviceNumber::parse(line.split_once(" enable=1")?.0)).collect();
        Self { machine, disks, bounds: Bounds::new(), above: BTreeMap::new(), sides: Sides::default() }
    }

    pub fn of(deployment: &Deployment, machine: &'a Machine, classes: &PodClasses) -> Self {
        let mut wanted = Self::nothing(machine);
        if deployment.weighs_pods {
            wanted.add_pods(Pods::find(machine, classes));
        }
        if let Some(protection) = &deployment.protection {
            wanted.sides = Sides::of(&protection.request, machine);
            protection.units.iter().filter(|unit| !unit.path.is_unit()).for_each(|unit| wanted.add(unit));
            wanted.raise_services(&protection.request, &protection.units);
        }
        if !machine.names().cgroups(&Name::nice()).is_empty() {
            wanted.add(&deployment.nice_settings(machine));
        }
        wanted
    }

    /// Where the cgroups of one followed target have less than they need.
    pub(crate) fn differences_of(unit: &UnitSettings, machine: &'a Machine) -> Vec<Difference> {
        let mut wanted = Self::nothing(machine);
        wanted.add(unit);
        // systemd puts the default weight back now and then, and a disk's own weight is the one that counts.
        wanted
            .bounds
            .retain(|slot, _| slot.file != "io.weight" || slot.key != DEFAULT || wanted.disks.is_empty());
        wanted.differences()
    }

    pub(crate) fn differences(&self) -> Vec<Difference> {
        let root = self.machine.cgroup("");
        let difference = |(slot, bound): (&Slot, &Bound)| {
            let (Bound::AtLeast(value) | Bound::AtMost(value) | Bound::IfUnset(value)) = *bound else {
                return None;
            };
            let found = match slot.text(&root) {
                Some(text) => {
                    let found = Bound::Plus(0).applied_to(slot.value_in(&text), &text);
                    (bound.applied_to(found, &text) != found).then_some(())?;
                    Some(if found == UNSET { "max".to_owned() } else { found.to_string() })
                }
                // A kernel may lack the CPU's controller, and a container may have ended meanwhile.
                None if slot.file == "cpu.weight" || !root.file(&slot.cgroup).exists() => return None,
                None => None,
            };
            Some(Difference { file: slot.file.clone(), found, wanted: value.to_string() })
        };
        let mut all: Vec<Difference> = self.bounds.iter().filter_map(difference).collect();
        all.dedup();
        all
    }

    /// `is_borrowed` says whether others do IO in a cgroup while these services in it do none. It is then left as it
    /// was, since they would get all of the gain.
    pub fn hold(
        mut self,
        holder: &mut Holder,
        mut is_borrowed: impl FnMut(&str, &[String]) -> bool,
    ) -> Result<()> {
        for (cgroup, Above { services, bounds }) in std::mem::take(&mut self.above) {
            if !is_borrowed(&cgroup, &services) {
                bounds.into_iter().for_each(|(slot, bound)| tighten(&mut self.bounds, slot, bound));
            }
        }
        holder.hold(&self.bounds)
    }

    /// The weight is written for each disk too, since systemd overwrites only the default.
    fn weigh(&mut self, cgroup: &str, bound: Bound) {
        for key in self.disks.iter().map(ToString::to_string).chain([DEFAULT.to_owned()]) {
            self.bounds.insert(Slot::new(cgroup, "io.weight", key), bound);
        }
    }

    /// The bounds of BFQ's weight, of `io.max` and of `io.latency`.
    fn other_controls(&self, cgroup: &str, unit: &UnitSettings) -> Vec<(Slot, Bound)> {
        let limit = |DiskLimit { kind, device, disk, value }: &DiskLimit| {
            let number = match disk {
                Some(known) => known.find_in(&self.machine.disks, true)?.number,
                None => by_path(device, self.machine)?.number,
            };
            Some((Slot::new(cgroup, kind.file(), format!("{number} {kind}")), Bound::AtMost(*value)))
        };
        let bfq =
            unit.bfq_weight.map(|weight| (Slot::new(cgroup, BFQ_WEIGHT, DEFAULT), bound_of(unit, weight)));
        unit.limits.iter().filter_map(limit).chain(bfq).collect()
    }

    /// The target's cgroups share its protected memory equally.
    fn add(&mut self, unit: &UnitSettings) {
        let (cgroups, page) = (unit.cgroups(self.machine), rustix::param::page_size() as u64);
        let memory = || Meminfo::under(&self.machine.root).map_or(Bytes(0), |memory| memory.total);
        let low = unit
            .memory_low
            .map(|low| units::in_bytes(low, memory()).0 / cgroups.len().max(1) as u64 / page * page);
        for cgroup in &cgroups {
            if let Some(weights) = unit.weights {
                self.weigh(cgroup, bound_of(unit, weights.io));
                let cpu = (Slot::new(cgroup, "cpu.weight", ""), bound_of(unit, weights.cpu));
                self.bounds.extend(unit.takes_cpu_weight().then_some(cpu));
            }
            self.bounds.extend(self.other_controls(cgroup, unit));
            for (above, low) in lineage(cgroup).filter_map(|above| Some((above, low?))) {
                let bound = if above == cgroup { Bound::AtLeast(low) } else { Bound::Plus(low) };
                tighten(&mut self.bounds, Slot::new(above, "memory.low", ""), bound);
            }
            let is_unlimited =
                |_: &Bytes| self.machine.cgroup(cgroup).get("memory.max").is_ok_and(|most| most == "max");
            let high = unit.memory_high.filter(is_unlimited);
            self.bounds
                .extend(high.map(|high| (Slot::new(cgroup, "memory.high", ""), Bound::IfUnset(high.0))));
        }
    }

    /// Raises a service, and the cgroups above it from the one at the depth `top` down.
    fn raise(&mut self, service: &str, top: usize, weight: u32, unit: Option<&UnitSettings>) {
        for cgroup in lineage(service).skip(top) {
            let others = unit.map(|unit| self.other_controls(cgroup, unit)).unwrap_or_default();
            let bounds = if cgroup == service {
                &mut self.bounds
            } else {
                let above = self.above.entry(cgroup.to_owned()).or_default();
                above.services.push(service.to_owned());
                &mut above.bounds
            };
            let weights = self
                .disks
                .iter()
                .map(|disk| (Slot::new(cgroup, "io.weight", disk), Bound::AtLeast(weight.into())));
            weights.chain(others).for_each(|(slot, bound)| tighten(bounds, slot, bound));
        }
    }

    /// The drop-ins already set each unit against each other unit.
    fn raise_services(&mut self, request: &Request, units: &[UnitSettings]) {
        let running = |targets: &[Target]| -> Vec<(&UnitSettings, String)> {
            let named = units.iter().filter(|unit| targets.contains(&unit.path));
            named
                .flat_map(|unit| unit.cgroups(self.machine).into_iter().map(move |cgroup| (unit, cgroup)))
                .collect()
        };
        let (mut services, background) = (running(&request.services), running(&request.background));
        services.retain(|(unit, _)| {
            !unit.path.is_unit() || background.iter().any(|(other, _)| !other.path.is_unit())
        });
        // Where the paths part above the background, its side has the default weight there, which is twice its own.
        let (mut top, mut factor) = ((!request.has_background()).then_some(0), 1);
        for ((_, service), (_, neighbour)) in
            services.iter().flat_map(|one| background.iter().map(move |other| (one, other)))
        {
            if let Some((depth, (_, theirs))) = lineage(service)
                .zip(lineage(neighbour))
                .enumerate()
                .find(|(_, (ours, theirs))| ours != theirs)
            {
                top = Some(top.map_or(depth, |top: usize| top.min(depth)));
                factor = if theirs == neighbour { factor } else { 2 };
            }
        }
        for (unit, service) in &services {
            if let Some((top, weights)) = top.zip(unit.effective_weights()) {
                self.raise(service, top, (factor * weights.io).min(MAX_WEIGHT), Some(unit));
            }
        }
    }

    /// The kubelet's top cgroup stays as it is, so the node's own services lose nothing.
    fn add_pods(&mut self, Pods { by_qos, protected, background, guaranteed, best_effort }: Pods) {
        by_qos.iter().for_each(|(cgroup, weight)| self.weigh(cgroup, Bound::IfUnset((*weight).into())));
        background.iter().for_each(|cgroup| self.weigh(cgroup, Bound::AtMost(pods::BACKGROUND.into())));
        for cgroup in &protected {
            self.weigh(cgroup, Bound::AtLeast(pods::PROTECTED.into()));
            self.raise(cgroup, 1, pods::PROTECTED, None);
        }
        // A Guaranteed pod is a neighbour of one that has chosen protection.
        let services = if protected.is_empty() { guaranteed } else { protected };
        self.sides = Sides {
            is_rest_service: services.is_empty(),
            services,
            background: [background, best_effort].concat(),
        };
    }
}

fn bound_of(unit: &UnitSettings, weight: u32) -> Bound {
    if unit.is_favoured() { Bound::AtLeast(weight.into()) } else { Bound::AtMost(weight.into()) }
}

/// Several services may lie in one cgroup.
fn tighten(bounds: &mut Bounds, slot: Slot, bound: Bound) {
    let joined = match (bounds.get(&slot), bound) {
        (Some(Bound::AtLeast(one)), Bound::AtLeast(other)) => Bound::AtLeast(other.max(*one)),
        (Some(Bound::Plus(one)), Bound::Plus(other)) => Bound::Plus(other.saturating_add(*one)),
        _ => bound,
    };
    bounds.insert(slot, joined);
}

/// An export names a disk only by its path.
fn by_path<'a>(device: &str, machine: &'a Machine) -> Option<&'a Disk> {
    let node = std::fs::canonicalize(machine.path(device)).ok()?;
    machine.disks.iter().find(|disk| node.ends_with(&disk.name))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::deployment::{Lifetime, Protection};
    use crate::follow::PodClass;
    use crate::notes::Notes;
    use crate::units::Arrangement;

    const PODS: [&str; 4] =
        ["kubepods/pod1", "kubepods/pod2", "kubepods/burstable/pod3", "kubepods/besteffort/pod4"];

    /// The weight of each cgroup on the disk. Those that are raised only while nobody borrows them have a question mark.
    fn weights(deployment: &Deployment, classes: &PodClasses) -> String {
        let folder = tempfile::tempdir().unwrap();
        let machine = Machine::bare(folder.path());
        let others = [
            "lxc/1",
            "lxc/2",
            "qemu.slice/3.scope",
            "system.slice/db.service",
            "system.slice/backup.service",
        ];
        others
            .iter()
            .chain(&PODS)
            .for_each(|cgroup| fs::create_dir_all(machine.cgroup(cgroup).path()).unwrap());
        fs::write(machine.cgroup("").file(QOS), "8:0 enable=1 ctrl=user\n8:16 enable=0").unwrap();
        let wanted = Wanted::of(deployment, &machine, classes);
        let above = wanted.above.values().flat_map(|above| &above.bounds).map(|each| (each, "?"));
        let all = wanted
            .bounds
            .iter()
            .map(|each| (each, ""))
            .chain(above)
            .filter(|((slot, _), _)| slot.key.starts_with("8:"));
        let show = |((slot, bound), mark): ((&Slot, &Bound), &str)| {
            format!("{}={}{mark}", slot.cgroup, bound.applied_to(100, ""))
        };
        all.map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_what_lies_above_a_service_is_raised_and_only_the_background_itself_is_lowered() {
        for (services, background, expected) in [
            ("vm:1", "vm:2", "lxc/1=500 lxc/2=50"),
            ("vm:1", "", "lxc/1=1000 lxc=1000?"),
            ("vm:1", "backup", "lxc/1=1000 lxc=1000?"),
            ("vm:1", "system.slice", "lxc/1=500 lxc=500?"),
            ("db", "vm:2", "lxc/2=50 system.slice/db.service=1000 system.slice=1000?"),
            ("db", "vm:9", ""),
            ("db", "backup", ""),
            ("vm:1", "vm:*", "lxc/1=1000 lxc/2=50 qemu.slice/3.scope=50 lxc=1000?"),
            ("vm:*", "vm:2", "lxc/1=1000 lxc/2=50 qemu.slice/3.scope=1000 lxc=1000? qemu.slice=1000?"),
            ("", "cgroup:lxc/2", "lxc/2=10"),
        ] {
            let [services, background] = [services, background]
                .map(|names| names.split_whitespace().map(|name| name.parse().unwrap()).collect());
            let request = Request { services, background, ..Request::default() };
            let units = Arrangement::new(&request, &mut Notes::default()).unwrap().units;
            let protection = Some(Protection::new(request.clone(), units, Lifetime::ThisBoot));
            assert_eq!(
                weights(&Deployment { protection, ..Deployment::default() }, &PodClasses::new()),
                expected,
                "{request:?}"
            );
        }
    }

    #[test]
    fn a_pods_choice_goes_before_its_qos_class() {
        let deployment = Deployment { weighs_pods: true, ..Deployment::default() };
        let by_class = "kubepods/besteffort=50 kubepods/burstable=250";
        assert_eq!(
            weights(&deployment, &PodClasses::new()),
            format!("{by_class} kubepods/pod1=500 kubepods/pod2=500")
        );
        let chosen = [("2".to_owned(), PodClass::Background), ("3".to_owned(), PodClass::Protected)].into();
        assert_eq!(
            weights(&deployment, &chosen),
            format!(
                "{by_class} kubepods/burstable/pod3=5000 kubepods/pod1=500 kubepods/pod2=10 kubepods/burstable=5000?"
            )
        );
    }
}
