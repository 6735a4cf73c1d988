//! Turns the flags into typed requests, and hands each to its command.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use clap::{CommandFactory, Parser};
use isobench_analysis::tune::Solve;
use isobench_host::{DiskChoice, ProfileChoice};
use isobench_jobs::{Approach, Request};
use isobench_lab::{Accel, LabChoice};
use isobench_model::parameters::Parameters;
use isobench_model::parse::UsageError;
use isobench_model::profile::Profile;
use isobench_model::spec::JobSpec;
use isobench_report::{Detail, KernelStats};
use isobench_resctl::grammar;
use isobench_runner::{Consent, DryRunReport, MachineChoice, Measuring, Purpose};
use isobench_store as store;
use isobench_tui::Console;

use super::args_file::ArgsFile;
use super::{Cli, Command, Solver};
use crate::deploying::{ApplyArgs, Deploying};
use crate::micro::{self, MicroCommand};
use crate::output::Format;
use crate::{
    apply, commands, compare, control_comparison, db, doctor, image, manual, output, protect, show, stored,
    tour, verify, volume, watch, why,
};

const UPLOAD_ADVICE: &str = "isobench uploads nothing. A result is shared by filing it in a drive database, with \
                             `isobench db add DIR FILE`; `isobench doc db` says how to submit it to one";

pub fn run() -> Result<()> {
    let mut cli = Cli::read()?;
    cli.check_files_differ()?;
    if let Some(path) = &cli.logfile {
        isobench_tui::copy_log_to(path).map_err(|cause| {
            anyhow!("cannot log to {}: {cause}; choose a writable folder", path.display())
        })?;
    }
    let mut args_file = cli.args.as_deref().map(ArgsFile::open).transpose()?;
    if let Some(args_file) = &mut args_file {
        args_file.exchange(&mut cli)?;
    }
    let Some(command) = &cli.command else {
        bail!(UsageError("name a command; `isobench --help` lists them".to_owned()));
    };
    let measures = matches!(
        command,
        Command::Tune { .. }
            | Command::Verify { .. }
            | Command::Demo
            | Command::Run(_)
            | Command::Try(_)
            | Command::Tour { .. }
    );
    if measures && !cli.lab && !cli.dry_run {
        isobench_linux::systemd::leave_oomds_reach();
    }
    refuse(cli.lab && cli.keep_mglru, "the lab has MGLRU off; leave --keep-mglru out")?;
    cli.legacy.notices(cli.lab).iter().for_each(|notice| isobench_tui::notice(notice));
    if let Command::Run(jobs) | Command::Study { jobs, .. } | Command::Solve(jobs) = command {
        jobs.specs.iter().flat_map(grammar::notices).for_each(|notice| isobench_tui::notice(&notice));
    }
    check_jobs(command)?;
    args_file.as_ref().filter(|_| !cli.dry_run).map(ArgsFile::save).transpose()?;
    cli.dispatch(command).or_else(|error| {
        let report = error.downcast::<DryRunReport>()?;
        cli.format().print(&report, &report.to_string())
    })
}

/// Finds a mistyped job before any file is read or written.
fn check_jobs(command: &Command) -> Result<(), UsageError> {
    let needing_one = |specs: &[JobSpec]| match specs {
        [] => Err(UsageError("name at least one job, such as iocost-tune, or a job file with -f".to_owned())),
        _ => Ok(()),
    };
    match command {
        Command::Run(jobs) | Command::Study { jobs, .. } | Command::Solve(jobs) => {
            needing_one(&jobs.specs)?;
            Request::Jobs(jobs.specs.clone()).plan(&[], Parameters::default(), &Profile::standard()).map(drop)
        }
        Command::Format { jobs, .. } | Command::Summary { jobs, .. } => {
            show::views(&jobs.specs, Detail::Summary).map(drop)
        }
        _ => Ok(()),
    }
}

