//! The command line and the wiring between the other crates.

mod apply;
mod apply_all;
mod cli;
mod committed;
mod compare;
mod dashboard;
mod db;
mod doctor;
mod host_run;
mod image;
mod internal;
mod lab_rig;
mod manual;
mod measure;
mod merge;
mod micro;
mod output;
mod pack;
mod progress;
mod recipes;
mod report;
mod setting;
mod show;
mod solve;
mod stick;
mod stored;
mod study;
mod verify;

use std::process::ExitCode;

use anyhow::{Result, bail};
use isobench_model::spec::JobSpec;
use isobench_report::{Detail, KernelStats};

use crate::cli::{ArgsFile, Cli, Command, UsageError};

const UPLOAD_ADVICE: &str = "isobench uploads nothing. A result is shared by filing it in a drive database, with \
                             `isobench db add DIR FILE`; `isobench doc db` says how to submit it to one";

fn main() -> ExitCode {
    if isobench_lab::is_guest_init() {
        isobench_lab::run_init();
    }
    // SAFETY: ignoring a signal installs no handler. A file size limit then fails a write, as a full
    // disk does, instead of killing us with a draft left behind.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let code = match internal::run().unwrap_or_else(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::log(&format!("error: {error:#}"));
            ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
        }
    };
    isobench_host::interrupt::pass_on();
    code
}

fn run() -> Result<()> {
    let mut cli = Cli::read()?;
    if let Some(path) = &cli.logfile {
        output::copy_log_to(path)?;
    }
    let mut args_file = cli.args.as_deref().map(ArgsFile::open).transpose()?;
    if let Some(args_file) = &mut args_file {
        args_file.exchange(&mut cli)?;
    }
    let Some(command) = &cli.command else {
        bail!(UsageError("name a command; `isobench --help` lists them".to_owned()));
    };
    cli.inherited.notices(cli.lab).iter().for_each(|notice| output::notice(notice));
    check_jobs(command)?;
    let can_rehearse = matches!(
        command,
        Command::Tune { .. } | Command::Verify { .. } | Command::Demo | Command::Run(_) | Command::Apply(_)
    );
    if cli.dry_run && !can_rehearse {
        bail!(UsageError("--dry-run is for tune, verify, demo, run and apply".to_owned()));
    }
    args_file.as_ref().filter(|_| !cli.dry_run).map(ArgsFile::save).transpose()?;
    dispatch(&cli, command)
}

/// Finds a mistyped job before any file is read or written.
fn check_jobs(command: &Command) -> Result<(), UsageError> {
    let needing_one = |specs: &[JobSpec]| match specs {
        [] => Err(UsageError("name at least one job, such as iocost-tune, or a job file with -f".to_owned())),
        _ => Ok(()),
    };
    match command {
        Command::Run(jobs) | Command::Study { jobs, .. } | Command::Solve(jobs) => {
            needing_one(&jobs.specs).and_then(|()| measure::check(&jobs.specs))
        }
        Command::Format { jobs, .. } | Command::Summary(jobs) => {
            show::views(&jobs.specs, Detail::Summary).map(drop)
        }
        _ => Ok(()),
    }
}

fn dispatch(cli: &Cli, command: &Command) -> Result<()> {
    match command {
        Command::Tune { budget, shard: None, sweep, trial_scales } => {
            recipes::tune(cli, *budget, *sweep, trial_scales)
        }
        Command::Tune { budget, shard: Some(shard), .. } => recipes::shard(cli, *shard, *budget),
        Command::Verify { solution, back_off } => verify::verify(cli, solution.as_deref(), *back_off),
        Command::Demo => recipes::demo(cli),
        Command::Doctor => doctor::doctor(cli),
        Command::Apply(args) => apply::apply(cli, args),
        Command::Restore => apply::restore(cli),
        Command::Run(jobs) => recipes::run(cli, &jobs.specs),
        Command::Study { reports, jobs } => {
            if reports.is_some() {
                output::notice("--reports has no effect: a result file holds its own samples");
            }
            study::study(cli, &jobs.specs)
        }
        Command::Solve(jobs) => solve::solve(cli, &jobs.specs),
        Command::Format { rstat, jobs } => {
            let stats = match rstat {
                0 => KernelStats::None,
                1 => KernelStats::Main,
                _ => KernelStats::All,
            };
            show::show(cli, &jobs.specs, Detail::full(stats))
        }
        Command::Summary(jobs) => show::show(cli, &jobs.specs, Detail::Summary),
        Command::Report { output } => report::report(cli, output.as_deref()),
        Command::Compare(args) => compare::compare(cli, args),
        Command::Merge(args) => merge::merge(cli, args),
        Command::Image(args) => image::image(cli, args),
        Command::Pack => pack::pack(cli),
        Command::Db(args) => db::db(cli, args),
        Command::Micro(args) => micro::micro(cli, args),
        Command::Upload(_) => bail!(UPLOAD_ADVICE),
        Command::Doc { subjects } => manual::doc(subjects, cli.json),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man { folder } => manual::man(folder.as_deref()),
    }
}
