//! The engine of last resort: each IO in flight is a thread in pread or pwrite.

use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use isobench_model::dist::Direction;
use isobench_model::io_job::IoOutcome;

use super::IogenError;
use super::buffers::Buffers;
use super::data_file::DataFile;
use super::meter::{Meter, SharedRun};
use super::pacer::Pacer;
use super::plan::{FittedJob, Offsets};

/// A thread that waits for a distant turn looks this often whether the run is over.
const STOP_POLL: Duration = Duration::from_millis(200);

/// What the threads of one job share.
struct Job {
    offsets: Offsets,
    pacer: Option<Pacer>,
    meter: Meter,
}

pub fn run(data: &DataFile, plan: &FittedJob) -> Result<IoOutcome, IogenError> {
    let new_job = |index| {
        Ok(Mutex::new(Job {
            offsets: plan.offsets(index),
            pacer: Pacer::new(plan, index),
            meter: Meter::new(plan)?,
        }))
    };
    let jobs = (0..plan.jobs).map(new_job).collect::<Result<Vec<_>, IogenError>>()?;
    let buffers = (0..plan.jobs * plan.depth)
        .map(|_| Buffers::new(1, plan.block, plan.alignment, plan.direction))
        .collect::<Result<Vec<_>, _>>()?;

    let session = &SharedRun::start(plan);
    let workers = buffers.into_iter().zip(jobs.iter().cycle());
    session.run_workers(workers.map(|(buffer, job)| move || work(data, plan, session, job, buffer)))?;
    let meters = jobs.into_iter().map(|job| job.into_inner().unwrap_or_else(PoisonError::into_inner).meter);
    session.outcome("threads", plan, meters.collect())
}

fn work(
    data: &DataFile,
    plan: &FittedJob,
    session: &SharedRun,
    job: &Mutex<Job>,
    mut buffer: Buffers,
) -> Result<(), IogenError> {
    loop {
        if plan.direction == Direction::Write {
            buffer.refresh(0);
        }
        if plan.iops_cap.is_some() {
            await_turn(session, job);
        }
        if session.is_stopped() {
            return Ok(());
        }
        let offset = lock(job).offsets.draw();
        let submitted = session.now();
        let result = match plan.direction {
            Direction::Read => data.file.read_at(buffer.bytes(0), offset),
            Direction::Write => data.file.write_at(buffer.bytes(0), offset),
        };
        let completed = session.now();
        data.check(offset, plan.block, result)?;

        let meter = &mut lock(job).meter;
        meter.record(completed - submitted);
        meter.end_batch(completed, session);
    }
}

fn await_turn(session: &SharedRun, job: &Mutex<Job>) {
    let due = lock(job).pacer.as_mut().map_or(Duration::ZERO, |pacer| {
        let due = pacer.due();
        pacer.advance(session.now());
        due
    });
    while let Some(wait) = due.checked_sub(session.now()).filter(|_| !session.is_stopped()) {
        std::thread::sleep(wait.min(STOP_POLL));
    }
}

fn lock(job: &Mutex<Job>) -> MutexGuard<'_, Job> {
    job.lock().unwrap_or_else(PoisonError::into_inner)
}
