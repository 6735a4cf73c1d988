//! The ways in which a machine can look protected and not be, each with its fix.

use std::collections::HashMap;

use isobench_deploy::Change;
use isobench_model::iocost::{IocostParams, Model, Setting};

use isobench_model::units::Bytes;
use isobench_telemetry::block::{DeviceNumber, Disk};
use isobench_telemetry::cgroup_tree::{DEFAULT_WEIGHT, Node, path_of};

use crate::drift;
use crate::mistake::mistake;
pub use crate::mistake::{Kind, Mistake};
use crate::snapshot::{DiskReading, Snapshot};
use crate::weights::anywhere_within;
use crate::weights::cap_on;

pub const PROTECT: &str = "sudo isobench protect --service UNIT --background UNIT";
/// Runs of one drive differ by less than this factor.
const FAR: f64 = 2.0;
/// The most mistakes of one kind that are listed, so that a report stays short on any machine.
const MOST_LISTED: usize = 10;

/// The solutions that a database has for a disk, if it recommends any.
pub type Database<'a> = &'a (dyn Fn(&Disk) -> Vec<IocostParams> + Sync);

pub fn find(machine: &Snapshot, database: Database<'_>) -> Vec<Mistake> {
    let mut all: Vec<_> = capped_protection(&machine.cgroups).take(MOST_LISTED).collect();
    if !machine.has_iocost {
        let (text, fix) = match machine.has_cgroups() {
            true => ("this kernel has no iocost", "boot one that was built with CONFIG_BLK_CGROUP_IOCOST"),
            false => (
                "cgroup v2 is not mounted at /sys/fs/cgroup, and iocost needs it",
                "boot with systemd.unified_cgroup_hierarchy=1",
            ),
        };
        all.push(mistake(Kind::NoIocost, text, fix));
        return all;
    }
    for reading in &machine.disks {
        let inert = if reading.is_on() { keeping_iocost_inert(machine, reading) } else { Vec::new() };
        let others = [against_database(machine, reading, database), stray_vrate(reading)];
        for found in inert.into_iter().chain(others.into_iter().flatten()) {
            if !all.contains(&found) {
                all.push(found);
            }
        }
    }
    all.extend(drift::find(machine).into_iter().take(MOST_LISTED));
    all
}

/// What keeps iocost from protecting anything on this disk, once it is on.
pub fn keeping_iocost_inert(
    machine: &Snapshot,
    DiskReading { disk, scheduler, .. }: &DiskReading,
) -> Vec<Mistake> {
    let mut all = Vec::new();
    if machine.is_io_controller_on {
        all.extend(equal_weights(&machine.cgroups, disk.number));
    } else {
        let text = "the io controller is off, so all IO is the root cgroup's, which iocost never throttles";
        all.push(mistake(
            Kind::ControllerOff,
            text,
            format!("give units their weights, which turns it on: {PROTECT}"),
        ));
    }
    if scheduler.as_deref() == Some("bfq") {
        let text = format!("{} has the BFQ scheduler, which breaks iocost's isolation", disk.name);
        let fix = format!(
            "run `isobench protect`, or: echo none | sudo tee /sys/block/{}/queue/scheduler",
            disk.name
        );
        all.push(mistake(Kind::Bfq, text, fix));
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
        return Some(mistake(Kind::EqualWeights, text, PROTECT));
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
    Some(mistake(Kind::EqualWeights, text, format!("set them where the units' paths part: {PROTECT}")))
}

fn capped_protection(nodes: &[Node]) -> impl Iterator<Item = Mistake> {
    nodes.iter().enumerate().filter_map(|(index, node)| {
        let ((parent, cap), low) = (cap_on(nodes, index)?, node.memory_low?);
        let shown = |size: Bytes| if size.0 == u64::MAX { "max".to_owned() } else { size.to_string() };
        let (path, above) = (path_of(nodes, index), path_of(nodes, parent));
        let text = format!("{path} has a memory.low of {}, but {above} caps it at {cap}", shown(low));
        let fix =
            format!("give each slice above it MemoryLow={} or more, as `isobench protect` does", shown(low));
        Some(mistake(Kind::CappedMemoryLow, text, fix))
    })
}

fn stray_vrate(DiskReading { disk, iocost, .. }: &DiskReading) -> Option<Mistake> {
    let (vrate, qos) = (iocost.stray_vrate()?, iocost.qos.values);
    let text = format!(
        "{} runs at a vrate of {vrate}%, outside its bounds of {}% to {}%, and the kernel moves it only while the disk seems busy",
        disk.name, qos.min, qos.max
    );
    Some(mistake(Kind::VrateOutOfBounds, text, "run the same `isobench protect` or `isobench apply` again"))
}

/// A disk that has drifted from its deployment is reported as that alone.
fn against_database(
    machine: &Snapshot,
    DiskReading { disk, iocost, .. }: &DiskReading,
    database: Database<'_>,
) -> Option<Mistake> {
    let (name, known) = (&disk.name, &database(disk));
    let has_drifted = machine.drift.iter().flatten().any(|change| {
        matches!(change, Change::Iocost { disk: changed, wanted, .. } if changed.number == disk.number && !iocost.has(wanted))
    });
    match iocost.setting() {
        _ if known.is_empty() || has_drifted => None,
        None => Some(mistake(
            Kind::IocostOff,
            format!("{name} is in the database, but iocost is off for it"),
            PROTECT,
        )),
        Some(Setting::Auto) => None,
        Some(Setting::User(params) | Setting::WithFlushes { params, .. }) => {
            let (key, factor) = departure(&params, known)?;
            let text = format!(
                "{name} is far from the database: its {key} allows {factor:.2} times what the nearest solution does"
            );
            let fix = "test it with `sudo isobench verify --live`, or take the entry with `sudo isobench apply --database DIR`";
            Some(mistake(Kind::FarFromDatabase, text, fix))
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
