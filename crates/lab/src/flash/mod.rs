//! Lab disks that behave like flash. isobench serves them to QEMU itself, and delays each reply by as
//! long as such a disk would take.

mod nbd;
mod presets;
mod timing;

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;

use isobench_model::lab_disk::Preset;

use self::timing::Flash;

/// Serves the image as that disk. Returns the socket for QEMU's NBD client.
pub fn serve_preset(image: File, preset: Preset) -> io::Result<UnixStream> {
    nbd::serve(image, Flash::new(presets::design(preset)))
}
