//! Gives the IO generator more threads for as long as they are the limit.

use isobench_model::io_job::{IoJob, IoOutcome};

/// Threads that run for this share of the time hardly wait for the disk.
const BUSY: f64 = 0.8;
/// More threads have helped if they make the rate this many times as high.
const RISE: f64 = 1.05;
const MOST_THREADS: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Limit {
    Disk,
    /// This many threads would do more IO.
    Threads(u32),
    /// The generator has all the CPUs that it can use.
    Cpus,
}

#[derive(Default)]
pub(super) struct Scaling {
    /// Bytes a second, before threads were last added.
    before: Option<f64>,
}

impl Scaling {
    pub fn judge(&mut self, job: &IoJob, outcome: &IoOutcome, cpus: u32) -> Limit {
        let threads = if outcome.is_by_io_uring() { job.jobs } else { job.jobs * job.depth };
        let is_busy = outcome.cpu.0 >= BUSY * outcome.elapsed.0 * f64::from(threads.min(cpus).max(1));
        let (rate, more) = (outcome.bytes_per_second(), (2 * job.jobs).min(cpus).min(MOST_THREADS));
        if !is_busy {
            Limit::Disk
        } else if threads >= more {
            Limit::Cpus
        } else if self.before.is_none_or(|before| rate > RISE * before) {
            self.before = Some(rate);
            Limit::Threads(more)
        } else {
            Limit::Disk
        }
    }
}
