//! Memory that a workload shares with the rig.

use std::ops::Deref;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use isobench_model::units::Seconds;
use rustix::fs::{self, MemfdFlags};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use crate::WorkloadError;

/// # Safety
/// The type must consist of atomics alone, so that all zeros is valid and another process may
/// write to it at any time.
pub unsafe trait SharedCounters: Sync {}

pub struct Shared<T: SharedCounters> {
    mapping: memmap2::MmapRaw,
    counters: std::marker::PhantomData<T>,
}

impl<T: SharedCounters> Shared<T> {
    /// Zeroed counters, and the descriptor by which another process can [`Shared::attach`] to them.
    pub fn create() -> Result<(Self, OwnedFd), WorkloadError> {
        let file = fs::memfd_create("isobench", MemfdFlags::CLOEXEC)
            .and_then(|file| fs::ftruncate(&file, size_of::<T>() as u64).map(|()| file))
            .map_err(|cause| WorkloadError::new("create shared memory", cause))?;
        Ok((Self::attach(&file)?, file))
    }

    pub fn attach(file: impl AsFd) -> Result<Self, WorkloadError> {
        let map = || {
            if fs::fstat(&file)?.st_size as usize != size_of::<T>() {
                return Err(std::io::Error::from(Errno::INVAL));
            }
            memmap2::MmapRaw::map_raw(&file.as_fd())
        };
        map()
            .map(|mapping| Self { mapping, counters: std::marker::PhantomData })
            .map_err(|cause| WorkloadError::new("map the rig's shared memory", cause))
    }
}

impl<T: SharedCounters> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the mapping is page-aligned, holds a whole T and lasts until drop; see `SharedCounters`.
        unsafe { &*self.mapping.as_ptr().cast() }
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

    /// Does nothing, and returns false, unless it still holds `old`.
    pub fn replace(&self, old: f64, new: f64) -> bool {
        self.0.compare_exchange(old.to_bits(), new.to_bits(), Relaxed, Relaxed).is_ok()
    }
}

/// A clock that all processes share.
pub(crate) fn monotonic_now() -> Seconds {
    let now = clock_gettime(ClockId::Monotonic);
    Seconds(now.tv_sec as f64 + now.tv_nsec as f64 / 1e9)
}
