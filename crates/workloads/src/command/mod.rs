//! A user's own command, seen to by a process that stays outside its cgroup.

mod launcher;
mod lines;
mod output;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use isobench_model::load::{Command, Lifetime};
use rustix::process::{Signal, WaitOptions, getpid, set_child_subreaper, wait};

pub(crate) use self::launcher::Launcher;
pub use self::lines::{ANY_TIME, LinePattern};
pub(crate) use self::output::Output;
use crate::WorkloadError;
use crate::schedule::Schedule;
use crate::shared::Shared;

/// After this signal, the command is not started again.
pub const WIND_DOWN: Signal = Signal::USR1;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Workload(#[from] WorkloadError),
    #[error("it ended with {status}, as the user {user}{}", last_words.as_ref().map(|words| format!(", after printing {words:?}")).unwrap_or_default())]
    Failed { status: ExitStatus, user: String, last_words: Option<String> },
    #[error("it ended, and has to run until it is stopped")]
    Ended,
}

/// `procs` is the `cgroup.procs` of the cgroup to run the command in.
pub fn run(
    command: Command,
    dir: &Path,
    procs: &Path,
    schedule: Shared<Schedule>,
) -> Result<(), CommandError> {
    let Command { shell, script, lifetime, lines } = command;
    let output = match lines {
        None => Output::to_log(&shell.log)?,
        Some(pattern) => {
            let pattern = LinePattern::new(&pattern)
                .map_err(|cause| WorkloadError::new("read its lines", io::Error::other(cause)))?;
            Output::by_lines(&shell.log, move |line| {
                pattern.latency(line).into_iter().for_each(|found| schedule.record(found))
            })?
        }
    };
    let user = shell.account.name.clone();
    let launcher = Launcher::new(shell, dir, output)?.into_cgroup(procs)?;
    // A daemon's first process ends at once, and the command lasts as long as any that it forked.
    set_child_subreaper(Some(getpid())).map_err(|cause| WorkloadError::new("adopt its forks", cause))?;
    let is_ending = Arc::<AtomicBool>::default();
    signal_hook::flag::register(WIND_DOWN.as_raw(), Arc::clone(&is_ending))
        .map_err(|cause| WorkloadError::new("watch for its end", cause))?;
    loop {
        let status = wait_for(launcher.spawn(&script)?.id())?;
        match lifetime {
            // Its forks may still print, and would die of a closed pipe.
            _ if is_ending.load(Ordering::Relaxed) => {
                wait_for_forks();
                launcher.output.drain();
                return Ok(());
            }
            Lifetime::Once(_) | Lifetime::UntilSuccess(_) if status.success() => {
                launcher.output.drain();
                return Ok(());
            }
            Lifetime::UntilSuccess(_) => std::thread::sleep(RETRY_PAUSE),
            _ if !status.success() => {
                return Err(CommandError::Failed { status, user, last_words: launcher.output.last_words() });
            }
            _ => {
                wait_for_forks();
                if lifetime == Lifetime::Forever || is_ending.load(Ordering::Relaxed) {
                    launcher.output.drain();
                    return Err(CommandError::Ended);
                }
            }
        }
    }
}

fn wait_for_forks() {
    while matches!(rustix::io::retry_on_intr(|| wait(WaitOptions::empty())), Ok(Some(_))) {}
}

/// Reaps the orphans that end meanwhile, too.
fn wait_for(child: u32) -> Result<ExitStatus, WorkloadError> {
    loop {
        let ended = rustix::io::retry_on_intr(|| wait(WaitOptions::empty()));
        if let Some((pid, status)) = ended.map_err(|cause| WorkloadError::new("wait for it", cause))?
            && u32::try_from(pid.as_raw_pid()) == Ok(child)
        {
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
    }
}
