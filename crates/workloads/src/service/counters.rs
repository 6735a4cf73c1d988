//! What the service and the rig tell each other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use isobench_model::sample::{REQUEST_PERCENTILES, ServiceSample};
use isobench_model::service::ServiceLoad;
use isobench_model::units::Bytes;

use crate::histogram::{LatencyCounts, LatencyWindow};
use crate::shared::{AtomicF64, SharedCounters};

#[repr(C)]
pub struct ServiceCounters {
    wanted_footprint: AtomicU64,
    /// The wanted rate is infinite where there is no limit.
    wanted_rps: AtomicF64,
    /// These count the loads asked for and the loads put in force.
    asked: AtomicU64,
    applied: AtomicU64,
    pub(super) footprint: AtomicU64,
    pub(super) concurrency: AtomicF64,
    pub(super) concurrency_cap: AtomicF64,
    pub(super) load_scale: AtomicF64,
    pub(super) in_flight: AtomicU32,
    pub(super) threads: AtomicU32,
    pub(super) latencies: LatencyCounts,
}

// SAFETY: atomics alone.
unsafe impl SharedCounters for ServiceCounters {}

impl ServiceCounters {
    pub fn ask(&self, load: ServiceLoad) {
        self.wanted_footprint.store(load.footprint.0, Relaxed);
        self.wanted_rps.set(load.rps.unwrap_or(f64::INFINITY));
        self.asked.fetch_add(1, Release);
    }

    /// Whether the load last asked for is in force.
    pub fn is_applied(&self) -> bool {
        self.applied.load(Acquire) == self.asked.load(Relaxed)
    }

    /// The load to change to, if any, with the ticket for [`Self::mark_applied`].
    pub(super) fn pending(&self) -> Option<(ServiceLoad, u64)> {
        let ticket = self.asked.load(Acquire);
        let load = ServiceLoad {
            footprint: Bytes(self.wanted_footprint.load(Relaxed)),
            rps: Some(self.wanted_rps.get()).filter(|rps| rps.is_finite()),
        };
        (ticket != self.applied.load(Relaxed)).then_some((load, ticket))
    }

    pub(super) fn mark_applied(&self, ticket: u64) {
        self.applied.store(ticket, Release);
    }

    /// What happened since `window` was last used.
    pub fn sample(&self, window: &mut LatencyWindow) -> ServiceSample {
        window.advance(&self.latencies);
        ServiceSample {
            completions: window.recent.count(),
            latency: REQUEST_PERCENTILES
                .iter()
                .filter_map(|percent| window.recent.percentile(*percent))
                .collect(),
            footprint: Bytes(self.footprint.load(Relaxed)),
            in_flight: self.in_flight.load(Relaxed),
            threads: self.threads.load(Relaxed),
            concurrency: self.concurrency.get() as f32,
            concurrency_cap: self.concurrency_cap.get() as f32,
            load_scale: self.load_scale.get() as f32,
        }
    }
}
