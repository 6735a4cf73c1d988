//! Runs one of systemd's or udev's own programs.

use std::io;
use std::process::Command;

use isobench_telemetry::KernelError;

/// Returns the program's standard output.
pub(crate) fn run(program: &str, args: &[&str]) -> Result<String, KernelError> {
    let failed = |cause| KernelError::call(format!("run {program} {}", args[0]), cause);
    let output = Command::new(program).args(args).output().map_err(failed)?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))),
    }
}
