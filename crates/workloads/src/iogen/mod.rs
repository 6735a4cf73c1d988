//! The IO generator: direct IO on a file of its own, to measure what a disk can do.

pub(crate) mod buffers;
pub(crate) mod data_file;
mod meter;
mod pacer;
mod plan;
#[cfg(test)]
mod tests;
mod threads;
mod uring;

use std::io;
use std::path::{Path, PathBuf};

use isobench_model::io_job::{IoJob, IoOutcome};
use isobench_model::units::Bytes;

use self::data_file::DataFile;
use self::plan::FittedJob;

/// The name of the generator's file in the directory that it is given.
pub const FILE_NAME: &str = "iogen.dat";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// io_uring, or threads where that is blocked or too old.
    #[default]
    Auto,
    Uring,
    /// One thread in pread or pwrite for each IO in flight.
    Threads,
}

#[derive(Debug, thiserror::Error)]
pub enum IogenError {
    #[error("cannot run this IO job: {0}")]
    BadJob(String),
    #[error("{} is not a plain file that isobench made; move it away or use another directory", .0.display())]
    NotOurs(PathBuf),
    #[error("{} needs {needed} but has {free} free; make room or use another directory", dir.display())]
    NoSpace { dir: PathBuf, needed: Bytes, free: Bytes },
    #[error("the filesystem of {} has no direct IO; use a directory on btrfs, ext4 or xfs", .0.display())]
    NoDirectIo(PathBuf),
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("IO at offset {offset} of {} failed: {cause}; see the kernel's log", path.display())]
    FailedIo { path: PathBuf, offset: u64, cause: io::Error },
    #[error("IO at offset {offset} of {} moved {moved} of {wanted} bytes; was the file changed?", path.display())]
    ShortIo { path: PathBuf, offset: u64, moved: usize, wanted: usize },
    #[error("io_uring is unavailable: {0}; use the thread engine")]
    NoUring(io::Error),
    #[error("the IO generator cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

/// Runs `job` on the generator's file in `dir`, making the file first unless it is complete.
///
/// It can outlast the job's ramp and duration by a few IOs and the time to empty the queues. The
/// outcome's CPU time is the whole process's, since io_uring's workers are threads of it.
pub fn run(dir: &Path, job: &IoJob, logical_block: Bytes, engine: Engine) -> Result<IoOutcome, IogenError> {
    let budget = plan::buffer_budget();
    let plan = FittedJob::new(job, logical_block, budget)?;
    let file = DataFile::open_or_create(dir, plan.file_size, plan.alignment)?;
    // A file that is there already may be of another size.
    let plan = FittedJob::new(&IoJob { file_size: file.size, ..*job }, logical_block, budget)?;
    run_on(&file, &plan, engine)
}

/// Runs a job of reads on the first `job.file_size` bytes of a disk.
pub fn read_device(device: &Path, job: &IoJob, logical_block: Bytes) -> Result<IoOutcome, IogenError> {
    let plan = FittedJob::new(job, logical_block, plan::buffer_budget())?;
    run_on(&DataFile::open_device(device, plan.file_size)?, &plan, Engine::Auto)
}

fn run_on(file: &DataFile, plan: &FittedJob, engine: Engine) -> Result<IoOutcome, IogenError> {
    match engine {
        Engine::Uring => uring::run(file, plan),
        Engine::Threads => threads::run(file, plan),
        Engine::Auto => match uring::run(file, plan) {
            Err(IogenError::NoUring(_)) => threads::run(file, plan),
            outcome => outcome,
        },
    }
}

/// Removes the generator's file from `dir`, finished or not. It is no error if there is none.
pub fn remove_file(dir: &Path) -> Result<(), IogenError> {
    data_file::remove(dir)
}
