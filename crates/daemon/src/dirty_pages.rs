//! Keeps a neighbour's dirty pages under the count at which the kernel slows every writer, the service too.
//!
//! A cgroup has no setting for that. But the kernel lets it dirty only the usual percentage of the page cache that its
//! `memory.high` leaves room for. So that limit follows the cgroup's other memory, and bounds its cache alone.

use std::collections::BTreeSet;

use isobench_deploy::Machine;
use isobench_linux::cgroup::Cgroup;
use isobench_model::kernel_stats::UNWRITTEN;
use isobench_model::units::Bytes;
use isobench_telemetry::counters::keyed;
use isobench_telemetry::memory::VMSTAT;
use isobench_telemetry::pseudo_file::{self, under};

/// A cgroup with this share of the dirty pages that the machine may have is a bulk writer.
const BULK: f64 = 0.25;
/// A tenth of the dirty pages that slow nobody is left for everyone else.
const WRITERS_SHARE: f64 = 0.9;
/// Whoever lowers `memory.high` does the reclaiming, so it falls by no more than this at a time.
const LARGEST_STEP: Bytes = Bytes::mib(16);

/// What a bulk writer may have on this machine.
struct Room {
    cache: Bytes,
    bulk: Bytes,
    /// The dirty pages of the whole machine.
    dirty: Bytes,
}

impl Room {
    fn parse(vmstat: &str, page: Bytes) -> Option<Self> {
        let sum = |keys: &[&str]| {
            keys.iter().map(|key| keyed(vmstat, key)).sum::<Option<u64>>().map(|pages| Bytes(pages * page.0))
        };
        let limit = sum(&["nr_dirty_threshold"]).filter(|limit| limit.0 > 0)?;
        // The kernel slows no writer until halfway between its two thresholds (`dirty_freerun_ceiling`).
        let free_run = (1.0 + sum(&["nr_dirty_background_threshold"])?.as_f64() / limit.as_f64()) / 2.0;
        Some(Self {
            cache: sum(&["nr_free_pages", "nr_active_file", "nr_inactive_file"])?
                .scaled(WRITERS_SHARE * free_run),
            bulk: limit.scaled(BULK),
            dirty: sum(&["nr_dirty", "nr_writeback"])?,
        })
    }
}

struct Usage {
    all: Bytes,
    cache: Bytes,
    dirty: Bytes,
}

impl Usage {
    fn read(cgroup: &Cgroup) -> Option<Self> {
        let stat = cgroup.get("memory.stat").ok()?;
        let sum = |keys: [&str; 2]| keys.iter().map(|key| keyed(&stat, key)).sum::<Option<u64>>().map(Bytes);
        Some(Self {
            all: Bytes(cgroup.get("memory.current").ok()?.parse().ok()?),
            cache: sum(["active_file", "inactive_file"])?,
            dirty: sum(UNWRITTEN)?,
        })
    }

    /// Only clean cache is ever taken away, since that needs no IO.
    fn high(&self, room: &Room) -> Bytes {
        let step = LARGEST_STEP.0.min(self.cache.0.saturating_sub(self.dirty.0) / 2);
        Bytes(self.all.0.saturating_sub(self.cache.0) + room.cache.0.max(self.cache.0 - step))
    }
}

/// The `memory.high` for each cgroup of `background` that writes in bulk, or is among the known `writers`.
pub(crate) fn limits(
    machine: &Machine,
    background: &[String],
    writers: &BTreeSet<String>,
) -> Vec<(String, Bytes)> {
    let vmstat = pseudo_file::read(under(&machine.root, VMSTAT)).unwrap_or_default();
    let Some(room) = Room::parse(&vmstat, Bytes(rustix::param::page_size() as u64)) else {
        return Vec::new();
    };
    let limit = |path: &String| {
        let usage = Usage::read(&machine.cgroup(path))?;
        (writers.contains(path) || usage.dirty > room.bulk).then(|| (path.clone(), usage.high(&room)))
    };
    background
        .iter()
        .filter(|path| room.dirty > room.bulk || writers.contains(*path))
        .filter_map(limit)
        .collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// A machine with 1000 MiB for its cache, and the kernel's usual ratios.
    const USUAL: &str = "nr_free_pages 100\nnr_inactive_file 600\nnr_active_file 300\nnr_dirty 120\nnr_writeback 30\n\
                         nr_dirty_threshold 200\nnr_dirty_background_threshold 100\n";

    #[test]
    fn a_writers_own_threshold_lies_under_the_point_where_all_are_slowed() {
        for (background, free_run) in [(100, 150.0), (2, 101.0)] {
            let vmstat =
                USUAL.replace("background_threshold 100", &format!("background_threshold {background}"));
            let room = Room::parse(&vmstat, Bytes::mib(1)).unwrap();
            let share = 0.2 * room.cache.as_f64() / Bytes::mib(1).as_f64() / free_run;
            assert!((share - 0.9).abs() < 1e-6, "{share}");
            assert_eq!((room.bulk, room.dirty), (Bytes::mib(50), Bytes::mib(150)));
        }
        assert!(Room::parse("", Bytes::kib(4)).is_none());
    }

    #[test]
    fn the_limit_takes_only_a_little_clean_cache_and_leaves_room_to_grow() {
        let (room, mut random) =
            (Room::parse(USUAL, Bytes::mib(1)).unwrap(), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1));
        for _ in 0..1000 {
            let [own, clean, dirty] =
                [100_000, 1000, 200].map(|most| Bytes::mib(random.random_range(0..most)).0);
            let usage =
                Usage { all: Bytes(own + clean + dirty), cache: Bytes(clean + dirty), dirty: Bytes(dirty) };
            let high = usage.high(&room).0;
            assert!(
                high >= own + room.cache.0 && high >= own + dirty && high + LARGEST_STEP.0 >= usage.all.0
            );
            assert!(high == own + room.cache.0 || high < usage.all.0, "{own} {clean} {dirty}");
        }
    }
}
