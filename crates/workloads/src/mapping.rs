//! Anonymous memory that is backed only once touched.

use std::ffi::c_void;
use std::ops::Range;
use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use isobench_model::units::Bytes;
use rand::Rng;
use rustix::mm;
use rustix::mm::Advice;

use crate::WorkloadError;

/// The unit of access. It is fixed, so that the workload is the same whatever the CPU's page size.
pub(crate) const PAGE: usize = 4096;
const PAGE_WORDS: usize = PAGE / size_of::<u64>();

pub(crate) fn pages_in(size: Bytes) -> usize {
    size.0 as usize / PAGE
}

/// Threads race on the mapping's words by design, so they are atomics.
pub(crate) struct Mapping {
    words: &'static [AtomicU64],
}

impl Mapping {
    /// The memory lasts as long as the process.
    pub fn reserve(pages: usize) -> Result<Self, WorkloadError> {
        let pages = pages.max(1);
        let map = memmap2::MmapOptions::new().len(pages * PAGE).no_reserve_swap().map_anon();
        let map = map.map_err(|cause| {
            WorkloadError::new(format!("reserve {}", Bytes((pages * PAGE) as u64)), cause)
        })?;
        let start = std::mem::ManuallyDrop::new(map).as_mut_ptr();
        // SAFETY: the mapping is aligned, zeroed, this long, and never unmapped.
        Ok(Self { words: unsafe { slice::from_raw_parts(start.cast(), pages * PAGE_WORDS) } })
    }

    pub fn pages(&self) -> usize {
        self.words.len() / PAGE_WORDS
    }

    pub fn page(&self, index: usize) -> &[AtomicU64] {
        &self.words[index * PAGE_WORDS..][..PAGE_WORDS]
    }

    /// Fills a page with random data, since the kernel swaps out zeros without IO and some disks compress.
    pub fn fill(&self, index: usize, rng: &mut impl Rng) {
        self.page(index).iter().for_each(|word| word.store(rng.next_u64(), Relaxed));
    }

    /// A kernel without huge pages refuses, which only costs time.
    pub fn prefer_huge_pages(&self) {
        let (start, length) = self.extent(0..self.pages());
        // SAFETY: the range is the mapping, and this advice changes no content.
        let _ = unsafe { mm::madvise(start, length, Advice::LinuxHugepage) };
    }

    /// Faults the pages in and keeps them in memory.
    pub fn lock(&self, pages: Range<usize>) -> Result<(), WorkloadError> {
        let (start, length) = self.extent(pages);
        // SAFETY: the range lies within the mapping, and locking changes no content.
        unsafe { mm::mlock(start, length) }.map_err(|cause| WorkloadError::new("lock memory", cause))
    }

    /// Gives the pages back to the kernel. They read as zeros afterwards.
    pub fn release(&self, pages: Range<usize>) -> Result<(), WorkloadError> {
        let (start, length) = self.extent(pages);
        // SAFETY: the range lies within the mapping and stays mapped; atomics may change at any time.
        unsafe { mm::munlock(start, length).and_then(|()| mm::madvise(start, length, Advice::LinuxDontNeed)) }
            .map_err(|cause| WorkloadError::new("release memory", cause))
    }

    /// The extent starts at a page of the CPU's size, as the system calls demand.
    fn extent(&self, pages: Range<usize>) -> (*mut c_void, usize) {
        let first = pages.start.next_multiple_of(rustix::param::page_size().div_ceil(PAGE));
        if first >= pages.end {
            return (self.words.as_ptr().cast_mut().cast(), 0);
        }
        let words = &self.words[first * PAGE_WORDS..pages.end * PAGE_WORDS];
        (words.as_ptr().cast_mut().cast(), size_of_val(words))
    }
}
