//! Mapped memory that is given back when dropped.

use std::ffi::c_void;
use std::fs::File;
use std::{io, ptr, slice};

use isobench_model::units::Bytes;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::param::page_size;

use crate::error::{Attempt, Unable};

const HUGE_PAGE: usize = 2 << 20;

pub struct Mapping {
    base: *mut c_void,
    mapped: usize,
    /// The part in use, from `base`.
    offset: usize,
    length: usize,
}

impl Mapping {
    /// Untouched memory in which each page takes a fault of its own.
    pub fn small_pages(size: Bytes) -> Result<Self, Unable> {
        let mapping = Self::anonymous(size, 0)?;
        // A kernel that refuses has no huge pages.
        let _ = mapping.advise(Advice::LinuxNoHugepage);
        Ok(mapping)
    }

    /// Untouched memory that will be in huge pages where the kernel gives them.
    pub fn huge_pages(size: Bytes) -> Result<Self, Unable> {
        let mut mapping = Self::anonymous(size, HUGE_PAGE)?;
        mapping.offset = mapping.base.addr().next_multiple_of(HUGE_PAGE) - mapping.base.addr();
        let _ = mapping.advise(Advice::LinuxHugepage);
        Ok(mapping)
    }

    fn anonymous(size: Bytes, spare: usize) -> Result<Self, Unable> {
        let (length, access) = (size.0 as usize, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let base = unsafe { mm::mmap_anonymous(ptr::null_mut(), length + spare, access, MapFlags::PRIVATE) };
        let base = base.trying_to(format_args!("map {size} of memory"))?;
        Ok(Self { base, mapped: length + spare, offset: 0, length })
    }

    /// The start of a file that nothing else changes, with readahead off. Writes do not reach the file.
    pub fn of_file(file: &File, size: Bytes) -> Result<Self, Unable> {
        let (length, access) = (size.0 as usize, ProtFlags::READ | ProtFlags::WRITE);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let base = unsafe { mm::mmap(ptr::null_mut(), length, access, flags, file, 0) };
        let mapping = Self { base: base.trying_to("map the file")?, mapped: length, offset: 0, length };
        mapping.advise(Advice::Random).trying_to("turn readahead off")?;
        Ok(mapping)
    }

    fn advise(&self, advice: Advice) -> rustix::io::Result<()> {
        // SAFETY: the range is the mapping, and none of the advice given here changes its content.
        unsafe { mm::madvise(self.base, self.mapped, advice) }
    }

    /// Starts at a page boundary.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the range lies within the mapping, which is writable, private and borrowed.
        unsafe { slice::from_raw_parts_mut(self.base.cast::<u8>().add(self.offset), self.length) }
    }

    /// The share of its pages that are in memory.
    pub fn resident_share(&self) -> Result<f64, Unable> {
        let mut pages = vec![0u8; self.mapped.div_ceil(page_size())];
        // SAFETY: the range is the mapping, and `pages` has a byte for each of its pages.
        if unsafe { libc::mincore(self.base, self.mapped, pages.as_mut_ptr()) } != 0 {
            return Err(io::Error::last_os_error()).trying_to("ask which pages are cached");
        }
        Ok(pages.iter().filter(|state| *state & 1 == 1).count() as f64 / pages.len() as f64)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is the mapping, and no borrow of it outlives this value.
        let _ = unsafe { mm::munmap(self.base, self.mapped) };
    }
}
