//! The latency-sensitive request service that the benchmarks try to protect.

mod control;
mod counters;
mod draw;
mod files;
mod heap;
mod log;
mod pool;
mod request;

use std::convert::Infallible;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};

use isobench_model::sample::STALL_PENALTY;
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::units::Bytes;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use self::control::Controller;
pub use self::counters::ServiceCounters;
use self::files::DataFiles;
use self::heap::Heap;
use self::log::{Backlog, Log};
use self::pool::{Common, Pool};
use self::request::{Handler, file_pages, heap_pages};
use crate::LatencyWindow;
use crate::WorkloadError;
use crate::shared::Shared;

const CONTROL_PERIOD: Duration = Duration::from_secs(1);
/// A request's time over its sleeps alone, where nothing is short.
const WAITING_ALLOWANCE: f64 = 1.03;
/// A warm service prepares this many times its first footprint, so that growing is cheap.
const WARM_HEADROOM: f64 = 1.4;
const POLL: Duration = Duration::from_millis(200);

/// Serves whatever load `counters` ask for, with its files in `dir`.
pub fn run(
    config: ServiceConfig,
    dir: &Path,
    counters: Shared<ServiceCounters>,
) -> Result<Infallible, WorkloadError> {
    let seed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (failures, failure) = mpsc::channel();
    let handler = Handler {
        config,
        files: DataFiles::new(dir, config.data_file_size)?,
        heap: Heap::reserve(heap_pages(config.max_footprint))?,
    };
    let backlog = Backlog::new(&config);
    let common = Arc::new(Common {
        counters,
        handler,
        backlog,
        even_access: false.into(),
        active_threads: 0.into(),
        failures,
    });

    let mut log = Log::create(dir, &config)?;
    let mut log_rng = Xoshiro256PlusPlus::seed_from_u64(rng.random());
    common.spawn(move |common| {
        loop {
            log.write_batch(&common.backlog, &mut log_rng)?;
        }
    })?;

    let mut supervisor = Supervisor::new(common, rng)?;
    loop {
        supervisor.poll()?;
        let until_step = CONTROL_PERIOD.saturating_sub(supervisor.last_step.elapsed());
        if let Ok(error) = failure.recv_timeout(until_step.min(POLL)) {
            return Err(error);
        }
    }
}

/// Applies changes of load, and steers the pool once a second.
struct Supervisor {
    common: Arc<Common>,
    rng: Xoshiro256PlusPlus,
    pool: Pool,
    controller: Controller,
    window: LatencyWindow,
    load: Option<ServiceLoad>,
    provided_file_pages: usize,
    last_step: Instant,
    /// The second after a change mixes two loads, so it is not acted on.
    discard_step: bool,
}

