//! A few seconds of reading a whole disk, which is never written.

use std::thread;

use isobench_analysis::trust::{ReadSpeed, Waivers};
use isobench_linux::journal::{Change, DiskRef, Journal, Owner};
use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::iocost::Model;
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::block::Disk;
use isobench_workloads::iogen;

use crate::error::{DeployError, Result};
use crate::machine::Machine;
use crate::notes::Notes;
use crate::select::{Choice, enforce_guards};

const MOST_THREADS: u32 = 8;
/// The reads count as CPU-bound once the threads are busy for more than this share of the time.
const CPU_BOUND: f64 = 0.85;
/// Only the disk's start is read: filesystems fill it first, and blocks that were never written read too fast.
const SPAN: Bytes = Bytes::gib(16);

/// Fails unless the disk is about as fast as the drive of another machine that the choice was measured on.
pub fn check(
    choice: &Choice,
    waivers: Waivers,
    machine: &Machine,
    journal: &Journal,
    notes: &mut Notes,
) -> Result<()> {
    let Some((expected, disk)) = choice.expected.zip(choice.disk.as_ref()) else { return Ok(()) };
    let safety_report = expected.safety_report(&disk.name, measure(journal, machine, disk)?);
    enforce_guards(&safety_report, &choice.source.solution, waivers, notes)
}

/// Measures the disk's read speed with iocost off, and then puts iocost back.
fn measure(journal: &Journal, machine: &Machine, disk: &Disk) -> Result<ReadSpeed> {
    let iocost = machine.iocost(disk);
    let found = iocost.state()?;
    if found.active().is_some() {
        let entry =
            Change::Iocost { disk: DiskRef::of(disk), found: Box::new(found), applied: None, source: None };
        journal.record(Owner::Run, &[entry])?;
        iocost.disable()?;
    }
    let speed = read(machine, disk);
    journal.undo(Owner::Run)?;
    speed.map_err(|error| DeployError::Refused(format!("cannot check the speed of {}: {error}", disk.name)))
}

fn read(machine: &Machine, disk: &Disk) -> Result<ReadSpeed, iogen::IogenError> {
    let threads = thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32).min(MOST_THREADS);
    let small = IoJob {
        direction: Direction::Read,
        pattern: Pattern::Random,
        file_size: disk.size.min(SPAN),
        block: Model::PAGE,
        jobs: threads,
        depth: 64,
        ramp: Seconds(0.5),
        duration: Seconds(2.0),
        tail: Seconds(0.0),
        skip: Bytes(0),
        iops_cap: None,
    };
    let large = IoJob { pattern: Pattern::Sequential, block: Bytes::mib(1), jobs: 1, depth: 8, ..small };
    let run = |job| iogen::read_device(&machine.path("/dev").join(&disk.name), job, disk.logical_block);
    let (random, sequential) = (run(&small)?, run(&large)?);
    let is_cpu_bound = random.cpu.0 > CPU_BOUND * f64::from(threads) * random.elapsed.0;
    Ok(ReadSpeed { iops: random.iops(), is_cpu_bound, bps: sequential.bytes_per_second() })
}
