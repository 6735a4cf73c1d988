//! The settings by which a machine can look protected and not be, each with its fix.

use std::collections::HashMap;

use isobench_deploy::{Change, Whereabouts};
use isobench_model::iocost::{IocostParams, Model, Setting};

use isobench_model::units::Bytes;
use isobench_report::quoted;
use isobench_telemetry::block::{DeviceNumber, Disk};
use isobench_telemetry::cgroup_tree::{DEFAULT_WEIGHT, Node, path_of};

use crate::cure::{self, PROTECT};
pub use crate::mistake::{Kind, Mistake};
use crate::mistake::{Reach, mistake};
use crate::snapshot::{DiskReading, Snapshot};
use crate::weights::{anywhere_within, cap_on, lineage};
use crate::{drift, governor};

/// Runs of one drive differ by less than this factor.
const FAR: f64 = 2.0;

/// The solutions that a database has for a disk, if it recommends any.
pub type Database<'a> = &'a (dyn Fn(&Disk) -> Vec<IocostParams> + Sync);

pub(crate) fn find(machine: &Snapshot, database: Database<'_>) -> Vec<Mistake> {
    let mut all: Vec<_> = capped_protection(machine).collect();
    let has_other_control = machine
        .all_disks()
        .any(|reading| reading.policy.as_ref().is_some_and(|policy| !policy.control.is_iocost()));
    if !machine.has_iocost && !has_other_control {
        let (text, fix) = match machine.has_cgroups() {
            true => ("this kernel has no iocost", "boot one that was built with CONFIG_BLK_CGROUP_IOCOST"),
            false => (
                "cgroup v2 is not mounted at /sys/fs/cgroup, and iocost needs it",
                "boot with systemd.unified_cgroup_hierarchy=1",
            ),
        };
        all.push(mistake(Kind::NoIocost, Reach::All, text, fix));
        return all;
    }
    for reading in &machine.disks {
        let inert = if reading.is_on() { keeping_iocost_inert(machine, reading) } else { Vec::new() };
        all.extend(inert.into_iter().chain(governor::find(machine, reading)));
        if !reading.is_governed() {
            all.extend(
                against_database(machine, reading, database).into_iter().chain(stray_vrate(machine, reading)),
            );
        }
    }
    all.extend(drift::find(machine));
    all
}

/// What keeps iocost from protecting anything on this disk, once it is on.
pub fn keeping_iocost_inert(
    machine: &Snapshot,
    reading @ DiskReading { disk, scheduler, .. }: &DiskReading,
) -> Vec<Mistake> {
    let mut all = Vec::new();
    if machine.is_io_controller_on {
        // The deployment's weights are held against the cgroups one by one, and a unit that has stopped is no mistake.
        all.extend(equal_weights(&machine.cgroups, disk.number).filter(|_| machine.protection().is_none()));
    } else {
        let text = "the io controller is off, so all IO is the root cgroup's, which iocost never throttles";
        // systemd turns it on for the first unit with a weight that runs.
        let runs = |(_, whereabouts): &(_, Whereabouts)| {
            matches!(whereabouts, Whereabouts::Running(_) | Whereabouts::Leaving(_))
        };
        let is_needed = machine.protection().is_none() || machine.units().any(runs);
        all.extend(
            is_needed.then(|| mistake(Kind::ControllerOff, Reach::All, text, machine.again_or_protect())),
        );
    }
    if scheduler.as_deref() == Some("bfq") {
        let text = format!("{} has the BFQ scheduler, which breaks iocost's isolation", disk.name);
        let sets_queue =
            reading.policy.as_ref().is_some_and(|policy| policy.queue.is_some() || policy.is_exported);
        let by_hand = || format!("echo none | sudo tee /sys/block/{}/queue/scheduler", disk.name);
        let fix = machine.again_on(reading).filter(|_| sets_queue).unwrap_or_else(by_hand);
        all.push(mistake(Kind::Bfq, Reach::Disk(disk.name.clone()), text, fix));
    }
    all
}

/// Weights count only among siblings.
fn equal_weights(nodes: &[Node], disk: DeviceNumber) -> Option<Mistake> {
    let weight = |index: usize| nodes[index].weight_on(disk).unwrap_or(DEFAULT_WEIGHT);
    let children = || (0..nodes.len()).filter_map(|index| Some((index, nodes[index].parent?)));
    let mut first_weights = HashMap::new();
    if children()
        .all(|(index, parent)| *first_weights.entry(parent).or_insert(weight(index)) == weight(index))
    {
        let text = "every cgroup has the same IO weight as its siblings, so iocost favours none of them";
        return Some(mistake(Kind::EqualWeights, Reach::All, text, PROTECT));
    }
    let raised = anywhere_within(nodes, |index| weight(index) > DEFAULT_WEIGHT);
    let lowered = anywhere_within(nodes, |index| weight(index) < DEFAULT_WEIGHT);
    let only_lowered = children().filter(|(index, _)| lowered[*index] && !raised[*index]);
    let only_lowered: HashMap<_, _> =
        only_lowered.map(|(index, parent)| ((parent, weight(index)), index)).collect();
    let (high, low) = children()
        .filter(|(index, _)| raised[*index])
        .find_map(|(index, parent)| Some((index, *only_lowered.get(&(parent, weight(index)))?)))?;
    let text = format!(
        "{} and {} have the same IO weight, so the weights within one do not count against those within the other",
        path_of(nodes, high),
        path_of(nodes, low)
    );
    let [service, background] = [(high, &raised), (low, &lowered)].map(|(top, marks)| {
        let innermost = (top..nodes.len())
            .rfind(|index| marks[*index] && lineage(nodes, *index).any(|above| above == top));
        quoted(&path_of(nodes, innermost.unwrap_or(top)))
    });
    let fix = format!("sudo isobench protect --yes --service {service} --background {background}");
    Some(mistake(Kind::EqualWeights, Reach::Cgroup(path_of(nodes, high)), text, fix))
}

