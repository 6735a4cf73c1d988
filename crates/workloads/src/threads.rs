//! Threads that go on until one of them fails.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, mpsc};

use crate::WorkloadError;

/// Each thread gets its number. After a failure the others are left running, since the process ends with the error.
pub(crate) fn until_failure(
    count: usize,
    work: impl Fn(usize) -> Result<Infallible, WorkloadError> + Send + Sync + 'static,
) -> Result<Infallible, WorkloadError> {
    let ((sender, failures), work) = (mpsc::channel(), Arc::new(work));
    for number in 0..count {
        let (sender, work) = (sender.clone(), Arc::clone(&work));
        let started = std::thread::Builder::new().spawn(move || sender.send(work(number)));
        started.map_err(|cause| WorkloadError::new("start a thread", cause))?;
    }
    drop(sender);
    failures.recv().map_err(|cause| WorkloadError::new("keep its threads", io::Error::other(cause)))?
}
