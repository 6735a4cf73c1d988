//! A machine that has other work to do: whether it can be measured, taking it over for a run, and giving it back.

mod choice;
pub mod doctor;
mod needs;

pub mod rig_process;
mod survey;
mod takeover;

pub use choice::{DiskChoice, MemProfile, ProfileChoice};
use isobench_linux::journal::JournalError;
use isobench_store::FileError;
use isobench_telemetry::KernelError;
pub use needs::{RequiredResources, fitting_memory_profile, likely_writes};
pub use survey::{Survey, find_disk, find_disks};
pub use takeover::{SCRATCH_PREFIX, Takeover, TakeoverPlan};

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Kernel(#[from] KernelError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("cannot change the profile by {path}: {cause}")]
    Profile { path: std::path::PathBuf, cause: isobench_store::profile_changes::ChangeError },
    #[error("{0}")]
    Refused(String),
}

pub fn require_root(action: &str) -> Result<(), HostError> {
    match rustix::process::geteuid().is_root() {
        true => Ok(()),
        false => Err(HostError::Refused(format!("{action} needs root; run it with sudo"))),
    }
}
