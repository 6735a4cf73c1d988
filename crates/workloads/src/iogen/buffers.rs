//! Aligned memory for direct IO, and the data that is written from it.

use std::hash::{BuildHasher, RandomState};

use isobench_model::dist::Direction;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::IogenError;

/// Blocks up to this size could share a compression window, so every word changes between writes.
/// In larger ones that would keep the disk waiting, and one word in each sector defeats deduplication.
const FULL_REFRESH_BYTES: usize = 128 << 10;
const SECTOR_WORDS: usize = 512 / size_of::<u64>();

/// Seeded anew each time, so that no run repeats another's data or finds its blocks cached.
pub fn fresh_rng() -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(RandomState::new().hash_one(()))
}

/// Equal blocks in a mapping of their own, which goes back to the kernel on drop.
pub struct Buffers {
    mapping: *mut u8,
    mapped_bytes: usize,
    first: *mut u8,
    block: usize,
    count: usize,
    rng: Xoshiro256PlusPlus,
}

// SAFETY: the mapping is owned by this value and tied to no thread.
unsafe impl Send for Buffers {}

impl Buffers {
    /// `block` is a multiple of 512. Buffers for writing start full of random data.
    pub fn new(
        count: usize,
        block: usize,
        alignment: usize,
        direction: Direction,
    ) -> Result<Self, IogenError> {
        let mapped_bytes = count * block + alignment.saturating_sub(rustix::param::page_size());
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::POPULATE);
        // SAFETY: a new mapping at an address of the kernel's choice aliases nothing.
        let mapping = unsafe { mmap_anonymous(std::ptr::null_mut(), mapped_bytes, access, flags) }
            .map_err(|errno| IogenError::System { action: "allocate buffers", cause: errno.into() })?
            .cast::<u8>();
        let first = mapping.map_addr(|address| address.next_multiple_of(alignment));
        let mut buffers = Self { mapping, mapped_bytes, first, block, count, rng: fresh_rng() };
        if direction == Direction::Write {
            (0..count).for_each(|index| buffers.randomize(index));
        }
        Ok(buffers)
    }

    /// All of the blocks, for registering with the kernel.
    pub fn region(&self) -> libc::iovec {
        libc::iovec { iov_base: self.first.cast(), iov_len: self.count * self.block }
    }

    pub fn address(&self, index: usize) -> *mut u8 {
        assert!(index < self.count);
        self.first.wrapping_add(index * self.block)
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

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and nothing borrows it any more.
        let _ = unsafe { munmap(self.mapping.cast(), self.mapped_bytes) };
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
