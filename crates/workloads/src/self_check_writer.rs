//! A little dirty data and a little memory, for another process to send to the disk.

use std::convert::Infallible;
use std::fs;
use std::path::Path;

use isobench_model::units::Bytes;
use rand::Rng;

use crate::WorkloadError;

pub const SIZE: Bytes = Bytes::mib(2);
/// The file gets this name once all is ready.
pub const FILE_NAME: &str = "self-check";

pub fn run(dir: &Path) -> Result<Infallible, WorkloadError> {
    let (mut memory, draft) = (vec![0; SIZE.0 as usize], dir.join("draft"));
    rand::rng().fill_bytes(&mut memory);
    (fs::create_dir_all(dir).and_then(|()| fs::write(&draft, &memory)))
        .and_then(|()| fs::rename(&draft, dir.join(FILE_NAME)))
        .map_err(|cause| WorkloadError::new(format!("write {}", draft.display()), cause))?;
    loop {
        std::thread::park();
        std::hint::black_box(&memory);
    }
}
