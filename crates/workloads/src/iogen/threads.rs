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

    let shared = &SharedRun::start(plan);
    let workers = buffers.into_iter().zip(jobs.iter().cycle());
    shared.run_workers(workers.map(|(buffer, job)| move || work(data, plan, shared, job, buffer)))?;
    let meters = jobs.into_iter().map(|job| job.into_inner().unwrap_or_else(PoisonError::into_inner).meter);
    shared.outcome("threads", plan, meters.collect())
}

fn work(
    data: &DataFile,
    plan: &FittedJob,
    shared: &SharedRun,
    job: &Mutex<Job>,
    mut buffer: Buffers,
) -> Result<(), IogenError> {
    loop {
        if plan.direction == Direction::Write {
            buffer.refresh(0);
        }
        if plan.iops_cap.is_some() {
            await_turn(shared, job);
        }
        if shared.is_stopped() {
            return Ok(());
        }
        let offset = lock(job).offsets.draw();
        let submitted = shared.now();
        let result = match plan.direction {
            Direction::Read => data.file.read_at(buffer.bytes(0), offset),
            Direction::Write => data.file.write_at(buffer.bytes(0), offset),
        };
        let completed = shared.now();
        data.check(offset, plan.block, result)?;

        let meter = &mut lock(job).meter;
        meter.record(completed - submitted);
        meter.end_batch(completed, shared);
    }
}

fn await_turn(shared: &SharedRun, job: &Mutex<Job>) {
    let due = lock(job).pacer.as_mut().map_or(Duration::ZERO, |pacer| {
        let due = pacer.due();
        pacer.advance(shared.now());
        due
    });
    while let Some(wait) = due.checked_sub(shared.now()).filter(|_| !shared.is_stopped()) {
        std::thread::sleep(wait.min(STOP_POLL));
    }
}

fn lock(job: &Mutex<Job>) -> MutexGuard<'_, Job> {
    job.lock().unwrap_or_else(PoisonError::into_inner)
}