/// The options of `tune` on the bootable stick.
pub fn stick_options(words: &[String]) -> Result<ProfileChoice> {
    let cli = Cli::try_parse_from(["isobench", "tune"].into_iter().chain(words.iter().map(String::as_str)))
        .map_err(|error| {
        anyhow!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    let names_paths = cli.result.is_some() || cli.legacy.dir.is_some() || cli.legacy.dev.is_some();
    ensure!(!names_paths, "-r, -d and -D are for the stick's menu to choose");
    ensure!(!cli.lab && !cli.dry_run, "the stick has no use for --lab or --dry-run");
    Ok(cli.profile())
}

fn refuse(is_given: bool, advice: &str) -> Result<(), UsageError> {
    if is_given { Err(UsageError(advice.to_owned())) } else { Ok(()) }
}

impl Cli {
    /// The log and the argument file are written before anything looks at the result.
    fn check_files_differ(&self) -> Result<(), UsageError> {
        let named = [("-r", &self.result), ("-a", &self.args), ("--logfile", &self.logfile)];
        for (index, (flag, path)) in named.iter().enumerate() {
            let Some(path) = path else { continue };
            let is_same = |(_, other): &&(&str, &Option<PathBuf>)| {
                other.as_ref().is_some_and(|other| store::is_same(path, other))
            };
            if let Some((other, _)) = named[..index].iter().find(is_same) {
                return Err(UsageError(format!(
                    "{other} and {flag} both name {}; give each a file of its own",
                    path.display()
                )));
            }
        }
        match self.logfile.as_deref().filter(|path| store::holds_data(path)) {
            Some(path) => Err(UsageError(format!(
                "{} holds a result or other data; log to another file",
                path.display()
            ))),
            None => Ok(()),
        }
    }

    fn dispatch(&self, command: &Command) -> Result<()> {
        let (format, solver, named, force) =
            (self.format(), self.solve(), self.result.as_deref(), self.force);
        let result = || {
            named.ok_or_else(|| {
                UsageError("this command needs a result file; name one with -r FILE".to_owned())
            })
        };
        match command {
            Command::Tune { budget, sweep, trial_scales } => {
                let approach = match &trial_scales[..] {
                    [] if *sweep || matches!(self.solver, Solver::Classic) => Approach::Sweep,
                    [] => Approach::Search,
                    listed => Approach::Listed(listed.to_vec()),
                };
                commands::tune(&self.measuring(Purpose::Tune)?, named, *budget, approach, format)
            }
            Command::Verify { live: true, .. } => {
                refuse(
                    self.lab || named.is_some(),
                    "--live tests what is in force on this machine; leave --lab and -r out",
                )?;
                verify::conclude(
                    isobench_runner::verify::verify_live(&self.measuring(Purpose::Verify)?)?,
                    format,
                )
            }
            Command::Verify { solution, back_off, .. } => {
                let request = self.measuring(Purpose::Verify)?;
                verify::conclude(
                    isobench_runner::verify::verify(result()?, &request, solution.as_deref(), *back_off)?,
                    format,
                )
            }
            Command::Try(args) if args.live.live => {
                refuse(
                    self.lab || self.legacy.dir.is_some(),
                    "--live tries this machine's own services; leave --lab and -d out",
                )?;
                control_comparison::run_live(args, &self.applying(&ApplyArgs::default())?, !self.yes)
            }
            Command::Try(args) => {
                control_comparison::run(args, &self.measuring(Purpose::Try)?, named, format)
            }
            Command::Tour { story: true, .. } => tour::story(&self.measuring(Purpose::Tour)?, format),
            Command::Tour { chapter, .. } => {
                tour::tour(chapter.as_deref(), &self.measuring(Purpose::Tour)?, format)
            }
            Command::Demo => commands::demo(&self.measuring(Purpose::Demo)?, named, format),
            Command::Run(jobs) => {
                commands::run(result()?, &self.measuring(Purpose::Run)?, &jobs.specs, format)
            }
            Command::Doctor => doctor::doctor(&self.machine()?, force, format),
            Command::Apply { args, pod_weights } => {
                refuse(args.database.is_none() && args.any_firmware, "--any-firmware is for --database")?;
                refuse(
                    args.database.is_none() && args.policy.is_given(),
                    "--least-verdict and --solution are for --database; name a file's solution after apply",
                )?;
                apply::apply(&self.applying(args)?, *pod_weights)
            }
            Command::Protect(args) => {
                refuse(
                    named.is_some() && (args.apply.policy.is_given() || args.apply.any_firmware),
                    "--least-verdict, --solution and --any-firmware are for a database; name a file's solution right after protect",
                )?;
                let request = self.applying(&args.apply)?;
                match (&args.output, args.watch) {
                    (Some(folder), _) => protect::export(folder, args, &request),
                    (_, Some(time)) => protect::watch(args, &request, time),
                    _ if args.show => protect::show(&request),
                    _ if args.learned => protect::learned(&request),
                    _ => protect::protect(args, &request, !self.yes),
                }
            }
            Command::Nice(args) => crate::nice::nice(args),
            Command::Node(args) => {
                let watched = || self.watched(&watch::MachineArgs::this_one(args.apply.database.clone()));
                crate::node::node(args, &self.applying(&args.apply)?, watched)
            }
            Command::Why(args) => why::why(args, format),
            Command::Status(args) => watch::status(args, &self.watched(&args.machine)?, format),
            Command::Top(args) => watch::top(args, &self.watched(&args.machine)?, format),
            Command::Metrics(args) => watch::metrics(args, self.watched(&args.machine)?, format),
            Command::Model(args) => volume::model(args, format),
            Command::Restore => apply::restore(self.dry_run, format),
            Command::Study { reports, jobs } => {
                if reports.is_some() {
                    isobench_tui::notice("--reports has no effect: a result file holds its own samples");
                }
                format.print_jobs(
                    &isobench_results::study(result()?, &jobs.specs, solver, self.console())?,
                    result()?,
                )
            }
            Command::Solve(jobs) => {
                format.print_jobs(&isobench_results::solve(result()?, &jobs.specs, solver)?, result()?)
            }
            Command::Format { rstat, jobs } => {
                let stats = match rstat {
                    0 => KernelStats::None,
                    1 => KernelStats::Main,
                    _ => KernelStats::All,
                };
                show::show(result()?, &jobs.specs, Detail::full(stats), &self.disk(), force, format)
            }
            Command::Summary { answer: true, .. } if format == Format::Text => show::answer(result()?),
            Command::Summary { jobs, .. } => {
                show::show(result()?, &jobs.specs, Detail::Summary, &self.disk(), force, format)
            }
            Command::Report { output } => stored::report(result()?, output.as_deref(), format),
            Command::Compare(args) => compare::compare(args, format),
            Command::Merge(args) => stored::merge(result()?, args, solver, force, format),
            Command::Image(args) => image::image(args, &self.profile(), force, format),
            Command::Pack => stored::pack(result()?, format),
            Command::Db(args) => match &args.action {
                db::Action::Add(args) => db::add(args, force, format),
                db::Action::Build(args) => db::build(args, solver, force, format),
                db::Action::Fetch { url } => db::fetch(url, solver, format),
                db::Action::Lookup(args) => db::lookup(args, &self.disk(), named, solver, force, format),
            },
            Command::Micro(args) => match &args.command {
                Some(MicroCommand::Serve { listen }) => {
                    refuse(args.asks_to_measure(), "serve measures nothing, and takes only --listen")?;
                    micro::serve(listen, format)
                }
                None => micro::measure(args, &self.machine()?, named, force, self.console(), format),
            },
            Command::Upload(_) => bail!(UPLOAD_ADVICE),
            Command::Doc { subjects } => manual::doc(subjects, format),
            Command::Completions { shell } => manual::completions(Self::command(), *shell),
            Command::Man { folder } => manual::man(super::definition(), folder.as_deref()),
        }
    }

    fn applying<'a>(&'a self, args: &'a ApplyArgs) -> Result<Deploying<'a>, UsageError> {
        let file = self.result.as_deref();
        refuse(
            file.is_some() && args.database.is_some(),
            "name a result with -r, or a --database, but not both",
        )?;
        let (disk, solve, format) = (self.disk(), self.solve(), self.format());
        Ok(Deploying { args, file, disk, solve, force: self.force, is_dry_run: self.dry_run, format })
    }

    fn watched(&self, args: &watch::MachineArgs) -> Result<watch::Watched> {
        watch::Watched::open(args, self.legacy.dev.as_deref(), self.solve())
    }

    fn format(&self) -> Format {
        if self.json { Format::Json } else { Format::Text }
    }

    fn console(&self) -> Console {
        Console { verbosity: self.verbose, is_plain: self.plain }
    }

    fn solve(&self) -> Solve {
        match self.solver {
            Solver::Robust => isobench_analysis::tune::solve,
            Solver::Classic => isobench_resctl::classic::solve,
        }
    }

    fn disk(&self) -> DiskChoice {
        DiskChoice { dir: self.legacy.dir.clone(), device: self.legacy.dev.clone() }
    }

    fn profile(&self) -> ProfileChoice {
        let flags = &self.legacy;
        ProfileChoice {
            quick: self.quick || flags.test,
            memory: flags.mem_profile,
            margin: flags.mem_margin,
            changes: self.profile_changes.clone(),
            keeps_mglru: (self.keep_mglru || self.no_mglru).then_some(self.keep_mglru),
        }
    }

    fn machine(&self) -> Result<MachineChoice, UsageError> {
        let describes_lab = self.lab_disk.is_some() || self.lab_kernel.is_some() || self.lab_accel.is_some();
        refuse(
            describes_lab && !self.lab,
            "--lab-disk, --lab-kernel and --lab-accel describe the lab; add --lab",
        )?;
        let lab = LabChoice {
            disk: self.lab_disk,
            kernel: self.lab_kernel.clone(),
            accel: self.lab_accel.unwrap_or(Accel::Auto),
        };
        Ok(MachineChoice { lab: self.lab.then_some(lab), disk: self.disk(), profile: self.profile() })
    }

    fn measuring(&self, purpose: Purpose) -> Result<Measuring, UsageError> {
        let mut machine = self.machine()?;
        // The demo is there to be watched.
        machine.profile.quick |= purpose == Purpose::Demo;
        if matches!(purpose, Purpose::Run | Purpose::Demo | Purpose::Tour) {
            machine.profile.keeps_mglru.get_or_insert(false);
        }
        // resctl-bench's scripts call `run` without a terminal.
        let consent =
            if self.yes || purpose == Purpose::Run { Consent::Given } else { Consent::Ask(output::ask) };
        Ok(Measuring {
            purpose,
            machine,
            overrides: self.legacy.overrides(),
            available_memory: self.legacy.mem_avail.filter(|size| size.0 > 0),
            uses_live_model: self.legacy.iocost_from_sys && !self.lab,
            force: self.force,
            consent: if self.dry_run { Consent::DryRun } else { consent },
            solve: self.solve(),
            console: self.console(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_on_the_stick_that_would_lead_elsewhere_is_refused() {
        for text in ["-d /", "--dev=sda", "-r x.json", "--lab", "--dry-run", "--help", "--budget 5", "quick"]
        {
            assert!(
                stick_options(&text.split(' ').map(str::to_owned).collect::<Vec<_>>()).is_err(),
                "{text}"
            );
        }
    }
}
