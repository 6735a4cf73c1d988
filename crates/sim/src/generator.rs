//! What the IO generator gets from a drive that follows its linear model exactly.

use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, IoOutcome, Pattern};
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::units::Seconds;

const CPU_PER_IO: Seconds = Seconds(5e-6);
pub(crate) const CPUS: u32 = 16;
/// The fewest IOs in a thread's window, as in the real generator.
const MIN_IOS: f64 = 4.0;
const LATENCY: Seconds = Seconds::millis(2.0);

fn iops(model: &Model, job: &IoJob) -> f64 {
    let (bps, iops) = match (job.direction, job.pattern) {
        (Direction::Read, Pattern::Sequential) => (model.rbps, model.rseqiops),
        (Direction::Read, Pattern::Random) => (model.rbps, model.rrandiops),
        (Direction::Write, Pattern::Sequential) => (model.wbps, model.wseqiops),
        (Direction::Write, Pattern::Random) => (model.wbps, model.wrandiops),
    };
    (((iops as f64).recip() - Model::PAGE.as_f64() / bps as f64).max(0.0) + job.block.as_f64() / bps as f64)
        .recip()
}

/// The IOPS of a job that has the disk to itself, and whether iocost is what limits them.
pub(crate) fn limit(drive: &Model, iocost: Option<IocostParams>, job: &IoJob) -> (f64, bool) {
    let (able, allowed) =
        (iops(drive, job), iocost.map(|params| iops(&params.model, job) * params.qos.max / 100.0));
    let throttled = allowed.filter(|allowed| *allowed <= 1.01 * able);
    let by_cpus = f64::from(job.jobs.min(CPUS)) / CPU_PER_IO.0;
    (throttled.unwrap_or(able).min(by_cpus).min(job.iops_cap.unwrap_or(f64::MAX)), throttled.is_some())
}

/// Each thread's window opens at a completion and holds a few, and the queues are emptied at the end.
pub(crate) fn running_time(job: &IoJob, iops: f64) -> Seconds {
    let between_ios = f64::from(job.jobs) / iops;
    let draining = if job.iops_cap.is_some() { 0.0 } else { f64::from(job.depth) * between_ios };
    Seconds(job.ramp.0.max(between_ios) + job.duration.0.max(MIN_IOS * between_ios) + job.tail.0 + draining)
}

pub(crate) fn outcome(job: &IoJob, iops: f64) -> IoOutcome {
    let ios = (iops * job.duration.0).ceil().max(1.0);
    IoOutcome {
        engine: "io_uring".to_owned(),
        block: job.block,
        ios: ios as u64,
        elapsed: Seconds(ios / iops),
        cpu: Seconds(ios * CPU_PER_IO.0),
        latency_p50: LATENCY,
        latency_p95: LATENCY,
    }
}
