use isobench_analysis::trust::Refusal;
use isobench_db::DbError;
use isobench_linux::journal::JournalError;
use isobench_resctl::file::ResultError;
use isobench_store::FileError;
use isobench_telemetry::KernelError;

#[derive(Debug, thiserror::Error)]
pub enum DeployError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Kernel(#[from] KernelError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Result(#[from] ResultError),
    #[error(transparent)]
    Database(#[from] DbError),
    #[error(transparent)]
    Guard(#[from] Refusal),
    #[error("{0}")]
    Refused(String),
}

pub(crate) type Result<T, E = DeployError> = std::result::Result<T, E>;

/// Returns a [`DeployError::Refused`] with this text.
macro_rules! refuse {
    ($($text:tt)*) => {
        return Err($crate::error::DeployError::Refused(format!($($text)*)))
    };
}
pub(crate) use refuse;
