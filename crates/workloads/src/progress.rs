//! The counters of a workload that has only its progress to show.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use isobench_model::units::Bytes;

use crate::shared::SharedCounters;

#[repr(C)]
pub struct Progress(AtomicU64);

// SAFETY: it is one atomic.
unsafe impl SharedCounters for Progress {}

impl Progress {
    pub fn add(&self, moved: Bytes) {
        self.0.fetch_add(moved.0, Relaxed);
    }

    pub fn total(&self) -> Bytes {
        Bytes(self.0.load(Relaxed))
    }
}
