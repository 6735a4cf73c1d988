//! The one owner of the signals that end or suspend the process.

use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, c_int};
use signal_hook::iterator::{Handle, Signals};
use signal_hook::low_level::emulate_default_handler;

/// A terminal that takes no output delays the end by no more than this.
const GRACE_SECONDS: u32 = 5;
const NO_SUSPENDING: &str = "This run cannot be suspended, since the machine would stay throttled and short of memory. \
     Ctrl-C puts it back, and the same command resumes.";

/// Gives the terminal back for as long as the action that it is handed takes.
type ReleaseTerminal = Box<dyn Fn(&dyn Fn()) + Send>;

static RELEASE_TERMINAL: Mutex<Option<ReleaseTerminal>> = Mutex::new(None);
static IS_DEFERRING: AtomicBool = AtomicBool::new(false);
static DEFERRED: AtomicI32 = AtomicI32::new(0);

/// Has `release` run around whatever a signal does. An ignored signal stays ignored.
pub fn guard_terminal(release: impl Fn(&dyn Fn()) + Send + 'static) -> io::Result<()> {
    *RELEASE_TERMINAL.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(release));
    catch(|signal| !is_ignored(signal))
}

/// Ensures that a signal that ends the process leaves no draft and no lock file.
pub fn guard_files() -> io::Result<()> {
    catch(|signal| signal != SIGTSTP && !is_ignored(signal))
}

/// From now on, a signal only asks for the end, so that a run can put the machine back first.
/// Under nohup, SIGHUP stays ignored.
pub fn defer() -> io::Result<()> {
    IS_DEFERRING.store(true, Relaxed);
    catch(|signal| signal != SIGHUP || !is_ignored(signal))
}

/// As [`defer`], for as long as `work` takes.
pub fn deferring<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let was_deferring = IS_DEFERRING.load(Relaxed);
    defer()?;
    let outcome = work();
    IS_DEFERRING.store(was_deferring, Relaxed);
    Ok(outcome)
}

pub fn is_end_requested() -> bool {
    DEFERRED.load(Relaxed) != 0
}

/// Ends the process as a deferred signal would have, so that a calling script stops too.
pub fn pass_on() {
    if is_end_requested() {
        let _ = emulate_default_handler(DEFERRED.load(Relaxed));
    }
}

/// Lets a parent survive a Ctrl-C that is meant for its child. A handler, unlike ignoring, is not inherited.
pub fn outlive_interrupts() {
    for signal in [SIGINT, SIGQUIT] {
        let _ = signal_hook::flag::register(signal, Arc::default());
    }
}

/// Makes a limit on the size of files fail a write, as a full disk does, instead of ending the process.
pub fn outlive_size_limits() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Undoes [`outlive_size_limits`], which another program would inherit.
pub fn heed_size_limits() {
    // SAFETY: the default action installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_DFL) };
}

fn catch(is_wanted: impl Fn(c_int) -> bool) -> io::Result<()> {
    static OWNER: OnceLock<Handle> = OnceLock::new();
    if OWNER.get().is_none() {
        let mut signals = Signals::new([0; 0])?;
        let handle = signals.handle();
        std::thread::Builder::new()
            .name("signals".to_owned())
            .spawn(move || signals.forever().for_each(act_on))?;
        OWNER.get_or_init(|| handle);
    }
    let mut wanted =
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP].into_iter().filter(|signal| is_wanted(*signal));
    wanted.try_for_each(|signal| OWNER.wait().add_signal(signal))
}

fn act_on(signal: c_int) {
    let is_deferring = IS_DEFERRING.load(Relaxed);
    if signal != SIGTSTP && is_deferring {
        return DEFERRED.store(signal, Relaxed);
    } else if signal != SIGTSTP {
        // SAFETY: it takes an integer alone.
        unsafe { libc::alarm(GRACE_SECONDS) };
        isobench_store::wind_up();
    }
    let action = || {
        _ = if is_deferring {
            writeln!(io::stderr(), "{NO_SUSPENDING}")
        } else {
            emulate_default_handler(signal)
        }
    };
    match &*RELEASE_TERMINAL.lock().unwrap_or_else(PoisonError::into_inner) {
        Some(release) => release(&action),
        None => action(),
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and with a null pointer the call only reads the present one.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut present) == 0
            && present.sa_sigaction == libc::SIG_IGN
    }
}
