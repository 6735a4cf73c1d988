//! What the rates show to be wrong, however right the settings are.

use isobench_diagnosis::lifting_io_max;
use isobench_document::Unit;
use isobench_report::quoted;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;

use crate::activity::{Activity, CgroupActivity, DiskActivity, LONG_WAIT};
use crate::cure;
use crate::mistake::{Kind, Mistake, Reach, mistake};
use crate::service::Service;
use crate::snapshot::{DiskReading, Snapshot};
use crate::table::percent;

/// Any service that does much IO stalls for much of the time, so a stall counts only at this many seconds for each IO.
/// No disk takes that long over an IO unless it is queued behind others.
const SLOW_IO: f64 = 0.05;
/// A disk is full if it is busy for over `FULL` of the time, with more than `QUEUED` IOs in flight that take over `BACKED_UP` seconds each.
const FULL: f64 = 0.9;
const QUEUED: f64 = 2.0;
const BACKED_UP: f64 = 0.01;
/// iocost throttles nobody while less than this share of its budget is used.
const SLACK: f64 = 0.5;
/// A journal's writes are the root's, and can be most of a database's, so only nearly all of a busy disk's IO counts.
const ALL_IN_ROOT: f64 = 0.95;
const BUSY: f64 = 0.5;

pub(crate) fn find(machine: &Snapshot, activity: &Activity, services: &[Service]) -> Vec<Mistake> {
    let mut all = Vec::new();
    for (reading, disk) in machine.disks.iter().zip(&activity.disks) {
        if reading.is_on() && machine.is_io_controller_on {
            all.extend(
                root_io(disk).or_else(|| model_too_high(reading, disk).filter(|_| !reading.is_governed())),
            );
        }
        if services.is_empty() && machine.protection().is_none() && reading.heeds_weights() {
            all.extend(weight_within_slice(disk));
        }
        for service in services {
            all.extend(starved(service, reading, disk).or_else(|| at_cap(service, reading, disk)));
        }
    }
    all
}

/// Only a measurement or the volume's provider can tell which parameters fit, so no one command is sure to mend these.
fn refit(reading: &DiskReading) -> String {
    let (disk, policy) = (quoted(&reading.disk.name), reading.policy.as_ref());
    let command =
        if policy.is_some_and(|policy| policy.queue.is_some()) { "protect --again" } else { "apply" };
    match policy.and_then(|policy| policy.source.volume) {
        _ if reading.is_governed() => "sudo isobench why".to_owned(),
        Some(_) => {
            format!("look up the volume's caps, then: sudo isobench {command} -D {disk} --iops N --bps SIZE")
        }
        None => format!(
            "measure such a disk with `sudo isobench tune`, then: sudo isobench {command} -D {disk} -r isobench-tune.json.gz"
        ),
    }
}

fn root_io(disk: &DiskActivity) -> Option<Mistake> {
    let share = disk.in_root.filter(|share| *share >= ALL_IN_ROOT && disk.busy > Some(BUSY))?;
    let text = format!(
        "{} of the IO on {} is the root cgroup's own, which no weight reaches. ZFS does all its IO there, and so does an array's check or rebuild",
        percent(Some(share)),
        disk.device
    );
    let fix = "move the service's data from ZFS to ext4, xfs or btrfs, or lower an array's dev.raid.speed_limit_max";
    Some(mistake(Kind::RootIo, Reach::Disk(disk.device.clone()), text, fix))
}

fn model_too_high(reading: &DiskReading, disk: &DiskActivity) -> Option<Mistake> {
    let (depth, usage) =
        (disk.depth.filter(|depth| *depth > QUEUED)?, disk.usage.filter(|usage| *usage < SLACK)?);
    let latency = disk
        .iops
        .map(|iops| depth / iops)
        .filter(|latency| latency.is_finite() && *latency > BACKED_UP && disk.busy > Some(FULL))?;
    let text = format!(
        "{} is full, at {} for each IO, with {} of iocost's budget used, so its model is too high to act",
        disk.device,
        Unit::Seconds.show(latency),
        percent(Some(usage))
    );
    Some(mistake(Kind::ModelTooHigh, Reach::Disk(disk.device.clone()), text, refit(reading)))
}

