//! Decides which IOs count and when a run ends.
//!
//! Each job measures from one of its own completions to another, so its window holds a whole number
//! of IOs however few they are. Every job keeps up its load until all windows have closed.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use hdrhistogram::Histogram;
use isobench_model::io_job::IoOutcome;
use isobench_model::units::{Bytes, Seconds};
use rustix::time::{ClockId, clock_gettime};

use super::IogenError;
use super::plan::FittedJob;

/// A window stays open until it holds this many IOs.
const MIN_IOS: u64 = 4;
/// Two significant digits put a percentile within 1% of the true one.
const LATENCY_DIGITS: u8 = 2;
const MAX_LATENCY: Duration = Duration::from_secs(3600);
const STACK_BYTES: usize = 128 << 10;

/// What the threads of one run share. Times count from its creation.
pub struct SharedRun {
    start: Instant,
    unfinished_jobs: AtomicUsize,
    stopped: AtomicBool,
    first_opening: OnceLock<CpuReading>,
    last_closing: OnceLock<CpuReading>,
}

#[derive(Clone, Copy)]
struct CpuReading {
    at: Duration,
    used: Duration,
}

impl SharedRun {
    pub fn start(plan: &FittedJob) -> Self {
        Self {
            start: Instant::now(),
            unfinished_jobs: AtomicUsize::new(plan.jobs),
            stopped: AtomicBool::new(false),
            first_opening: OnceLock::new(),
            last_closing: OnceLock::new(),
        }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    /// Runs each worker on its own thread. The first to end, for whatever reason, stops the rest.
    pub fn run_workers<W>(&self, workers: impl IntoIterator<Item = W>) -> Result<(), IogenError>
    where
        W: FnOnce() -> Result<(), IogenError> + Send,
    {
        thread::scope(|scope| {
            let spawn = |worker: W| {
                thread::Builder::new().name("iogen".into()).stack_size(STACK_BYTES).spawn_scoped(
                    scope,
                    || {
                        let _stop = StopOnDrop(self);
                        worker()
                    },
                )
            };
            let threads: io::Result<Vec<_>> = workers.into_iter().map(spawn).collect();
            let threads = threads.map_err(|cause| {
                self.stop();
                IogenError::System { action: "start a thread", cause }
            })?;
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// The jobs' windows differ a little, so `elapsed` is the time in which their rates together
    /// give the IOs counted.
    pub fn outcome(
        &self,
        engine: &str,
        plan: &FittedJob,
        meters: Vec<Meter>,
    ) -> Result<IoOutcome, IogenError> {
        let mut latencies = latency_histogram()?;
        let mut iops = 0.0;
        for meter in meters {
            if let Interval::Closed { length } = meter.window {
                iops += meter.latencies.len() as f64 / length.as_secs_f64();
                latencies.add(&meter.latencies).map_err(histogram_failed)?;
            }
        }
        let elapsed = latencies.len() as f64 / iops;
        let busy_cpus = self.first_opening.get().zip(self.last_closing.get()).map_or(0.0, |(first, last)| {
            last.used.saturating_sub(first.used).div_duration_f64(last.at.saturating_sub(first.at))
        });
        let latency = |quantile| Duration::from_nanos(latencies.value_at_quantile(quantile)).into();
        Ok(IoOutcome {
            engine: engine.into(),
            block: Bytes(plan.block as u64),
            ios: latencies.len(),
            elapsed: Seconds(elapsed),
            cpu: Seconds(busy_cpus * elapsed),
            latency_p50: latency(0.5),
            latency_p95: latency(0.95),
        })
    }

    fn read_cpu(&self) -> CpuReading {
        CpuReading {
            at: self.now(),
            used: clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default(),
        }
    }
}

struct StopOnDrop<'a>(&'a SharedRun);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

#[derive(Clone, Copy)]
enum Interval {
    Ramp,
    Open { since: Duration },
    Tail { length: Duration, until: Duration },
    Closed { length: Duration },
}

/// One job's measurements. Aligned so that neighbours in a list share no cache line.
#[repr(align(128))]
pub struct Meter {
    ramp: Duration,
    duration: Duration,
    tail: Duration,
    window: Interval,
    latencies: Histogram<u64>,
}

impl Meter {
    pub fn new(plan: &FittedJob) -> Result<Self, IogenError> {
        Ok(Self {
            ramp: plan.ramp,
            duration: plan.duration,
            tail: plan.tail,
            window: Interval::Ramp,
            latencies: latency_histogram()?,
        })
    }

    pub fn record(&mut self, latency: Duration) {
        if let Interval::Open { .. } = self.window {
            self.latencies.saturating_record(latency.as_nanos() as u64);
        }
    }

    /// Opens or closes the window. Call it after recording the IOs that were seen complete at `now`.
    pub fn end_batch(&mut self, now: Duration, shared: &SharedRun) {
        match self.window {
            Interval::Ramp if now >= self.ramp => {
                self.window = Interval::Open { since: now };
                shared.first_opening.get_or_init(|| shared.read_cpu());
            }
            Interval::Open { since }
                if now.saturating_sub(since) >= self.duration && self.latencies.len() >= MIN_IOS =>
            {
                self.window = Interval::Tail { length: now - since, until: now.saturating_add(self.tail) };
                self.end_batch(now, shared);
            }
            Interval::Tail { length, until } if now >= until => {
                self.window = Interval::Closed { length };
                if shared.unfinished_jobs.fetch_sub(1, Ordering::Relaxed) == 1 {
                    shared.last_closing.get_or_init(|| shared.read_cpu());
                    shared.stop();
                }
            }
            _ => {}
        }
    }
}

fn latency_histogram() -> Result<Histogram<u64>, IogenError> {
    Histogram::new_with_max(MAX_LATENCY.as_nanos() as u64, LATENCY_DIGITS).map_err(histogram_failed)
}

fn histogram_failed(cause: impl std::error::Error + Send + Sync + 'static) -> IogenError {
    IogenError::System { action: "keep a latency histogram", cause: io::Error::other(cause) }
}

#[cfg(test)]
mod tests {
    use isobench_model::io_job::IoJob;

    use super::super::tests::small_job;
    use super::*;

    /// Each job completes one IO in each of its periods, until the run stops.
    fn simulate(periods_millis: [u64; 2], duration: Seconds) -> IoOutcome {
        let job = IoJob { ramp: Seconds(1.0), duration, tail: Seconds(2.0), ..small_job() };
        let plan = FittedJob::new(&job, Bytes(512), Bytes::gib(1)).unwrap();
        let shared = SharedRun::start(&plan);
        let mut meters = vec![Meter::new(&plan).unwrap(), Meter::new(&plan).unwrap()];
        for millis in (1..).take_while(|_| !shared.is_stopped()) {
            for (meter, period) in
                meters.iter_mut().zip(periods_millis).filter(|(_, period)| millis % period == 0)
            {
                meter.record(Duration::from_millis(period));
                meter.end_batch(Duration::from_millis(millis), &shared);
            }
        }
        shared.outcome("test", &plan, meters).unwrap()
    }

    #[test]
    fn a_few_slow_ios_give_their_exact_rate() {
        let outcome = simulate([700, 1900], Seconds(3.0));
        assert_eq!(outcome.ios, 5 + MIN_IOS);
        assert!((outcome.iops() - (1.0 / 0.7 + 1.0 / 1.9)).abs() < 1e-9, "{outcome:?}");
    }

    #[test]
    fn percentiles_cover_all_jobs_and_leave_out_the_ramp() {
        let outcome = simulate([2, 10], Seconds(1.0));
        assert_eq!(outcome.ios, 600);
        assert!((outcome.latency_p50.0 / 2e-3 - 1.0).abs() < 0.01, "{outcome:?}");
        assert!((outcome.latency_p95.0 / 10e-3 - 1.0).abs() < 0.01, "{outcome:?}");
    }
}
