//! Turns the signals that would end a run into a request to stop, so that it can put things back.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, c_int};

static CAUGHT: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int) {
    CAUGHT.store(signal, Relaxed);
}

pub(crate) fn catch() {
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        // SAFETY: the handler only stores to an atomic. Under nohup, SIGHUP stays ignored.
        unsafe {
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN
                && signal == SIGHUP
            {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub fn is_requested() -> bool {
    CAUGHT.load(Relaxed) != 0
}

/// Ends the process as the signal would have, so that a calling script stops too.
pub fn pass_on() {
    let signal = CAUGHT.load(Relaxed);
    if signal != 0 {
        // SAFETY: both take integers alone, and bring back the default action.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
