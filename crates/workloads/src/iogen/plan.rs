//! A job checked and fitted to the disk and to memory, and the offsets that it visits.

use std::time::Duration;

use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::units::Bytes;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::Rng;

use super::IogenError;
use super::buffers::fresh_rng;

/// Filesystems do direct IO only in whole blocks of their own, whatever the disk allows.
const FILESYSTEM_BLOCK: u64 = 4096;
const MAX_JOBS: u32 = 1024;
const MAX_DEPTH: u32 = 4096;
const MAX_LOGICAL_BLOCK: Bytes = Bytes::mib(1);
/// The kernel splits IOs to about this size, so larger blocks can shrink without changing the load.
const LARGE_BLOCK: Bytes = Bytes::mib(1);
const MIN_BUFFER_BUDGET: Bytes = Bytes::mib(64);
const MAX_BUFFER_BUDGET: Bytes = Bytes::gib(1);

#[derive(Clone, Copy, Debug)]
pub struct FittedJob {
    pub direction: Direction,
    pub pattern: Pattern,
    /// Buffer addresses and the file's size are multiples of this.
    pub alignment: usize,
    pub file_size: Bytes,
    pub block: usize,
    pub jobs: usize,
    pub depth: usize,
    pub ramp: Duration,
    pub duration: Duration,
    pub tail: Duration,
    pub skip: Bytes,
    pub iops_cap: Option<f64>,
}

impl FittedJob {
    /// Each IO in flight has its own buffer, since checksums break if one changes under the disk.
    /// Large blocks are halved until the buffers fit `budget`.
    pub fn new(job: &IoJob, logical_block: Bytes, budget: Bytes) -> Result<Self, IogenError> {
        let require =
            |holds: bool, rule: &str| if holds { Ok(()) } else { Err(IogenError::BadJob(rule.into())) };
        require(
            logical_block.0.is_power_of_two() && (Bytes(512)..=MAX_LOGICAL_BLOCK).contains(&logical_block),
            &format!("the logical block size must be a power of two from 512 to {MAX_LOGICAL_BLOCK}"),
        )?;
        require((1..=MAX_JOBS).contains(&job.jobs), &format!("jobs must be from 1 to {MAX_JOBS}"))?;
        require((1..=MAX_DEPTH).contains(&job.depth), &format!("the depth must be from 1 to {MAX_DEPTH}"))?;
        require(!job.duration.duration().is_zero(), "the duration must be positive and finite")?;
        require(job.ramp.0.is_finite() && job.ramp.0 >= 0.0, "the ramp must be finite and not negative")?;
        require(
            job.iops_cap.is_none_or(|cap| cap.is_normal() && cap > 0.0),
            "the IOPS cap must be positive",
        )?;

        let alignment = logical_block.0.max(FILESYSTEM_BLOCK);
        let file_size = Bytes(job.file_size.0 / alignment * alignment);
        require(
            job.block.0 > 0 && job.block <= file_size,
            &format!("a block of {} must be above zero and fit the file of {file_size}", job.block),
        )?;

        let in_flight = u64::from(job.jobs * job.depth);
        let fits = |block: u64| block.saturating_mul(in_flight) <= budget.0;
        let mut block = job.block.0.next_multiple_of(logical_block.0);
        while !fits(block) && block / 2 >= LARGE_BLOCK.0 {
            block = (block / 2).next_multiple_of(alignment);
        }
        require(
            fits(block),
            &format!(
                "{in_flight} IOs of {} need more than {budget} of buffers; lower the depth",
                Bytes(block)
            ),
        )?;

        Ok(Self {
            direction: job.direction,
            pattern: job.pattern,
            alignment: alignment as usize,
            file_size,
            block: block as usize,
            jobs: job.jobs as usize,
            depth: job.depth as usize,
            ramp: job.ramp.duration(),
            duration: job.duration.duration(),
            tail: job.tail.duration(),
            skip: job.skip,
            iops_cap: job.iops_cap,
        })
    }

