//! Holds back the signals that end or stop the process, until the terminal has been given back.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SIG_DFL, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, c_int, sighandler_t};

const WATCHED: [c_int; 5] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP];
/// A terminal that takes no output delays the end by no more than this.
const GRACE_SECONDS: u32 = 5;

static CAUGHT: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int) {
    if signal == SIGTSTP {
        let _ = CAUGHT.compare_exchange(0, signal, Relaxed, Relaxed);
    } else {
        CAUGHT.store(signal, Relaxed);
        // SAFETY: alarm may be called from a handler, and takes an integer alone.
        unsafe { libc::alarm(GRACE_SECONDS) };
    }
}

fn ours() -> sighandler_t {
    note as *const () as sighandler_t
}

/// A signal that is ignored, or that a run on a host catches to put the machine back, is left so.
fn replace(signal: c_int, old: sighandler_t, new: sighandler_t) {
    // SAFETY: all zeros is a valid sigaction, a null pointer only reads the present one, and our handler
    // does nothing that a handler may not.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, std::ptr::null(), &raw mut present) == 0 && present.sa_sigaction == old {
            libc::signal(signal, new);
        }
    }
}

pub struct Watch(());

impl Watch {
    pub fn begin() -> Self {
        WATCHED.into_iter().for_each(|signal| replace(signal, SIG_DFL, ours()));
        Self(())
    }

    pub fn has_caught(&self) -> bool {
        CAUGHT.load(Relaxed) != 0
    }

    /// Does what the signal would have done. After a stop, it returns when the process goes on.
    pub fn pass_on(&self) {
        let signal = CAUGHT.swap(0, Relaxed);
        if signal != 0 {
            replace(signal, ours(), SIG_DFL);
            // SAFETY: both take integers alone. If a run on a host has taken the signal over, the alarm
            // must not cut its undoing short.
            unsafe {
                libc::raise(signal);
                libc::alarm(0);
            }
            replace(signal, SIG_DFL, ours());
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.pass_on();
        WATCHED.into_iter().for_each(|signal| replace(signal, ours(), SIG_DFL));
    }
}