fn weight_within_slice(disk: &DiskActivity) -> Option<Mistake> {
    let is_lowered = |row: &&CgroupActivity| row.weight.is_some_and(|weight| weight < DEFAULT_WEIGHT);
    let (low, slice, other) = disk.cgroups.iter().filter(is_lowered).find_map(|low| {
        let (slice, _) = low.path.rsplit_once('/')?;
        let is_outranked = |row: &&CgroupActivity| {
            !is_lowered(row) && !row.path.starts_with(slice) && row.share.is_some() && row.share <= low.share
        };
        Some((low, slice, disk.cgroups.iter().find(is_outranked)?))
    })?;
    let text = format!(
        "{} has a weight of {}, and yet is owed {} of {}, against {} for {}: its weight counts only within {slice}",
        low.path,
        low.weight?,
        percent(low.share),
        disk.device,
        percent(other.share),
        other.path
    );
    let fix = format!(
        "sudo isobench protect --yes --service {} --background {}",
        quoted(&other.path),
        quoted(&low.path)
    );
    Some(mistake(Kind::WeightWithinSlice, Reach::All, text, fix))
}

fn starved(service: &Service, reading: &DiskReading, disk: &DiskActivity) -> Option<Mistake> {
    let wait = wait_of(service, disk).filter(|wait| *wait > LONG_WAIT)?;
    let cause = if disk.over_throttled {
        "while the disk is mostly idle, so the model may be too low"
    } else {
        "so the model is too low, or the disk too small for it"
    };
    let text = format!(
        "{} waits for iocost on {} {} of the time, {cause}",
        service.name(),
        disk.device,
        percent(Some(wait))
    );
    Some(mistake(Kind::Starved, Reach::Cgroup(service.path.clone()), text, refit(reading)))
}

pub(crate) fn wait_of(service: &Service, disk: &DiskActivity) -> Option<f64> {
    disk.cgroups.iter().find(|row| row.path == service.path)?.wait
}

fn at_cap(service: &Service, reading: &DiskReading, disk: &DiskActivity) -> Option<Mistake> {
    let (cap, key) = disk
        .caps
        .iter()
        .filter(|cap| service.lies_in(&cap.cgroup))
        .find_map(|cap| Some((cap, cap.reached.as_deref()?)))?;
    let text = format!(
        "{} is held by a cap on {}, whatever its weight: {}",
        service.name(),
        disk.device,
        cap.describe().trim_end_matches('.')
    );
    let fix =
        cure::set(&cap.cgroup, lifting_io_max(key), "io.max", &format!("{} {key}=max", reading.disk.number));
    Some(mistake(Kind::AtCap, Reach::Cgroup(service.path.clone()), text, fix))
}

/// This is the mistake of last resort, for a service whose stall has no other explanation.
pub(crate) fn stalled(service: &Service, machine: &Snapshot, activity: &Activity) -> Option<Mistake> {
    let stall = activity.stall(service.index?).filter(|stall| *stall > LONG_WAIT)?;
    let ios = machine
        .all_disks()
        .filter_map(|reading| activity.io(service.index?, reading))
        .map(|io| io.all_ios())
        .sum();
    let iops = activity.rate(Some(ios)).filter(|iops| stall > SLOW_IO * iops)?;
    let text = format!(
        "{} is stalled on IO {} of the time, at only {} IOPS of its own, so it waits for a journal, a queue or IO that is not its own",
        service.name(),
        percent(Some(stall)),
        Unit::Count.show(iops)
    );
    Some(mistake(Kind::Stalled, Reach::Cgroup(service.path.clone()), text, "isobench top --sort stall"))
}
