//! The command line's one definition, from which help, completions and man pages come.

mod args_file;
mod dispatch;
mod help;
mod jobs;
mod legacy_flags;
#[cfg(test)]
mod reference;
mod result_name;

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use isobench_lab::Accel;
use isobench_model::lab_disk::LabDisk;
use isobench_model::parse;

use isobench_model::spec::JobSpec;
use isobench_model::units::Seconds;
use isobench_resctl::grammar;

pub use self::dispatch::{run, stick_options};
use self::legacy_flags::LegacyFlags;
use crate::compare::CompareArgs;
use crate::deploying::ApplyArgs;
use crate::image::ImageArgs;
use crate::stored::MergeArgs;
use crate::{control_comparison, protect, volume, watch, why};

const LAB: &str = "Lab";

const JOB_HELP: &str = "\
A job is KIND[:GROUP]..., where a group is KEY[=VALUE],... and the first group is job-wide.

  iocost-params   the disk's cost model and a first QoS
  hashd-params    a request rate and footprint that fill the machine
  storage         how much memory the disk can stand in for (MOF)
  protection      how the service fares beside a memory hog
  iocost-qos      storage and protection at each of several scales
  iocost-tune     solutions from an iocost-qos sweep

Missing prerequisites are added, finished jobs are reused, and the same command resumes a sweep.
`isobench doc KIND` lists the properties of each.";

const FORMAT_HELP: &str = "\
These properties choose another rendering:

  iocost-qos:sub-full      each probe's storage and protection in full too
  iocost-tune:high-level   the solutions in a few lines
  iocost-tune:hwdb         a udev hwdb entry for the drive
  iocost-tune:hwdb-fwrev   the same, for this firmware only
  iocost-tune:pdf[=FILE]   the report as a PDF, beside the result unless FILE is named";

