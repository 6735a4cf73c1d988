//! Gives the stick's child the console as its own terminal, so that Ctrl-C reaches it.

use std::fs::{self, File};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{ioctl_tiocsctty, setsid};

pub fn attach(command: &mut Command) -> io::Result<()> {
    // /dev/console cannot be a controlling terminal. It stands for the last of these.
    let active = fs::read_to_string("/sys/class/tty/console/active")?;
    let (name, kind) = match active.split_whitespace().last() {
        None | Some("tty0") => ("tty1", "linux"),
        // Nothing is known of what is at the far end of a serial line.
        Some(name) => (name, "dumb"),
    };
    let terminal =
        File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(format!("/dev/{name}"))?;
    command.env("TERM", kind).stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
    let take_terminal = || -> io::Result<()> {
        setsid()?;
        // SAFETY: standard input is open: it was set above.
        Ok(ioctl_tiocsctty(unsafe { BorrowedFd::borrow_raw(libc::STDIN_FILENO) })?)
    };
    // SAFETY: the closure only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(take_terminal) };
    Ok(())
}
