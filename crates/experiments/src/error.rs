//! Why an experiment stopped.

use isobench_analysis::study::NoSamples;
use isobench_model::iocost::{Model, Qos};
use isobench_model::rig::RigError;
use isobench_model::sample::Death;
use isobench_model::units::Bytes;

#[derive(Debug, thiserror::Error)]
pub enum ExperimentError {
    #[error(transparent)]
    Rig(#[from] RigError),
    /// What was measured so far could not be stored.
    #[error(transparent)]
    Checkpoint(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Study(#[from] NoSamples),
    /// The measurement went wrong; another try may not.
    #[error(transparent)]
    Retryable(#[from] Retryable),
    /// Something outside the measurement got into it, so it says nothing either way.
    #[error(transparent)]
    Interference(Interference),
    #[error("gave up on {step:?} after {tries} attempts: {cause}; {}", cause.advice())]
    RepeatedInterference { step: String, tries: u32, cause: Interference },
    #[error("the time budget is spent")]
    OutOfTime,
    /// Trying again would change nothing.
    #[error(transparent)]
    Precondition(#[from] Precondition),
}

impl ExperimentError {
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Retryable(_)
                | Self::Interference(_)
                | Self::RepeatedInterference { .. }
                | Self::Rig(RigError::Failed(_))
        )
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Retryable {
    #[error("the disk did next to no IO while measuring {0}")]
    NoIo(String),
    #[error("the service died: {0}")]
    ServiceDied(String),
    #[error("the service completed next to no requests; lower hash-size")]
    NoRequests,
    #[error("the service reached only {:.0}% of its rate even at a footprint of {footprint}; {}", 100.0 * rate, match waited_for_disk {
        true => "it was waiting for the disk, which is too slow to bring its memory back in time; use a faster disk",
        false => "the CPUs may be too slow or busy for it, so free them or lower rps-max",
    })]
    Unsupportable { rate: f64, footprint: Bytes, waited_for_disk: bool },
    #[error("the memory that the service gets keeps changing; keep the machine otherwise idle")]
    MemoryKeepsChanging,
    #[error(
        "the service did not settle at {wanted:.0} requests/s in {seconds} s (it ended near {reached:.0})"
    )]
    Unsettled { wanted: f64, seconds: u32, reached: f64 },
    #[error("the hog never swapped, so it put no load on the disk; try a higher speed")]
    HogNeverSwapped,
    #[error("{finding}")]
    CouldNotTell { finding: String },
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Interference {
    #[error("the {} died: {}", .0.workload, .0.cause)]
    Killed(Death),
    #[error("{0}")]
    SeenByRig(String),
    #[error("other work did {:.0}% of the IO on {disk}, most of it {}", 100.0 * share,
        cgroup.as_ref().map_or("outside any cgroup".to_owned(), |cgroup| format!("in {cgroup}")))]
    ForeignIo { share: f64, disk: String, cgroup: Option<String> },
    #[error("the kernel's vrate stayed at {}%, outside {}-{}%", vrate.unwrap_or(0.0), qos.min, qos.max)]
    StrayVrate { vrate: Option<f64>, qos: Qos },
    #[error("memory protection did not hold: the service kept {kept} of {promised}")]
    LostProtection { kept: Bytes, promised: Bytes },
}

impl Interference {
    fn advice(&self) -> &'static str {
        match self {
            Self::ForeignIo { cgroup: Some(_), .. } => "stop that, and run the same command again",
            Self::ForeignIo { .. } => {
                "look for a RAID resync, a scrub or a program in the root cgroup, and wait for it to end"
            }
            Self::Killed(_) => "stop any OOM killer that runs in userspace, and look in the kernel's log",
            Self::SeenByRig(_) | Self::StrayVrate { .. } => {
                "keep the machine awake, and stop whatever else manages iocost or cgroups"
            }
            Self::LostProtection { .. } => "stop programs that lock or protect memory, or add --no-mglru",
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Precondition {
    #[error("requirements are not met; mend them, or use --force:\n  {}", .0.join("\n  "))]
    Requirements(Vec<String>),
    #[error("{claimed} cannot be available on a machine with {total}; lower --mem-avail")]
    MoreThanTotal { claimed: Bytes, total: Bytes },
    #[error("the profile needs {needed} of memory, but {available} is available")]
    TooLittleMemory { needed: Bytes, available: Bytes },
    #[error("size-max is more than memory and swap together ({0}); lower it")]
    FootprintTooLarge(Bytes),
    #[error(
        "the stored iocost-qos probes were measured on other base parameters; use a new result file, or give \
         this job another id"
    )]
    ProbesOfOtherBase,
    #[error("the stored trials were measured on other base parameters; use a new result file")]
    TrialsOfOtherBase,
    /// The service or the neighbour of a comparison is at fault.
    #[error("{0}")]
    Pair(String),
    #[error(
        "the disk is too slow to tune: the service needs {bps}/s and {iops} IOPS, of reads and of writes, and the \
         model is {model}; use a faster disk"
    )]
    TooSlow { bps: Bytes, iops: u32, model: Model },
}
