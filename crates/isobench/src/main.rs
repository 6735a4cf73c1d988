//! The command line and the wiring between the other crates.

mod apply;
mod cli;
mod commands;
mod compare;
mod control_comparison;
mod db;
mod deploying;
mod doctor;
mod image;
mod internal;
mod live_trial;
mod manual;
mod micro;
mod nice;
mod node;
mod output;
mod protect;
mod show;
mod stored;
mod tour;
mod verify;
mod volume;
mod watch;
mod why;

use std::env;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use isobench_linux::signals;
use isobench_model::parse::UsageError;

fn main() -> ExitCode {
    if isobench_lab::is_guest_init() {
        isobench_lab::run_init();
    }
    signals::outlive_size_limits();
    let for_a_user = || {
        signals::guard_files()?;
        let called = env::args_os().next().and_then(|called| called.into_string().ok());
        // Files and pipes keep the plain name.
        if let Some(path) = called.filter(|called| called.contains('/') && io::stdout().is_terminal()) {
            isobench_report::set_program(&path);
        }
        cli::run()
    };
    let code = match internal::run().unwrap_or_else(for_a_user) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            isobench_tui::log(&format!("error: {error:#}"));
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    };
    signals::pass_on();
    code
}
