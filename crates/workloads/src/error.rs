//! Why a workload could not go on.

use std::io;
use std::path::Path;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct WorkloadError {
    action: String,
    cause: io::Error,
}

impl WorkloadError {
    pub(crate) fn new(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        Self { action: action.into(), cause: cause.into() }
    }

    pub(crate) fn on(verb: &str, path: &Path, cause: impl Into<io::Error>) -> Self {
        Self::new(format!("{verb} {}", path.display()), cause)
    }
}
