//! The io_uring engine: one thread and one ring for each job, and one system call for each batch.

use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, opcode, squeue};
use isobench_model::dist::Direction;
use isobench_model::io_job::IoOutcome;

use super::IogenError;
use super::buffers::Buffers;
use super::data_file::DataFile;
use super::meter::{Meter, SharedRun};
use super::pacer::Pacer;
use super::plan::{FittedJob, Offsets};

/// A job at full speed sleeps until this fraction of its queue has completed. Wake-ups and doorbells
/// are much of a small IO's cost, and the queue stays seven eighths full.
const BATCHES_PER_QUEUE: usize = 8;
/// Larger IOs are too few for batching to save anything.
const MAX_BATCHED_BLOCK: usize = 64 << 10;

pub fn run(data: &DataFile, plan: &FittedJob) -> Result<IoOutcome, IogenError> {
    let mut meters = (0..plan.jobs).map(|_| Meter::new(plan)).collect::<Result<Vec<_>, _>>()?;
    let buffers = (0..plan.jobs)
        .map(|_| Buffers::new(plan.depth, plan.block, plan.alignment, plan.direction))
        .collect::<Result<Vec<_>, _>>()?;

    let shared = &SharedRun::start(plan);
    shared.run_workers(buffers.into_iter().zip(&mut meters).enumerate().map(|(job, (buffers, meter))| {
        move || {
            let mut queue = Queue::new(data, plan, buffers)?;
            queue.keep_busy(plan.offsets(job), Pacer::new(plan, job), meter, shared)
        }
    }))?;
    shared.outcome("io_uring", plan, meters)
}

/// The IO that a buffer is in use for.
#[derive(Clone, Copy, Default)]
struct Slot {
    offset: u64,
    submitted: Duration,
}

/// A ring and its buffers. Dropping it waits for the IO in flight.
struct Queue<'a> {
    ring: IoUring,
    data: &'a DataFile,
    plan: &'a FittedJob,
    /// The buffers are freed only once the kernel is known to be done with them.
    buffers: std::mem::ManuallyDrop<Buffers>,
    buffers_registered: bool,
    file_registered: bool,
    slots: Vec<Slot>,
    idle_slots: Vec<usize>,
}

impl<'a> Queue<'a> {
    /// Only the calling thread may use the queue.
    fn new(data: &'a DataFile, plan: &'a FittedJob, buffers: Buffers) -> Result<Self, IogenError> {
        let ring = cheapest_ring(plan.depth as u32).map_err(IogenError::NoUring)?;
        // Registering saves work on each IO, but can fail, as under a low RLIMIT_MEMLOCK.
        // SAFETY: the buffers stay mapped for as long as the ring has IO to do.
        let buffers_registered = unsafe { ring.submitter().register_buffers(&[buffers.region()]) }.is_ok();
        let file_registered = ring.submitter().register_files(&[data.file.as_raw_fd()]).is_ok();
        Ok(Self {
            ring,
            data,
            plan,
            buffers: std::mem::ManuallyDrop::new(buffers),
            buffers_registered,
            file_registered,
            slots: vec![Slot::default(); plan.depth],
            idle_slots: (0..plan.depth).collect(),
        })
    }

    fn keep_busy(
        &mut self,
        mut offsets: Offsets,
        mut pacer: Option<Pacer>,
        meter: &mut Meter,
        shared: &SharedRun,
    ) -> Result<(), IogenError> {
        // A capped run is there to measure latency, so it takes each completion at once.
        let batched = pacer.is_none() && self.plan.block <= MAX_BATCHED_BLOCK;
        let batch = if batched { (self.plan.depth / BATCHES_PER_QUEUE).max(1) } else { 1 };
        while !shared.is_stopped() {
            let now = shared.now();
            while pacer.as_ref().is_none_or(|pacer| pacer.due() <= now)
                && let Some(slot) = self.idle_slots.pop()
            {
                self.enqueue(slot, offsets.draw(), now)?;
                if let Some(pacer) = &mut pacer {
                    pacer.advance(now);
                }
            }
            let next_turn = pacer.as_ref().filter(|_| !self.idle_slots.is_empty()).map(Pacer::due);
            self.submit_and_wait(batch, next_turn.map(|due| due.saturating_sub(now)))
                .map_err(|cause| IogenError::System { action: "submit to io_uring", cause })?;
            self.reap(meter, shared)?;
        }
        Ok(())
    }