    pub fn offsets(&self, job: usize) -> Offsets {
        let blocks = self.file_size.0 / self.block as u64;
        let order = match self.pattern {
            Pattern::Random => OffsetOrder::Random(fresh_rng()),
            Pattern::Sequential => {
                let first = (u128::from(blocks) * job as u128 / self.jobs as u128) as u64;
                OffsetOrder::Sequential { next: (first + self.skip.0 / self.block as u64) % blocks }
            }
        };
        Offsets { block: self.block as u64, blocks, order }
    }
}

/// Half of the memory available, within limits.
pub fn buffer_budget() -> Bytes {
    let available = std::fs::read_to_string("/proc/meminfo").ok().and_then(|text| {
        let line = text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
        line.split_whitespace().next()?.parse().ok().map(Bytes::kib)
    });
    available.map_or(MAX_BUFFER_BUDGET, |bytes| bytes.scaled(0.5)).clamp(MIN_BUFFER_BUDGET, MAX_BUFFER_BUDGET)
}

/// One job's endless series of file offsets.
pub struct Offsets {
    block: u64,
    blocks: u64,
    order: OffsetOrder,
}

enum OffsetOrder {
    Random(Xoshiro256PlusPlus),
    Sequential { next: u64 },
}

impl Offsets {
    pub fn draw(&mut self) -> u64 {
        let index = match &mut self.order {
            OffsetOrder::Random(rng) => ((u128::from(rng.next_u64()) * u128::from(self.blocks)) >> 64) as u64,
            OffsetOrder::Sequential { next } => {
                let following = if *next + 1 == self.blocks { 0 } else { *next + 1 };
                std::mem::replace(next, following)
            }
        };
        index * self.block
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use isobench_model::units::Seconds;

    use super::super::tests::small_job;
    use super::*;

    fn plan(job: IoJob) -> Result<FittedJob, IogenError> {
        FittedJob::new(&job, Bytes(4096), MAX_BUFFER_BUDGET)
    }

    #[test]
    fn sequential_jobs_start_apart_and_wrap() {
        let job = IoJob { pattern: Pattern::Sequential, file_size: Bytes::kib(16), ..small_job() };
        let blocks = |index| {
            let mut offsets = plan(job).unwrap().offsets(index);
            [(); 5].map(|()| offsets.draw() / 4096)
        };
        assert_eq!((blocks(0), blocks(1)), ([0, 1, 2, 3, 0], [2, 3, 0, 1, 2]));
        assert_eq!(plan(IoJob { skip: Bytes::kib(12), ..job }).unwrap().offsets(1).draw(), 4096);
    }

    #[test]
    fn random_offsets_cover_the_whole_blocks_of_the_file() {
        let job = IoJob { block: Bytes(5000), file_size: Bytes::kib(29), ..small_job() };
        let mut offsets = plan(job).unwrap().offsets(0);
        let seen: BTreeSet<u64> = (0..1000).map(|_| offsets.draw()).collect();
        assert_eq!(seen, BTreeSet::from([0, 8192, 16384]));
    }

    #[test]
    fn large_blocks_shrink_only_when_memory_is_short() {
        let job =
            IoJob { block: Bytes::mib(128), file_size: Bytes::gib(16), jobs: 8, depth: 1, ..small_job() };
        assert_eq!(plan(job).unwrap().block, 128 << 20);
        assert_eq!(FittedJob::new(&job, Bytes(512), Bytes::mib(300)).unwrap().block, 32 << 20);
    }

    #[test]
    fn impossible_jobs_are_refused() {
        let job = small_job();
        let bad = [
            IoJob { jobs: 0, ..job },
            IoJob { depth: u32::MAX, ..job },
            IoJob { block: Bytes(0), ..job },
            IoJob { block: Bytes(u64::MAX), ..job },
            IoJob { block: Bytes::mib(1), depth: 4096, ..job },
            IoJob { duration: Seconds(f64::INFINITY), ..job },
            IoJob { ramp: Seconds(f64::NAN), ..job },
            IoJob { iops_cap: Some(0.0), ..job },
        ];
        for job in bad {
            assert!(matches!(plan(job), Err(IogenError::BadJob(_))), "{job:?}");
        }
        assert!(FittedJob::new(&job, Bytes(1000), MAX_BUFFER_BUDGET).is_err());
    }
}
