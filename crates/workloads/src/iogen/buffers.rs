//! Aligned memory for direct IO, and the data that is written from it.

use isobench_model::dist::Direction;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::IogenError;

/// Blocks up to this size could share a compression window, so every word changes between writes.
/// In larger ones that would keep the disk waiting, and one word in each sector defeats deduplication.
const FULL_REFRESH_BYTES: usize = 128 << 10;
const SECTOR_WORDS: usize = 512 / size_of::<u64>();

/// The generator is seeded anew each time, so that no run repeats another's data or finds its blocks cached.
pub fn fresh_rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(rand::random::<u64>())
}

/// Equal blocks in a mapping of their own, which goes back to the kernel on drop.
pub struct Buffers {
    mapping: memmap2::MmapRaw,
    /// Where the first block starts.
    offset: usize,
    block: usize,
    count: usize,
    rng: Xoshiro256PlusPlus,
}

impl Buffers {
    /// `block` is a multiple of 512. Buffers for writing start full of random data.
    pub fn new(
        count: usize,
        block: usize,
        alignment: usize,
        direction: Direction,
    ) -> Result<Self, IogenError> {
        let mapped_bytes = count * block + alignment.saturating_sub(rustix::param::page_size());
        let mapping = memmap2::MmapOptions::new().len(mapped_bytes).populate().map_anon();
        let mapping = memmap2::MmapRaw::from(
            mapping.map_err(|cause| IogenError::System { action: "allocate buffers", cause })?,
        );
        let offset = mapping.as_ptr().addr().next_multiple_of(alignment) - mapping.as_ptr().addr();
        let mut buffers = Self { mapping, offset, block, count, rng: fresh_rng() };
        if direction == Direction::Write {
            (0..count).for_each(|index| buffers.randomize(index));
        }
        Ok(buffers)
    }

    /// All of the blocks, for registering with the kernel.
    pub fn region(&self) -> libc::iovec {
        libc::iovec { iov_base: self.address(0).cast(), iov_len: self.count * self.block }
    }

    pub fn address(&self, index: usize) -> *mut u8 {
        assert!(index < self.count);
        self.mapping.as_mut_ptr().wrapping_add(self.offset + index * self.block)
    }

    pub fn bytes(&mut self, index: usize) -> &mut [u8] {
        // SAFETY: the block lies within the mapping, and `self` stays borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.address(index), self.block) }
    }

    pub fn randomize(&mut self, index: usize) {
        let (words, rng) = self.words(index);
        words.fill_with(|| rng.next_u64());
    }

    /// Makes a random block differ from all that were written before, far faster than `randomize`.
    pub fn refresh(&mut self, index: usize) {
        let (words, rng) = self.words(index);
        let mask = rng.next_u64();
        if size_of_val(words) <= FULL_REFRESH_BYTES {
            words.iter_mut().for_each(|word| *word ^= mask);
        } else {
            words.iter_mut().step_by(SECTOR_WORDS).for_each(|word| *word ^= mask);
        }
    }

    fn words(&mut self, index: usize) -> (&mut [u64], &mut Xoshiro256PlusPlus) {
        let count = self.block / size_of::<u64>();
        // SAFETY: as in `bytes`, and blocks are aligned to at least 512 bytes.
        (unsafe { std::slice::from_raw_parts_mut(self.address(index).cast(), count) }, &mut self.rng)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_sector_is_written_twice() {
        for block in [4096, 2 * FULL_REFRESH_BYTES] {
            let mut buffers = Buffers::new(2, block, 1 << 16, Direction::Write).unwrap();
            assert_eq!(buffers.address(0).addr() % (1 << 16), 0);
            let mut seen = HashSet::new();
            for index in [0, 1, 0, 1, 0] {
                buffers.refresh(index);
                assert!(buffers.bytes(index).chunks(512).all(|sector| seen.insert(sector.to_vec())));
            }
        }
    }
}
