//! The command line's one definition, from which help, completions and man pages come.

mod args_file;
mod dispatch;
mod jobs;
mod legacy_flags;
mod result_name;

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use isobench_lab::Accel;
use isobench_model::lab_disk::LabDisk;
use isobench_model::parse;
use isobench_model::shard::Shard;
use isobench_model::spec::JobSpec;
use isobench_model::units::Seconds;
use isobench_resctl::grammar;

pub use self::dispatch::{run, stick_options};
use self::legacy_flags::LegacyFlags;
use crate::apply::ApplyArgs;
use crate::compare::CompareArgs;
use crate::image::ImageArgs;
use crate::merge::MergeArgs;
use crate::{contest, protect, volume, watch};

const LAB: &str = "Lab";

const JOB_HELP: &str = "\
A job is KIND[:GROUP]..., where a group is KEY[=VALUE],... and the first group is job-wide.

  iocost-params   the disk's cost model and a first QoS
  hashd-params    a request rate and footprint that fill the machine
  storage         how much memory the disk can stand in for (MOF)
  protection      how the service fares beside a memory hog
  iocost-qos      storage and protection at each of several vrates
  iocost-tune     solutions from an iocost-qos sweep

Missing prerequisites are added, finished jobs are reused, and the same command resumes a sweep.
`isobench doc KIND` lists the properties of each.

Examples:
  isobench --lab -r disk.json run iocost-params
  isobench --lab -r disk.json run iocost-qos::vrate=80:vrate=40
  isobench --lab -r disk.json run protection::scenario=mem-hog,load=0.8";

const FORMAT_HELP: &str = "\
These properties choose another rendering:

  iocost-qos:sub-full      each probe's storage and protection in full too
  iocost-tune:high-level   the solutions in a few lines
  iocost-tune:hwdb         a udev hwdb entry for the drive
  iocost-tune:hwdb-fwrev   the same, for this firmware only
  iocost-tune:pdf[=FILE]   the report as a PDF, beside the result unless FILE is named";

const SOLVE_HELP: &str = "\
Examples:
  isobench -r disk.json solve iocost-tune
  isobench -r disk.json solve iocost-tune:scale-max=80%:isolation:name=mine,vrate=50-90,rpct=95

`isobench doc solver` lists the rules.";

