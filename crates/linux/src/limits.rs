//! `io.max` and `io.latency` of one cgroup on one disk, the governor's `memory.high`, and the limits of a disk's queue.

use isobench_model::control::{Limits, or_max};
use isobench_model::recipe::Recipe;
use isobench_model::units::{Bytes, Micros};
use isobench_telemetry::KernelError;
use isobench_telemetry::block::DeviceNumber;
use isobench_telemetry::counters::labelled;

use crate::cgroup::Cgroup;

pub const MAX: &str = "io.max";
pub const LATENCY: &str = "io.latency";
pub const BFQ_WEIGHT: &str = "io.bfq.weight";
/// A file under the disk's queue. While it is on, BFQ raises the weight of whatever looks interactive.
pub const BFQ_LOW_LATENCY: &str = "iosched/low_latency";

/// The pages that each dm-crypt device may have on their way to swap.
pub const SWAP_BIOS: &str = "/sys/module/dm_mod/parameters/swap_bios";
pub const LARGEST_IO: &str = "max_sectors_kb";
pub const QUEUE_DEPTH: &str = "nr_requests";

/// These two are of the disk's writeback, and are named from its queue. Without the second, which came with Linux 6.2,
/// the first holds only once the whole machine is near its limit.
pub const DIRTY_SHARE: &str = "../bdi/max_ratio";
pub const STRICT_DIRTY_SHARE: &str = "../bdi/strict_limit";

/// The files under the disk's queue that a recipe bounds, each with its loosest value.
pub fn queue_bounds(recipe: &Recipe) -> [(&'static str, Option<u64>); 4] {
    [
        (LARGEST_IO, recipe.largest_io.map(|size| size.0 >> 10)),
        (QUEUE_DEPTH, recipe.queue_depth),
        (DIRTY_SHARE, recipe.dirty_percent),
        (STRICT_DIRTY_SHARE, recipe.dirty_percent.and(Some(1))),
    ]
}

/// The stricter of two values of such a file.
pub fn stricter(name: &str, one: u64, other: u64) -> u64 {
    if name == STRICT_DIRTY_SHARE { one.max(other) } else { one.min(other) }
}

/// Whether the file has a line for the disk.
pub(crate) fn has_line(cgroup: &Cgroup, file: &str, disk: DeviceNumber) -> bool {
    cgroup.get(file).is_ok_and(|text| text.lines().any(|line| line.starts_with(&format!("{disk} "))))
}

/// Here and below, removing a limit that is not set writes nothing, and so works on a kernel without the file.
pub fn set_max(cgroup: &Cgroup, disk: DeviceNumber, limits: Option<Limits>) -> Result<(), KernelError> {
    match limits.is_some() || has_line(cgroup, MAX, disk) {
        true => cgroup.set(MAX, format!("{disk} {}", limits.unwrap_or_default())),
        false => Ok(()),
    }
}

pub fn set_latency(cgroup: &Cgroup, disk: DeviceNumber, target: Option<Micros>) -> Result<(), KernelError> {
    match target {
        Some(Micros(target)) => cgroup.set(LATENCY, format!("{disk} target={target}")),
        None if has_line(cgroup, LATENCY, disk) => cgroup.set(LATENCY, format!("{disk} target=max")),
        None => Ok(()),
    }
}

/// The governor's limits end in these bits. That tells them from an admin's, even after the governor has been restarted.
const GOVERNORS_MARK: u64 = 0xffd;

/// The governor's own limit on a cgroup's writes, or `Err` if somebody else has set one.
fn governed_writes(cgroup: &Cgroup, disk: DeviceNumber) -> Result<Option<u64>, ()> {
    match labelled::<u64>(&cgroup.get(MAX).map_err(drop)?, &disk.to_string(), "wbps") {
        Some(found) if found & 0xfff != GOVERNORS_MARK => Err(()),
        found => Ok(found),
    }
}

pub(crate) fn has_governed_writes(cgroup: &Cgroup, disk: DeviceNumber) -> bool {
    matches!(governed_writes(cgroup, disk), Ok(Some(_)))
}

/// Sets or lifts the governor's limit on a cgroup's writes. An admin's limit stays, and a cgroup that is gone needs none.
pub fn govern_writes(cgroup: &Cgroup, disk: DeviceNumber, limit: Option<Bytes>) -> Result<(), KernelError> {
    let wanted = limit.map(|limit| limit.0 & !0xfff | GOVERNORS_MARK);
    match governed_writes(cgroup, disk) {
        Ok(found) if found != wanted => {
            set_unless_gone(cgroup, MAX, format!("{disk} wbps={}", or_max(wanted.map(Bytes))))
        }
        _ => Ok(()),
    }
}

fn set_unless_gone(cgroup: &Cgroup, file: &str, value: String) -> Result<(), KernelError> {
    cgroup.set(file, value).or_else(|error| if cgroup.file(file).exists() { Err(error) } else { Ok(()) })
}

const MEMORY_HIGH: &str = "memory.high";
/// The kernel keeps that in whole pages. The governor's lies this far under a whole MiB, or one page where those are larger.
const CACHE_MARK: Bytes = Bytes::kib(12);

fn marked(high: Bytes) -> u64 {
    let page = rustix::param::page_size() as u64;
    (high.0 + CACHE_MARK.0.max(page)).next_multiple_of(Bytes::mib(1).0) - CACHE_MARK.0.max(page)
}

/// The governor's own `memory.high`, or `Err` if somebody else has set one.
fn governed_cache(cgroup: &Cgroup) -> Result<Option<u64>, ()> {
    match cgroup.get(MEMORY_HIGH).map_err(drop)?.as_str() {
        "max" => Ok(None),
        text => text.parse().ok().filter(|high| marked(Bytes(*high)) == *high).map(Some).ok_or(()),
    }
}

pub fn has_no_memory_high(cgroup: &Cgroup) -> bool {
    governed_cache(cgroup) == Ok(None)
}

pub(crate) fn has_governed_cache(cgroup: &Cgroup) -> bool {
    matches!(governed_cache(cgroup), Ok(Some(_)))
}

/// Sets or lifts the governor's `memory.high`, as [`govern_writes`] does its limit.
pub fn govern_cache(cgroup: &Cgroup, high: Option<Bytes>) -> Result<(), KernelError> {
    let wanted = high.map(marked);
    match governed_cache(cgroup) {
        Ok(found) if found != wanted => set_unless_gone(cgroup, MEMORY_HIGH, or_max(wanted.map(Bytes))),
        _ => Ok(()),
    }
}

/// Removes the disk's line from `io.max` or `io.latency`.
pub fn lift(cgroup: &Cgroup, file: &str, disk: DeviceNumber) -> Result<(), KernelError> {
    match file {
        MAX if has_line(cgroup, MAX, disk) => {
            cgroup.set(MAX, format!("{disk} rbps=max wbps=max riops=max wiops=max"))
        }
        MAX => Ok(()),
        _ => set_latency(cgroup, disk, None),
    }
}
