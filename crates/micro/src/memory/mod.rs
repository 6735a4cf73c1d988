//! The latency and bandwidth of the caches and of DRAM.

pub mod bandwidth;
mod kernels;
pub mod latency;
pub mod levels;

use isobench_model::units::Bytes;

use crate::harness::Harness;
use crate::machine::{Topology, memory_room};

/// A working set this many times the cache is no longer helped by it.
const CACHE_MULTIPLE: u64 = 4;
/// This minimum also covers a kernel that names no cache, or too small a one.
const MIN_FOOTPRINT: Bytes = Bytes::mib(256);
/// The most of the free memory that a benchmark takes.
const ROOM_SHARE: f64 = 0.4;

/// A working set that the caches of `cpus` cannot hold, as far as memory allows.
fn footprint(harness: &mut Harness, cpus: &[usize]) -> Bytes {
    let needed = Bytes(CACHE_MULTIPLE * Topology::of_machine().last_level_of(cpus).0);
    let footprint = needed.max(MIN_FOOTPRINT).min(memory_room().scaled(ROOM_SHARE));
    if footprint < needed {
        harness
            .warn(format!("there is no room for {needed}, so the figures for DRAM are partly the cache's"));
    }
    footprint
}