/// Finds the iocost parameters that best protect a latency-sensitive service from a noisy neighbour.
#[derive(Debug, Parser)]
#[command(
    name = "isobench",
    version,
    arg_required_else_help = true,
    after_help = "Start with: isobench doctor, or isobench demo --lab"
)]
struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// The result file, compressed if its name ends in .gz; or io.cost lines or an hwdb file to read
    #[arg(short, long, global = true, value_name = "FILE")]
    pub result: Option<PathBuf>,

    /// Print one JSON document instead of text
    #[arg(long, global = true)]
    pub json: bool,

    /// How solutions are worked out
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t = Solver::Robust)]
    pub solver: Solver,

    /// Shorter windows, fewer vrates and loops
    #[arg(long, global = true)]
    pub quick: bool,

    /// Measure with MGLRU on if the host has it on, instead of turning it off for the run
    #[arg(long, global = true)]
    pub keep_mglru: bool,

    /// Log each step and trial; twice, each second too
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,

    /// Show progress as plain lines, even on a terminal
    #[arg(long, global = true)]
    pub plain: bool,

    /// Also append the log to this file
    #[arg(long, value_name = "FILE")]
    pub logfile: Option<PathBuf>,

    /// A JSON file of options and jobs; loaded, then updated from the command line
    #[arg(short, long, value_name = "FILE")]
    pub args: Option<PathBuf>,

    /// Go past the guards that it names: missed requirements, an unsafe solution, another drive, another file
    #[arg(long, global = true)]
    pub force: bool,

    /// Read files past the usual limits, which may take several GiB of memory
    #[arg(long, global = true)]
    pub large_files: bool,

    /// Change this machine without asking first
    #[arg(short, long, global = true)]
    pub yes: bool,

    /// Say what a run, protect or apply would change, and stop
    #[arg(long, global = true)]
    pub dry_run: bool,

    /// Measure an emulated disk in a QEMU guest
    #[arg(long, global = true, help_heading = LAB)]
    pub lab: bool,

    /// The emulated disk: iops=N,bps=SIZE, or one that behaves like flash: flash, flash-weak, flash-cached,
    /// flash-steady or flash-stalling [default: iops=600,bps=10M]
    #[arg(long, global = true, help_heading = LAB, value_name = "DISK")]
    pub lab_disk: Option<LabDisk>,

    /// The guest's kernel: a series such as 6.1, a vmlinuz, a .deb or an unpacked package
    #[arg(long, global = true, help_heading = LAB, value_name = "KERNEL")]
    pub lab_kernel: Option<String>,

    /// auto, tcg or kvm; auto takes KVM where it really boots [default: auto]
    #[arg(long, global = true, help_heading = LAB, value_name = "ACCEL")]
    pub lab_accel: Option<Accel>,

    /// A JSON file of changes to the profile, for tests and experiments
    #[arg(long, global = true, hide = true, value_name = "FILE")]
    pub profile_changes: Option<PathBuf>,

    #[command(flatten)]
    pub legacy: LegacyFlags,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Find out whether an IO control shields a service from a neighbour, and which does so at the least cost
    #[command(after_help = contest::HELP)]
    Try(Box<contest::TryArgs>),
    /// Measure the disk, and print its verified iocost parameters and what to do next
    Tune {
        /// The time for the whole run, such as 45m; a larger one goes on refining the same file [default: 20m, or 59m for a sweep]
        #[arg(long, value_name = "TIME", value_parser = parse::time)]
        budget: Option<Seconds>,

        /// Measure part I of a sweep that N machines with this drive share; merge and verify come after
        #[arg(long, value_name = "I/N")]
        shard: Option<Shard>,
        /// Measure the curves of MOF and aMOF over vrate, instead of searching for the cliff
        #[arg(long)]
        sweep: bool,
        /// Instead of searching, try each of these scales for a whole window, for tests and experiments
        #[arg(long, hide = true, value_delimiter = ',', conflicts_with_all = ["sweep", "shard"], value_parser = |text: &str| parse::number_within(1.0, 1000.0)(text))]
        trial_scales: Vec<f64>,
    },
    /// Test a solution on the running kernel against iocost off, and store the figures
    Verify {
        /// The solution's name [default: the one that the file recommends]
        solution: Option<String>,

        /// As tune does: while isolation fails, lower it and test it again, up to twice
        #[arg(long, conflicts_with = "solution")]
        back_off: bool,

        /// Test the parameters that are in force, instead of a file's
        #[arg(long, conflicts_with_all = ["solution", "back_off"])]
        live: bool,
    },
    /// Run a service beside a memory hog with iocost off, then on
    Demo,
    /// Say whether this machine can be measured, and how to mend what is missing; changes nothing
    #[command(visible_alias = "deps")]
    Doctor,
    /// Protect systemd units from their neighbours, with the whole set-up that is measured
    #[command(after_help = protect::HELP)]
    Protect(protect::ProtectArgs),
    /// Put a solution's parameters in force on this machine, and nothing else
    Apply {
        #[command(flatten)]
        args: ApplyArgs,

        /// Also give Kubernetes' pods IO weights by their QoS classes
        #[arg(long)]
        pod_weights: bool,
    },
    /// Show what iocost is doing, and name mistakes in the set-up; changes nothing
    Status(watch::StatusArgs),
    /// Watch who uses a disk and who waits for it
    Top(watch::TopArgs),
    /// Print or serve the same for Prometheus
    Metrics(watch::MetricsArgs),
    /// Work out parameters for a cloud volume from what was provisioned
    #[command(after_help = volume::HELP)]
    Model(volume::ModelArgs),
    /// Undo every protect and apply, and whatever a run that was cut off left behind
    Restore,
    /// Run benchmarks and print their summaries
    #[command(after_help = JOB_HELP)]
    Run(JobArgs),
    /// Analyse stored jobs again from their per-second samples
    Study {
        /// Has no effect: a result file holds its own samples
        #[arg(short = 'R', long, value_name = "DIR")]
        reports: Option<PathBuf>,
        #[command(flatten)]
        jobs: JobArgs,
    },
    /// Work out an iocost-tune job's solutions again from its stored points
    #[command(after_help = SOLVE_HELP)]
    Solve(JobArgs),
    /// Print the stored jobs of the given kinds and ids, or all of them, in full
    #[command(after_help = FORMAT_HELP)]
    Format {
        /// Add the main kernel statistics; twice, all of them
        #[arg(short = 'R', long, action = clap::ArgAction::Count)]
        rstat: u8,
        #[command(flatten)]
        jobs: JobArgs,
    },
    /// Print the stored jobs of the given kinds and ids, or all of them, in short
    Summary(JobArgs),
    /// Write the result as a page or a PDF to look at
    Report {
        /// FILE.html or FILE.pdf [default: the result's name, with .html]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Set results side by side, and say which differences exceed the noise
    Compare(CompareArgs),
    /// Pool the tuning results of several runs of one drive into the result file
    Merge(MergeArgs),
    /// Build a bootable USB stick that measures a disk of any UEFI machine
    Image(ImageArgs),
    /// Put the result and its summary into STEM.tar.gz beside it
    Pack,
    /// File results in a drive database, build its hwdb and site, fetch one, or look a drive up
    Db(crate::db::DbArgs),
    /// Measure what this machine's CPU, memory, network and files cost
    Micro(crate::micro::MicroArgs),
    /// Uploads nothing, and says how to share a result
    Upload(UploadArgs),
    /// Print the manual for a benchmark or concept, or list the subjects
    Doc {
        #[arg(value_name = "SUBJECT")]
        subjects: Vec<String>,
    },
    /// Print a shell's completion script
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for every command into a folder
    Man {
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
struct UploadArgs {
    /// Has no effect
    #[arg(long, value_name = "URL")]
    upload_url: Option<String>,

    /// Has no effect
    #[arg(long, value_name = "ADDRESS")]
    my_email: Option<String>,

    /// Has no effect
    #[arg(long, value_name = "NAME")]
    my_github: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Solver {
    /// Gives each solution a 90% interval and a verdict
    Robust,
    /// Gives resctl-bench's numbers
    Classic,
}

impl Command {
    pub fn jobs_mut(&mut self) -> Option<&mut Vec<JobSpec>> {
        match self {
            Self::Run(jobs)
            | Self::Study { jobs, .. }
            | Self::Solve(jobs)
            | Self::Format { jobs, .. }
            | Self::Summary(jobs) => Some(&mut jobs.specs),
            _ => None,
        }
    }
}

impl Cli {
    /// The process's arguments, with the jobs of its job files. Exits on a syntax error or `--help`.
    pub fn read() -> Result<Self> {
        let matches = Self::command()
            .get_matches_from(result_name::with_flag(Self::command(), env::args_os().collect()));
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if cli.large_files {
            isobench_store::lift_limits();
        }
        if let (Some(specs), Some((_, matches))) =
            (cli.command.as_mut().and_then(Command::jobs_mut), matches.subcommand())
        {
            *specs = jobs::in_order(matches)?;
        }
        Ok(cli)
    }
}

#[derive(Debug, Default, Args)]
pub struct JobArgs {
    /// KIND[:KEY[=VALUE],...]...
    #[arg(value_name = "JOB", value_parser = grammar::job_spec)]
    pub specs: Vec<JobSpec>,

    /// Take jobs from an argument file's job_specs, at this place in the list
    #[arg(short = 'f', long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[cfg(test)]
pub fn definition() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}
