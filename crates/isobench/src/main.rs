//! The command line and the wiring between the other crates.

mod cli;
mod committed;
mod lab_rig;
mod measure;
mod output;
mod progress;
mod recipes;
mod setting;
mod stored;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Parser;

use crate::cli::{Cli, Command, UsageError};

fn main() -> ExitCode {
    if isobench_lab::is_guest_init() {
        isobench_lab::run_init();
    }
    match run(&Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::log(&format!("error: {error:#}"));
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    }
}

fn run(cli: &Cli) -> Result<()> {
    match &cli.command {
        Command::Tune => recipes::tune(cli),
        Command::Demo => recipes::demo(cli),
        Command::Run { jobs } => recipes::run(cli, jobs),
        Command::Solve { jobs } => stored::solve(cli, jobs),
        Command::Summary { jobs } => stored::summary(cli, jobs),
        Command::Rig => {
            // The rig undoes nothing, so it runs only where init is the lab's.
            let parent = std::fs::read_link("/proc/1/exe").ok();
            let in_lab =
                std::os::unix::process::parent_id() == 1 && parent.as_deref() == Some(Path::new("/init"));
            ensure!(
                in_lab && parent == std::env::current_exe().ok(),
                "this runs only inside the lab's guest; use --lab"
            );
            Ok(isobench_rig::remote::serve(Path::new(isobench_lab::SCRATCH_DIR))?)
        }
        Command::Workload { order } => {
            isobench_rig::worker::main(order).map_err(|error| anyhow!(error.to_string()))
        }
    }
}