    fn enqueue(&mut self, slot: usize, offset: u64, now: Duration) -> Result<(), IogenError> {
        if self.plan.direction == Direction::Write {
            self.buffers.refresh(slot);
        }
        self.slots[slot] = Slot { offset, submitted: now };
        let (file, flags) = match self.file_registered {
            true => (Fd(0), squeue::Flags::FIXED_FILE),
            false => (Fd(self.data.file.as_raw_fd()), squeue::Flags::empty()),
        };
        let (address, length) = (self.buffers.address(slot), self.plan.block as u32);
        let entry = match (self.plan.direction, self.buffers_registered) {
            (Direction::Read, true) => {
                opcode::ReadFixed::new(file, address, length, 0).offset(offset).build()
            }
            (Direction::Read, false) => opcode::Read::new(file, address, length).offset(offset).build(),
            (Direction::Write, true) => {
                opcode::WriteFixed::new(file, address, length, 0).offset(offset).build()
            }
            (Direction::Write, false) => opcode::Write::new(file, address, length).offset(offset).build(),
        };
        // SAFETY: the slot's buffer is left alone until its completion is reaped, and drop waits for
        // that. The file outlives the queue.
        unsafe { self.ring.submission().push(&entry.flags(flags).user_data(slot as u64)) }.map_err(|full| {
            self.idle_slots.push(slot);
            IogenError::System { action: "queue an IO", cause: io::Error::other(full) }
        })
    }

    /// The wait may end early, with fewer completions.
    fn submit_and_wait(&self, completions: usize, timeout: Option<Duration>) -> io::Result<()> {
        let result = match timeout.map(Timespec::from) {
            Some(timeout) => {
                self.ring.submitter().submit_with_args(completions, &SubmitArgs::new().timespec(&timeout))
            }
            None => self.ring.submit_and_wait(completions),
        };
        match result {
            Err(cause) if !matches!(cause.raw_os_error(), Some(libc::ETIME | libc::EINTR | libc::EAGAIN)) => {
                Err(cause)
            }
            _ => Ok(()),
        }
    }

    fn reap(&mut self, meter: &mut Meter, shared: &SharedRun) -> Result<(), IogenError> {
        let completions = self.ring.completion();
        if completions.is_empty() {
            return Ok(());
        }
        let now = shared.now();
        for completion in completions {
            let slot = completion.user_data() as usize;
            self.idle_slots.push(slot);
            let Slot { offset, submitted } = self.slots[slot];
            let code = completion.result();
            let moved = usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code));
            self.data.check(offset, self.plan.block, moved)?;
            meter.record(now - submitted);
        }
        meter.end_batch(now, shared);
        Ok(())
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        let mut in_flight = self.plan.depth - self.idle_slots.len();
        while in_flight > 0 {
            if self.submit_and_wait(1, None).is_err() {
                // The kernel may still use the buffers, so they are leaked.
                return;
            }
            in_flight -= self.ring.completion().count();
        }
        // SAFETY: no IO uses the buffers any more, and this is their only drop.
        unsafe { std::mem::ManuallyDrop::drop(&mut self.buffers) };
    }
}

/// Newer kernels can hold completion work until the thread asks for it, instead of interrupting it.
fn cheapest_ring(entries: u32) -> io::Result<IoUring> {
    let ring: IoUring = IoUring::builder()
        .setup_single_issuer()
        .setup_defer_taskrun()
        .build(entries)
        .or_else(|_| IoUring::builder().setup_coop_taskrun().build(entries))
        .or_else(|_| IoUring::new(entries))?;
    if !ring.params().is_feature_ext_arg() {
        return Err(io::Error::other("it cannot wait with a timeout before Linux 5.11"));
    }
    // A seccomp filter may allow a ring to be made and yet forbid its use.
    ring.submit()?;
    Ok(ring)
}
