//! The closed loop: each of the first so many threads issues one request after another.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::Sender;
use std::thread::{self, Thread};
use std::time::Instant;

use isobench_model::units::{Bytes, Seconds};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::counters::ServiceCounters;
use super::log::Backlog;
use super::request::{Buffers, Handler, WorkingSet};
use crate::WorkloadError;
use crate::shared::Shared;

const STACK_SIZE: usize = 128 << 10;

/// What all the service's threads share.
pub(super) struct Common {
    pub counters: Shared<ServiceCounters>,
    pub handler: Handler,
    pub backlog: Backlog,
    pub even_access: AtomicBool,
    pub active_threads: AtomicUsize,
    /// A thread that cannot go on says why here, which ends the service.
    pub failures: Sender<WorkloadError>,
}

impl Common {
    pub fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<Infallible, WorkloadError> + Send + 'static,
    ) -> Result<Thread, WorkloadError> {
        let common = Arc::clone(self);
        let spawned = thread::Builder::new().stack_size(STACK_SIZE).spawn(move || {
            let Err(failure) = work(&common);
            let _ = common.failures.send(failure);
        });
        spawned
            .map(|handle| handle.thread().clone())
            .map_err(|cause| WorkloadError::new("start a thread", cause))
    }

    fn serve(&self, index: usize, mut rng: Xoshiro256PlusPlus) -> Result<Infallible, WorkloadError> {
        let mut buffers = Buffers::default();
        loop {
            if index >= self.active_threads.load(Relaxed) {
                buffers = Buffers::default();
                thread::park();
                continue;
            }
            let set = WorkingSet {
                footprint: Bytes(self.counters.footprint.load(Relaxed)),
                load_scale: self.counters.load_scale.get(),
                even: self.even_access.load(Relaxed),
            };
            let dispatched = Instant::now();
            self.counters.in_flight.fetch_add(1, Relaxed);
            self.handler.handle(set, &mut buffers, &mut rng)?;
            self.counters.in_flight.fetch_sub(1, Relaxed);
            self.counters.latencies.record(Seconds::from(dispatched.elapsed()).micros());
            self.backlog.add_line();
        }
    }
}

#[derive(Default)]
pub(super) struct Pool {
    threads: Vec<Thread>,
}

impl Pool {
    pub fn keep_in_flight(
        &mut self,
        count: usize,
        common: &Arc<Common>,
        rng: &mut Xoshiro256PlusPlus,
    ) -> Result<(), WorkloadError> {
        let before = common.active_threads.swap(count, Relaxed);
        self.threads.iter().take(count).skip(before).for_each(Thread::unpark);
        for index in self.threads.len()..count {
            let rng = Xoshiro256PlusPlus::seed_from_u64(rng.random());
            self.threads.push(common.spawn(move |common| common.serve(index, rng))?);
        }
        common.counters.threads.store(self.threads.len() as u32, Relaxed);
        Ok(())
    }
}
