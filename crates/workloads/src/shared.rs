//! Memory that a workload shares with the rig.

use std::ops::Deref;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{self, MemfdFlags};
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::WorkloadError;

/// # Safety
/// The type must consist of atomics alone, so that all zeros is valid and another process may
/// write to it at any time.
pub unsafe trait Board: Sync {}

pub struct Shared<T: Board> {
    board: NonNull<T>,
}

// SAFETY: it only hands out shared references to a type that is Sync.
unsafe impl<T: Board> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Board> Sync for Shared<T> {}

impl<T: Board> Shared<T> {
    /// A zeroed board, and the descriptor by which another process can [`Shared::attach`] to it.
    pub fn create() -> Result<(Self, OwnedFd), WorkloadError> {
        let file = fs::memfd_create("isobench", MemfdFlags::CLOEXEC)
            .and_then(|file| fs::ftruncate(&file, size_of::<T>() as u64).map(|()| file))
            .map_err(|cause| WorkloadError::new("create shared memory", cause))?;
        Ok((Self::attach(&file)?, file))
    }

    pub fn attach(file: impl AsFd) -> Result<Self, WorkloadError> {
        let map = || {
            if fs::fstat(&file)?.st_size as usize != size_of::<T>() {
                return Err(Errno::INVAL);
            }
            let access = ProtFlags::READ | ProtFlags::WRITE;
            // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
            let start =
                unsafe { mm::mmap(ptr::null_mut(), size_of::<T>(), access, MapFlags::SHARED, &file, 0) }?;
            NonNull::new(start.cast()).ok_or(Errno::NOMEM)
        };
        map()
            .map(|board| Self { board })
            .map_err(|cause| WorkloadError::new("map the rig's shared memory", cause))
    }
}

impl<T: Board> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the mapping is page-aligned, holds a whole T and lasts until drop; see `Board`.
        unsafe { self.board.as_ref() }
    }
}

impl<T: Board> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: we mapped exactly this, and no reference outlives `self`.
        let _ = unsafe { mm::munmap(self.board.as_ptr().cast(), size_of::<T>()) };
    }
}

#[derive(Default)]
#[repr(transparent)]
pub(crate) struct AtomicF64(AtomicU64);

impl AtomicF64 {
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }
}