fn capped_protection(machine: &Snapshot) -> impl Iterator<Item = Mistake> {
    let nodes = &machine.cgroups;
    nodes.iter().enumerate().filter_map(move |(index, node)| {
        let ((parent, cap), low) = (cap_on(nodes, index)?, node.memory_low?);
        let shown = |size: Bytes| if size.0 == u64::MAX { "max".to_owned() } else { size.to_string() };
        let (path, above) = (path_of(nodes, index), path_of(nodes, parent));
        let text = format!("{path} has a memory.low of {}, but {above} caps it at {cap}", shown(low));
        let is_ours = machine.protection().is_some_and(|protection| {
            protection.units.iter().any(|unit| unit.memory_low.is_some() && unit.path.to_string() == above)
        });
        let [property, line] = if low.0 == u64::MAX {
            ["infinity".to_owned(), "max".to_owned()]
        } else {
            [low.0.to_string(), low.0.to_string()]
        };
        let fix = if is_ours {
            machine.again()
        } else {
            cure::set(&above, &format!("MemoryLow={property}"), "memory.low", &line)
        };
        Some(mistake(Kind::CappedMemoryLow, Reach::Cgroup(path), text, fix))
    })
}

fn stray_vrate(
    machine: &Snapshot,
    reading @ DiskReading { disk, iocost, .. }: &DiskReading,
) -> Option<Mistake> {
    let (vrate, qos) = (iocost.stray_vrate()?, iocost.qos.values);
    let text = format!(
        "{} runs at a vrate of {vrate}%, outside its bounds of {}% to {}%, and the kernel moves it only while the disk seems busy",
        disk.name, qos.min, qos.max
    );
    let fix = machine
        .again_on(reading)
        .filter(|_| reading.policy.as_ref().is_some_and(|policy| !policy.is_exported));
    let by_hand = || {
        format!(
            "grep -h '^{} ' /sys/fs/cgroup/io.cost.model /sys/fs/cgroup/io.cost.qos | sudo isobench apply -r /dev/stdin -D {}",
            disk.number, disk.name
        )
    };
    Some(mistake(Kind::VrateOutOfBounds, Reach::Disk(disk.name.clone()), text, fix.unwrap_or_else(by_hand)))
}

/// A disk that has drifted from its deployment is reported as that alone.
fn against_database(
    machine: &Snapshot,
    reading @ DiskReading { disk, iocost, .. }: &DiskReading,
    database: Database<'_>,
) -> Option<Mistake> {
    let (name, known) = (&disk.name, &database(disk));
    let has_drifted = machine.changes().any(|change| {
        matches!(change, Change::Iocost { disk: changed, wanted, .. } if changed.number == disk.number && !iocost.has(wanted))
    });
    match iocost.setting() {
        _ if known.is_empty() || has_drifted => None,
        None if reading.policy.is_some() => None,
        None => Some(mistake(
            Kind::IocostOff,
            Reach::Disk(name.clone()),
            format!("{name} is in the database, but iocost is off for it"),
            PROTECT,
        )),
        Some(Setting::Auto | Setting::AutoModel(_)) => None,
        Some(Setting::User(params) | Setting::WithFlushes { params, .. }) => {
            let (key, factor) = departure(&params, known)?;
            let text = format!(
                "{name} is far from the database: its {key} allows {factor:.2} times what the nearest solution does"
            );
            let fix = "test it with `sudo isobench verify --live`, or take the entry with `sudo isobench apply --database DIR`";
            Some(mistake(Kind::FarFromDatabase, Reach::Disk(name.clone()), text, fix))
        }
    }
}

/// The first key that is far outside all the known solutions, at whatever vrate, and by what factor.
fn departure(params: &IocostParams, known: &[IocostParams]) -> Option<(&'static str, f64)> {
    Model::NAMES.into_iter().enumerate().find_map(|(index, key)| {
        let at = |params: &IocostParams, vrate: f64| params.model.values()[index] as f64 * vrate;
        let least = known.iter().map(|each| at(each, each.qos.min)).reduce(f64::min)?;
        let most = known.iter().map(|each| at(each, each.qos.max)).reduce(f64::max)?;
        let (under, over) = (at(params, params.qos.max) / least, at(params, params.qos.min) / most);
        (under < FAR.recip()).then_some((key, under)).or((over > FAR).then_some((key, over)))
    })
}
