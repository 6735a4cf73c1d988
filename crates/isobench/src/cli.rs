//! The command line's definition.

use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand, ValueEnum};
use isobench_lab::Accel;
use isobench_results::lab_disk::LabDisk;
use isobench_results::parse;
use isobench_results::spec::JobSpec;
use isobench_results::units::Bytes;

pub const RIG_SUBCOMMAND: &str = "rig";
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

Examples:
  isobench --lab -r disk.json run iocost-params
  isobench --lab -r disk.json run iocost-qos::vrate=80:vrate=40
  isobench --lab -r disk.json run protection::scenario=mem-hog,load=0.8";

/// Finds the iocost parameters that best protect a latency-sensitive service from a noisy neighbour.
#[derive(Debug, Parser)]
#[command(name = "isobench", version, after_help = "Start with: isobench demo --lab")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// The result file; compressed if its name ends in .gz
    #[arg(short, long, global = true, value_name = "FILE")]
    pub result: Option<PathBuf>,

    /// Print one JSON document instead of text
    #[arg(long, global = true)]
    pub json: bool,

    /// How solutions are worked out; classic gives resctl-bench's numbers
    #[arg(long, global = true, value_enum, default_value_t = Solver::Classic)]
    pub solver: Solver,

    /// Shorter windows, fewer vrates and loops
    #[arg(long, global = true)]
    pub quick: bool,

    /// Log each step and trial; twice, each second too
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,

    /// Where committed parameters are kept [default: ~/.local/state/isobench/lab]
    #[arg(short, long, value_name = "DIR")]
    pub dir: Option<PathBuf>,

    /// The memory available to workloads [default: estimated]
    #[arg(short, long, value_name = "SIZE", value_parser = parse::size)]
    pub mem_avail: Option<Bytes>,

    /// Measure despite missed requirements
    #[arg(long)]
    pub force: bool,

    /// Measure an emulated disk in a QEMU guest
    #[arg(long, global = true, help_heading = LAB)]
    pub lab: bool,

    /// The emulated disk's limits [default: iops=600,bps=10M]
    #[arg(long, global = true, help_heading = LAB, value_name = "iops=N,bps=SIZE")]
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
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Measure the disk, and print its iocost parameters and what to do next
    Tune,
    /// Run a service beside a memory hog with iocost off, then on
    Demo,
    /// Run benchmarks and print their summaries
    #[command(after_help = JOB_HELP)]
    Run {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<JobSpec>,
    },
    /// Work out an iocost-tune job's solutions again from its stored points
    Solve {
        #[arg(required = true, value_name = "JOB")]
        jobs: Vec<JobSpec>,
    },
    /// Print the stored jobs of the given kinds and ids, or all of them
    Summary {
        #[arg(value_name = "JOB")]
        jobs: Vec<JobSpec>,
    },
    #[command(hide = true, name = RIG_SUBCOMMAND)]
    Rig,
    #[command(hide = true, name = isobench_rig::worker::SUBCOMMAND)]
    Workload { order: String },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Solver {
    Classic,
}

/// A mistake on the command line, which exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

impl Cli {
    pub fn required_result(&self) -> Result<&Path, UsageError> {
        self.result
            .as_deref()
            .ok_or_else(|| UsageError("this command needs a result file; name one with -r FILE".to_owned()))
    }
}