impl Supervisor {
    fn new(common: Arc<Common>, mut rng: Xoshiro256PlusPlus) -> Result<Self, WorkloadError> {
        let Handler { config, files, .. } = &common.handler;
        let mut provided_file_pages = 0;
        if !config.warm {
            provided_file_pages = file_pages(config.max_footprint);
            files.provide(0..provided_file_pages, &mut rng)?;
            files.preload(provided_file_pages / 2)?;
        }
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            common,
            rng,
            pool: Pool::default(),
            controller: Controller::starting_at((cpus / 2) as f64),
            window: LatencyWindow::default(),
            load: None,
            provided_file_pages,
            last_step: Instant::now(),
            discard_step: true,
        })
    }

    fn poll(&mut self) -> Result<(), WorkloadError> {
        if let Some((load, ticket)) = self.common.counters.pending() {
            self.change_load(load)?;
            self.common.counters.mark_applied(ticket);
        } else if self.last_step.elapsed() >= CONTROL_PERIOD {
            self.step();
        }
        if self.load.is_some() {
            self.common.counters.concurrency.set(self.controller.concurrency);
            self.common.counters.concurrency_cap.set(self.controller.cap);
            self.pool.keep_in_flight(self.controller.concurrency as usize, &self.common, &mut self.rng)?;
        }
        Ok(())
    }

    fn change_load(&mut self, load: ServiceLoad) -> Result<(), WorkloadError> {
        let config = self.common.handler.config;
        self.resize(load.footprint.min(config.max_footprint))?;
        self.common.even_access.store(load.rps.is_none(), Relaxed);
        match load.rps.filter(|_| config.warm) {
            Some(rps) => {
                // Little's law.
                let latency = (config.sleep.0 + config.fake_hash_time.0) * WAITING_ALLOWANCE;
                self.controller = Controller::starting_at(rps * latency);
                self.scale_load(rps);
            }
            None if self.load.is_none() => self.scale_load(0.0),
            None => {}
        }
        self.controller.reset_loops();
        (self.load, self.last_step, self.discard_step) = (Some(load), Instant::now(), true);
        Ok(())
    }

    fn resize(&mut self, footprint: Bytes) -> Result<(), WorkloadError> {
        let Common { counters, handler: Handler { config, files, heap }, .. } = &*self.common;
        let headroom = if config.warm && self.load.is_none() { WARM_HEADROOM } else { 1.0 };
        let prepared = footprint.scaled(headroom).min(config.max_footprint);
        files.provide(self.provided_file_pages..file_pages(prepared), &mut self.rng)?;
        self.provided_file_pages = self.provided_file_pages.max(file_pages(prepared));
        if config.warm {
            // A first touch costs less IO than a swap-in, which would flatter a short round.
            for page in (0..heap_pages(prepared)).rev() {
                heap.page(page, &mut self.rng);
            }
            if self.load.is_none() {
                files.preload(file_pages(footprint) / 2)?;
            }
        }
        let before = Bytes(counters.footprint.swap(footprint.0, Relaxed));
        if footprint < before && !config.warm {
            heap.release(heap_pages(footprint)..heap_pages(before))?;
        }
        Ok(())
    }

    fn step(&mut self) {
        let elapsed = std::mem::replace(&mut self.last_step, Instant::now()).elapsed();
        self.window.advance(&self.common.counters.latencies);
        let Some(load) = self.load.filter(|_| !std::mem::take(&mut self.discard_step)) else { return };
        let rps = self.window.recent.count() as f64 / elapsed.as_secs_f64();
        let target = self.common.handler.config.latency_target;
        let latency_ratio =
            self.window.recent.percentile(95.0).map_or(STALL_PENALTY, |p95| p95.seconds().0 / target.0);
        self.controller.step(latency_ratio, load.rps.map_or(0.0, |wanted| rps / wanted));
        self.scale_load(if load.rps.is_some() { rps } else { f64::INFINITY });
    }

    /// A service under less load touches less of its memory.
    fn scale_load(&self, rps: f64) {
        let full_load = f64::from(self.common.handler.config.rps_max);
        self.common.counters.load_scale.set((0.5 + 0.5 * rps / full_load).min(1.0));
    }
}

#[cfg(test)]
mod tests {
    use isobench_model::units::Seconds;

    use super::*;

    pub fn small_config() -> ServiceConfig {
        ServiceConfig {
            max_footprint: Bytes::mib(8),
            hash_size: Bytes::kib(16),
            chunk_pages: 3,
            rps_max: 100,
            fake_cpu_load: false,
            buffer_share: 1.0,
            sleep: Seconds::millis(10.0),
            fake_hash_time: Seconds::millis(5.0),
            latency_target: Seconds(5.0),
            data_file_size: Bytes::kib(256),
            log_bps: Bytes::kib(10),
            log_size: Bytes::mib(1),
            warm: false,
        }
    }

    #[test]
    fn it_serves_and_resizes_in_both_cpu_modes() {
        for (fake_cpu_load, warm) in [(false, false), (true, true)] {
            let dir = tempfile::tempdir().unwrap();
            let (counters, file) = Shared::<ServiceCounters>::create().unwrap();
            let (config, path) =
                (ServiceConfig { fake_cpu_load, warm, ..small_config() }, dir.path().to_owned());
            // The service ends by itself once its files are gone.
            let service = std::thread::spawn(move || run(config, &path, Shared::attach(file).unwrap()));
            for (asked, expected) in [(2, 2), (64, 8), (1, 1)] {
                counters.ask(ServiceLoad { footprint: Bytes::mib(asked), rps: Some(100.0) });
                let mut window = LatencyWindow::default();
                while !counters.is_applied() || counters.sample(&mut window).completions == 0 {
                    assert!(!service.is_finished());
                    std::thread::sleep(Duration::from_millis(20));
                }
                assert_eq!(counters.sample(&mut window).footprint, Bytes::mib(expected));
            }
            dir.close().unwrap();
            let Err(error) = service.join().unwrap();
            assert!(error.to_string().contains("data"), "{error}");
        }
    }
}
