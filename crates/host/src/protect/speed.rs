//! A few seconds of reading a whole disk, which is never written.

use std::path::Path;
use std::thread;

use isobench_analysis::trust::ReadSpeed;
use isobench_linux::journal::{Change, DiskRef, Journal, Owner};
use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::iocost::Model;
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::block::Disk;
use isobench_workloads::iogen;

use crate::HostError;
use crate::apply::iocost_of;

const MOST_THREADS: u32 = 8;
/// Of each thread's CPU.
const CPU_BOUND: f64 = 0.85;
/// Filesystems fill a disk from its start, and blocks that were never written read too fast.
const SPAN: Bytes = Bytes::gib(16);

/// iocost is off meanwhile.
pub fn measure(journal: &Journal, disk: &Disk) -> Result<ReadSpeed, HostError> {
    let iocost = iocost_of(disk);
    let found = iocost.state()?;
    if found.active().is_some() {
        let entry = Change::Iocost {
            disk: DiskRef::of(disk),
            found: Box::new(found),
            applied: None,
            source: None,
            volume: None,
        };
        journal.record(Owner::Run, &[entry])?;
        iocost.disable()?;
    }
    let speed = read(disk);
    journal.undo(Owner::Run)?;
    speed.map_err(|error| HostError::Refused(format!("cannot check the speed of {}: {error}", disk.name)))
}

fn read(disk: &Disk) -> Result<ReadSpeed, iogen::IogenError> {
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
    let run = |job| iogen::read_device(&Path::new("/dev").join(&disk.name), job, disk.logical_block);
    let (random, sequential) = (run(&small)?, run(&large)?);
    let is_cpu_bound = random.cpu.0 > CPU_BOUND * f64::from(threads) * random.elapsed.0;
    Ok(ReadSpeed { iops: random.iops(), is_cpu_bound, bps: sequential.bytes_per_second() })
}
