//! Mapped memory that is given back when dropped.

use std::fs::File;
use std::io;

use isobench_model::units::Bytes;
use memmap2::{Advice, MmapMut, MmapOptions};
use rustix::param::page_size;

use crate::error::{Attempt, Unable};

const HUGE_PAGE: usize = 2 << 20;

pub struct Mapping {
    map: MmapMut,
    /// Where the part in use starts.
    offset: usize,
    length: usize,
}

impl Mapping {
    /// Untouched memory in which each page takes a fault of its own.
    pub fn small_pages(size: Bytes) -> Result<Self, Unable> {
        let mapping = Self::anonymous(size, 0)?;
        // A kernel that refuses has no huge pages.
        let _ = mapping.map.advise(Advice::NoHugePage);
        Ok(mapping)
    }

    /// Untouched memory that will be in huge pages where the kernel gives them.
    pub fn huge_pages(size: Bytes) -> Result<Self, Unable> {
        let mut mapping = Self::anonymous(size, HUGE_PAGE)?;
        mapping.offset =
            mapping.map.as_ptr().addr().next_multiple_of(HUGE_PAGE) - mapping.map.as_ptr().addr();
        let _ = mapping.map.advise(Advice::HugePage);
        Ok(mapping)
    }

    fn anonymous(size: Bytes, spare: usize) -> Result<Self, Unable> {
        let map =
            MmapMut::map_anon(size.0 as usize + spare).trying_to(format_args!("map {size} of memory"))?;
        Ok(Self { map, offset: 0, length: size.0 as usize })
    }

    /// The start of a file that nothing else changes, with readahead off. Writes do not reach the file.
    pub fn of_file(file: &File, size: Bytes) -> Result<Self, Unable> {
        let length = size.0 as usize;
        // SAFETY: nothing else changes the file.
        let map = unsafe { MmapOptions::new().len(length).no_reserve_swap().map_copy(file) };
        let mapping = Self { map: map.trying_to("map the file")?, offset: 0, length };
        mapping.map.advise(Advice::Random).trying_to("turn readahead off")?;
        Ok(mapping)
    }

    /// The slice starts at a page boundary.
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.map[self.offset..][..self.length]
    }

    /// The share of the mapping's pages that are in memory.
    pub fn resident_share(&self) -> Result<f64, Unable> {
        let mut pages = vec![0u8; self.map.len().div_ceil(page_size())];
        // SAFETY: the range is the mapping, and `pages` has a byte for each of its pages.
        if unsafe { libc::mincore(self.map.as_ptr().cast_mut().cast(), self.map.len(), pages.as_mut_ptr()) }
            != 0
        {
            return Err(io::Error::last_os_error()).trying_to("ask which pages are cached");
        }
        Ok(pages.iter().filter(|state| *state & 1 == 1).count() as f64 / pages.len() as f64)
    }
}
