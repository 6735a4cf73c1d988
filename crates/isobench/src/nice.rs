//! `nice`, which becomes the command, and so leaves it the user, the terminal, the signals and the exit code.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};

use anyhow::Result;
use clap::Args;
use isobench_deploy::{Machine, nice};
use isobench_linux::{priority, signals, systemd};
use isobench_names::NICE_SCOPE;
use isobench_report::quoted;

#[derive(Debug, Args)]
pub struct NiceArgs {
    /// Say nothing, even if no disk enforces the weight
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

/// A set-up that cannot be read must not keep a backup from running.
pub fn nice(NiceArgs { quiet, words }: &NiceArgs) -> Result<()> {
    let (root, program) = (Path::new("/"), &words[0]);
    let fail = |code, cause: &dyn ToString| -> ! {
        isobench_tui::log(&format!(
            "error: cannot run {}: {}",
            quoted(&program.to_string_lossy()),
            cause.to_string()
        ));
        process::exit(code)
    };
    match which::which(program) {
        Ok(_) => {}
        Err(_) if program.as_encoded_bytes().contains(&b'/') && Path::new(program).exists() => {
            fail(126, &"it is not executable")
        }
        Err(_) => fail(127, &"there is no such program"),
    }
    let machine = Machine::read(root, None).unwrap_or_else(|_| Machine::bare(root));
    let properties = machine.deployment().unwrap_or_default().nice_settings(&machine).properties();
    let scope = systemd::is_running(root)
        .then(|| systemd::scope_runner(&format!("{NICE_SCOPE}{}", process::id()), &properties))
        .flatten();
    if let Some(doubt) = nice::doubt(&machine, &words[1..], scope.is_some()).filter(|_| !quiet) {
        isobench_tui::warn(doubt);
    }
    let mut command = match scope {
        Some(mut runner) => {
            runner.arg(program);
            runner
        }
        None => {
            priority::yield_to_all();
            Command::new(program)
        }
    };
    signals::heed_size_limits();
    fail(126, &command.args(&words[1..]).exec())
}
