//! Starting this very program again, even after an upgrade has replaced or removed its file.

use std::path::PathBuf;

/// Holds for as long as this process lives.
pub fn path() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

/// The kernel calls a process that was started by [`path`] `exe`, in `top` and in its own messages.
pub fn take_name() {
    let _ = rustix::thread::set_name(c"isobench");
}
