//! The service's anonymous memory.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rand::Rng;

use crate::WorkloadError;
use crate::mapping::Mapping;

pub(super) struct Heap {
    memory: Mapping,
    /// A bit for each page that has been filled. Looking at the page itself would fault twice.
    filled: Vec<AtomicU64>,
}

impl Heap {
    pub fn reserve(pages: usize) -> Result<Self, WorkloadError> {
        let filled = (0..=pages / 64).map(|_| AtomicU64::new(0)).collect();
        Ok(Self { memory: Mapping::reserve(pages)?, filled })
    }

    /// Fills the page if this is its first use, and otherwise leaves it untouched.
    pub fn page(&self, index: usize, rng: &mut impl Rng) -> &[AtomicU64] {
        let (word, bit) = (&self.filled[index / 64], 1 << (index % 64));
        if word.load(Relaxed) & bit == 0 && word.fetch_or(bit, Relaxed) & bit == 0 {
            self.memory.fill(index, rng);
        }
        self.memory.page(index)
    }

    pub fn release(&self, pages: Range<usize>) -> Result<(), WorkloadError> {
        self.memory.release(pages.clone())?;
        for index in pages {
            self.filled[index / 64].fetch_and(!(1 << (index % 64)), Relaxed);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn a_page_is_filled_once_and_again_after_release() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let heap = Heap::reserve(128).unwrap();
        let mut last_word = || heap.page(100, &mut rng)[511].load(Relaxed);
        let first = last_word();
        assert!(first != 0 && last_word() == first);
        heap.release(64..128).unwrap();
        assert!(![0, first].contains(&last_word()));
    }
}
