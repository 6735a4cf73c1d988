//! The histogram that the kernel adds to and this process reads through shared memory.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use isobench_model::dist::ReadWrite;
use isobench_model::io_latency::{BUCKETS, IoHistogram};

use super::{LatencyError, bpf};

/// The reads' buckets, then the writes'. CPUs add to different shards, so as not to fight over
/// the cache line of the usual latency.
type Shard = [[AtomicU64; BUCKETS]; 2];
const MAX_SHARDS: u32 = 64;

/// The counts only grow, and readings are differences, so none is lost to a reset.
#[derive(Debug)]
pub struct Counters {
    map: OwnedFd,
    shards: memmap2::MmapRaw,
    shard_count: u32,
    taken: Box<[[u64; BUCKETS]; 2]>,
}

impl Counters {
    pub fn create(cpus: u32) -> Result<Self, LatencyError> {
        let shard_count = cpus.min(MAX_SHARDS).next_power_of_two();
        let map = bpf::create_mappable_array("isobench_counts", shard_count, size_of::<Shard>() as u32)?;
        let length = shard_count as usize * size_of::<Shard>();
        let shards = memmap2::MmapOptions::new().len(length).populate().map_raw_read_only(&map);
        let shards = shards.map_err(|cause| LatencyError::Bpf { action: "map the BPF histogram", cause })?;
        Ok(Self { map, shards, shard_count, taken: Box::new([[0; BUCKETS]; 2]) })
    }

    /// Turns a CPU's number into its shard's.
    pub fn shard_mask(&self) -> u32 {
        self.shard_count - 1
    }

    pub fn take(&mut self) -> ReadWrite<IoHistogram> {
        // SAFETY: the mapping holds this many shards until drop, and the kernel writes atomically.
        let shards =
            unsafe { std::slice::from_raw_parts(self.shards.as_ptr().cast(), self.shard_count as usize) };
        growth(shards, &mut self.taken)
    }
}

impl AsFd for Counters {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.map.as_fd()
    }
}

/// The counts added since the totals in `taken`, which this brings up to date.
fn growth(shards: &[Shard], taken: &mut [[u64; BUCKETS]; 2]) -> ReadWrite<IoHistogram> {
    ReadWrite::from_fn(|direction| {
        let row = *ReadWrite(0, 1).get(direction);
        IoHistogram::from_counts(taken[row].iter_mut().enumerate().map(|(bucket, before)| {
            let total: u64 = shards.iter().map(|shard| shard[row][bucket].load(Ordering::Relaxed)).sum();
            total - std::mem::replace(before, total)
        }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_sums_the_shards_and_holds_only_what_is_new() {
        let shards: [Shard; 2] = [const { [const { [const { AtomicU64::new(0) }; BUCKETS] }; 2] }; 2];
        let mut taken = [[0; BUCKETS]; 2];
        shards[0][0][7].store(2, Ordering::Relaxed);
        shards[1][0][7].store(3, Ordering::Relaxed);
        shards[1][1][297].store(1, Ordering::Relaxed);
        assert_eq!(
            growth(&shards, &mut taken),
            ReadWrite(IoHistogram(vec![(7, 5)]), IoHistogram(vec![(297, 1)]))
        );

        shards[0][0][7].store(6, Ordering::Relaxed);
        assert_eq!(growth(&shards, &mut taken), ReadWrite(IoHistogram(vec![(7, 4)]), IoHistogram::default()));
    }
}