/// Finds who slows a service, and sets Linux up to shield it from them.
#[derive(Debug, Parser)]
#[command(name = "isobench", version, arg_required_else_help = true, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// The result file, which is compressed if its name ends in .gz
    #[arg(short, long, global = true, value_name = "FILE")]
    pub result: Option<PathBuf>,

    /// Print one JSON document instead of text
    #[arg(long, global = true)]
    pub json: bool,

    /// How solutions are worked out
    #[arg(long, global = true, value_enum, ignore_case = true, default_value_t = Solver::Robust)]
    pub solver: Solver,

    /// Measure for less time, and less exactly
    #[arg(long, global = true)]
    pub quick: bool,

    /// Turn the host's MGLRU off for the run, as resctl-bench's jobs do
    #[arg(long, global = true, overrides_with_all = ["no_mglru", "keep_mglru"])]
    pub no_mglru: bool,
    /// Leave the host's MGLRU on for resctl-bench's jobs, as tune and try do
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

    /// Go on despite any refusal that names this flag
    #[arg(long, global = true)]
    pub force: bool,

    /// Read a file that no run could have made, which may take much memory
    #[arg(long, global = true)]
    pub large_files: bool,

    /// Change this machine without asking first
    #[arg(short, long, global = true)]
    pub yes: bool,

    /// Say what would change, and stop
    #[arg(long, global = true)]
    pub dry_run: bool,

    /// Use an emulated disk in a QEMU guest, which needs no root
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
    /// Find out who is slowing a service, and through what
    Why(why::WhyArgs),
    /// Find out which IO control shields a service, and what it costs
    #[command(after_help = control_comparison::HELP)]
    Try(Box<control_comparison::TryArgs>),
    /// Measure the disk, and find its best iocost parameters
    Tune {
        /// The time for the whole run, such as 45m; a larger one goes on refining the same file [default: 20m, or 59m for a sweep]
        #[arg(long, value_name = "TIME", value_parser = parse::time)]
        budget: Option<Seconds>,

        /// Measure the curves of MOF and aMOF over the scale, instead of searching for the cliff
        #[arg(long)]
        sweep: bool,
        /// Instead of searching, try each of these scales for a whole window, for tests and experiments
        #[arg(long, hide = true, value_delimiter = ',', conflicts_with = "sweep", value_parser = |text: &str| parse::number_within(1.0, 1000.0)(text))]
        trial_scales: Vec<f64>,
    },
    /// Test a solution on the running kernel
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
    /// Learn resource control from live scenes that you change with keys
    Tour {
        /// The chapter to start at: 1 to 9, or its name [default: 1]
        chapter: Option<String>,
        /// Play one short story with no keys: a backup slows a service, `why` names it, and protection goes on
        #[arg(long, conflicts_with = "chapter")]
        story: bool,
    },
    /// Watch a service beside a memory hog, with iocost off and then on
    Demo,
    /// Say whether this machine can be measured, and what to fix
    #[command(alias = "deps")]
    Doctor,
    /// Set the parameters and the weights that protect a service
    #[command(after_help = protect::HELP)]
    Protect(Box<protect::ProtectArgs>),
    /// Run one command as background, so that it yields the disk and the CPU
    Nice(crate::nice::NiceArgs),
    /// Keep a Kubernetes node's disks and pods set up, as the DaemonSet does
    Node(crate::node::NodeArgs),
    /// Set only the disk's parameters, and no weights
    Apply {
        #[command(flatten)]
        args: ApplyArgs,

        /// Also give Kubernetes' pods IO weights by their QoS classes
        #[arg(long)]
        pod_weights: bool,
    },
    /// Say whether each service is protected, and what to mend
    Status(watch::StatusArgs),
    /// Watch who uses a disk and who waits for it
    Top(watch::TopArgs),
    /// Print or serve iocost's state for Prometheus
    Metrics(watch::MetricsArgs),
    /// Work out parameters for a cloud volume from its caps
    #[command(after_help = volume::HELP)]
    Model(volume::ModelArgs),
    /// Undo protect, apply and any run that was cut off
    Restore,
    /// Run single benchmarks, in resctl-bench's job syntax
    #[command(after_help = JOB_HELP)]
    Run(JobArgs),
    /// Analyse stored jobs again from their per-second samples
    Study {
        /// Has no effect: a result file holds its own samples
        #[arg(short = 'R', long, value_name = "DIR", hide = true)]
        reports: Option<PathBuf>,
        #[command(flatten)]
        jobs: JobArgs,
    },
    /// Work the solutions out again from stored measurements
    #[command(after_help = "`isobench doc solver` lists the rules.")]
    Solve(JobArgs),
    /// Print a result in full
    #[command(after_help = FORMAT_HELP)]
    Format {
        /// Add the main kernel statistics; twice, all of them
        #[arg(short = 'R', long, action = clap::ArgAction::Count)]
        rstat: u8,
        #[command(flatten)]
        jobs: JobArgs,
    },
    /// Print a result in short
    Summary {
        /// Print only the recommended solution, what it buys and what it costs, in plain words
        #[arg(long, conflicts_with_all = ["specs", "files"])]
        answer: bool,
        #[command(flatten)]
        jobs: JobArgs,
    },
    /// Draw a result as a web page or a PDF
    Report {
        /// FILE.html or FILE.pdf [default: the result's name, with .html]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Say which differences between results exceed the noise
    Compare(CompareArgs),
    /// Pool several runs of one drive into one result
    Merge(MergeArgs),
    /// Build a bootable USB stick that measures any UEFI machine
    Image(ImageArgs),
    /// Put a result and its log into an archive to share
    Pack,
    /// Keep, fetch or search a database of drives
    Db(crate::db::DbArgs),
    /// Measure what this machine's CPU, memory, network and files cost
    Micro(crate::micro::MicroArgs),
    /// Uploads nothing, and says how to share a result
    #[command(hide = true)]
    Upload(UploadArgs),
    /// Print a page of the manual, or list the pages
    Doc {
        /// A page, a command or a term
        #[arg(value_name = "SUBJECT")]
        subjects: Vec<String>,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command
    Man {
        /// The folder to write them into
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
            | Self::Summary { jobs, .. } => Some(&mut jobs.specs),
            _ => None,
        }
    }
}

impl Cli {
    /// The process's arguments, with the jobs of its job files. Exits on a syntax error or `--help`.
    pub fn read() -> Result<Self> {
        let matches =
            definition().get_matches_from(result_name::with_flag(Self::command(), env::args_os().collect()));
        help::refuse_stray_flags(&matches)?;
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
    /// A job, as `KIND[:KEY[=VALUE],...]...`
    #[arg(value_name = "JOB", value_parser = grammar::job_spec)]
    pub specs: Vec<JobSpec>,

    /// Take jobs from an argument file's job_specs, at this place in the list
    #[arg(short = 'f', long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
}

fn definition() -> clap::Command {
    help::tailored(Cli::command())
}
