//! Why a benchmark stopped.

use isobench_analysis::study::NoSamples;
use isobench_analysis::tune::SolveError;
use isobench_model::file::FileError;

use crate::rig::RigError;

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error(transparent)]
    Rig(#[from] RigError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Solve(#[from] SolveError),
    #[error(transparent)]
    Study(#[from] NoSamples),
    /// The measurement went wrong; another try may not.
    #[error("{0}")]
    Spoiled(String),
    /// Something outside the measurement got into it, so it says nothing either way.
    #[error("{0}")]
    Void(String),
    #[error("the time budget is spent")]
    OutOfTime,
    /// Trying again would change nothing.
    #[error("{0}")]
    Unmet(String),
}

impl BenchError {
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Spoiled(_) | Self::Void(_) | Self::Rig(RigError::Failed(_)))
    }
}
