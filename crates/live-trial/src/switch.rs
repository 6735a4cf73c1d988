//! Turns a deployment on and off, as `protect` and `restore` do.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use isobench_deploy::{
    DeployError, Deployment, Machine, carry_out, daemon, plan_with_stopped_units, restore, restore_holding,
};
use isobench_linux::journal::{Journal, JournalError, STATE_DIR};
use isobench_linux::systemd;

/// The internal subcommand of the process that puts the machine back if the trial is killed.
pub const GUARD: &str = "guard-trial";
const ROOT: &str = "/";

pub struct Switch<'a> {
    wanted: &'a Deployment,
    journal: &'a Journal,
    is_on: bool,
    /// What the governor has learned, which it keeps from one turn to the next.
    learned: Option<Vec<u8>>,
    guard: Child,
}

impl<'a> Switch<'a> {
    /// The guard has a scope of its own, and so outlives the trial's whole session.
    pub fn new(wanted: &'a Deployment, journal: &'a Journal) -> Result<Self> {
        let program = env::current_exe()?;
        let mut command = match systemd::scope_runner(&format!("isobench-guard-{}", process::id()), &[]) {
            Some(mut runner) => {
                runner.arg(program);
                runner
            }
            None => Command::new(program),
        };
        let guard = command.arg(GUARD).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).spawn();
        Ok(Self {
            wanted,
            journal,
            is_on: false,
            learned: None,
            guard: guard.context("cannot start the guard")?,
        })
    }

    pub fn set(&mut self, is_on: bool) -> Result<()> {
        match (std::mem::replace(&mut self.is_on, is_on), is_on) {
            (false, true) => {
                if let Some(learned) = &self.learned {
                    fs::create_dir_all(STATE_DIR)
                        .and_then(|()| fs::write(daemon::learned_path(), learned))?;
                }
                let machine = Machine::read(ROOT.as_ref(), None)?;
                carry_out(
                    self.wanted,
                    &plan_with_stopped_units(self.wanted, &machine)?,
                    &machine,
                    Some(self.journal),
                )?;
            }
            (true, false) => {
                self.learned = fs::read(daemon::learned_path()).ok();
                restore_holding(ROOT.as_ref(), self.journal)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Leaves the deployment on or off for good. If that fails, the guard has another try at putting all back.
    pub fn leave(mut self, is_on: bool) -> Result<()> {
        self.set(is_on)?;
        self.guard.stdin.take().map(|mut input| input.write_all(b"\n")).transpose()?;
        self.guard.wait()?;
        Ok(())
    }
}

/// Restores the machine if its input ends with nothing said, which it does however the trial ends.
pub fn guard() -> Result<()> {
    if io::stdin().read(&mut [0])? == 0 {
        // A trial that has failed may hold its lock for a moment longer.
        while let Err(error) = restore(Path::new(ROOT)) {
            match error {
                DeployError::Journal(JournalError::Busy) => thread::sleep(Duration::from_millis(200)),
                other => return Err(other.into()),
            }
        }
    }
    Ok(())
}
