//! The loads that the IO generator is given, and what a model says of them.

use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::iocost::Model;
use isobench_model::units::{Bytes, Seconds};

use crate::session::Session;

pub(crate) const SMALL_BLOCK: Bytes = Model::PAGE;
/// No more is kept in flight than the disk does in this time, since each run ends by waiting for it.
pub(crate) const QUEUE_TIME: Seconds = Seconds(0.25);
/// The IOs that a SATA disk queues.
const LEAST_IN_FLIGHT: u32 = 32;
/// The model's own blocks would take minutes under a low scale.
const BANDWIDTH_BLOCK: Bytes = Bytes::mib(1);
const BANDWIDTH_DEPTH: u32 = 2;

/// Small IOs at full speed, for one slice of time.
pub(crate) fn small_job(session: &Session, direction: Direction, pattern: Pattern) -> IoJob {
    let (iogen, fit) = (session.profile().iogen, session.generator);
    let usual_jobs = if session.rig.machine().rotational { 1 } else { iogen.jobs };
    let (jobs, most) = (fit.threads.unwrap_or(usual_jobs), usual_jobs.saturating_mul(iogen.depth));
    let in_flight =
        fit.iops.map_or(most, |iops| ((iops * QUEUE_TIME.0) as u32).max(LEAST_IN_FLIGHT).min(most));
    IoJob {
        direction,
        pattern,
        file_size: iogen.file_size,
        block: SMALL_BLOCK,
        jobs,
        depth: in_flight.div_ceil(jobs.max(1)),
        ramp: iogen.ramp,
        duration: iogen.duration,
        tail: Seconds(0.0),
        skip: Bytes(0),
        iops_cap: None,
    }
}

/// Large sequential IOs at full speed.
pub(crate) fn large_job(session: &Session, direction: Direction) -> IoJob {
    IoJob {
        block: BANDWIDTH_BLOCK,
        depth: BANDWIDTH_DEPTH,
        ..small_job(session, direction, Pattern::Sequential)
    }
}

/// One of two jobs that run at once. Their processes start a little apart, which the margins cover.
pub(crate) fn paired_job(session: &Session, direction: Direction) -> IoJob {
    let job = small_job(session, direction, Pattern::Random);
    IoJob { jobs: job.jobs.div_ceil(2), ramp: Seconds(2.0 * job.ramp.0), tail: job.ramp, ..job }
}
