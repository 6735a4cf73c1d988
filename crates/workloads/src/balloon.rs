//! The balloon holds memory, so that machines of any size leave the service the same amount.

use std::convert::Infallible;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use isobench_model::units::Bytes;

use crate::WorkloadError;
use crate::mapping::{Mapping, pages_in};
use crate::shared::SharedCounters;

const POLL: Duration = Duration::from_millis(200);
/// Beyond this, faulting in small pages would take minutes.
const LARGE_MACHINE: Bytes = Bytes::gib(32);

#[repr(C)]
pub struct BalloonCounters {
    wanted: AtomicU64,
    held: AtomicU64,
}

// SAFETY: atomics alone.
unsafe impl SharedCounters for BalloonCounters {}

impl BalloonCounters {
    pub fn resize(&self, size: Bytes) {
        self.wanted.store(size.0, Relaxed);
    }

    pub fn is_resized(&self) -> bool {
        self.wanted.load(Relaxed) == self.held.load(Relaxed)
    }
}

pub fn run(max_size: Bytes, counters: &BalloonCounters) -> Result<Infallible, WorkloadError> {
    let memory = Mapping::reserve(pages_in(max_size))?;
    if max_size > LARGE_MACHINE {
        memory.prefer_huge_pages();
    }
    let mut held = 0;
    loop {
        let size = counters.wanted.load(Relaxed);
        let wanted = pages_in(Bytes(size)).min(memory.pages());
        if wanted > held {
            memory.lock(held..wanted)?;
        } else if wanted < held {
            memory.release(wanted..held)?;
        }
        held = wanted;
        counters.held.store(size, Relaxed);
        std::thread::sleep(POLL);
    }
}
