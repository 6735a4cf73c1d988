//! Starting this very program again, even after an upgrade has replaced or removed its file.

use std::path::PathBuf;

/// The path is valid for as long as this process lives.
pub fn path() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

/// Names the process `isobench`. Started by [`path`], it would be `exe` in `top` and in the kernel's messages.
pub fn take_name() {
    let _ = rustix::thread::set_name(c"isobench");
}
