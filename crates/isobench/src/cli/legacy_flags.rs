//! The flags that resctl-bench takes before its subcommand.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use isobench_experiments::Overrides;
use isobench_host::MemProfile;
use isobench_model::iocost::QosOverride;
use isobench_model::parse::{self, BadValue};
use isobench_model::spec::{self, SpecError};
use isobench_model::units::{Bytes, Seconds};
use isobench_resctl::grammar;

#[derive(Debug, Args)]
pub struct LegacyFlags {
    /// The work directory, whose disk is measured [default: /var/lib/isobench]
    #[arg(short, long, global = true, value_name = "DIR")]
    pub dir: Option<PathBuf>,

    /// The disk, such as nvme0n1 [default: detected]
    #[arg(short = 'D', long, global = true, value_name = "DEVICE")]
    pub dev: Option<String>,

    /// The memory in GiB to size a host's workloads for, a power of two, or off [default: 16, or the most that fits]
    #[arg(short = 'M', long, global = true, value_name = "GIB", value_parser = mem_profile)]
    pub mem_profile: Option<MemProfile>,

    /// The memory available to workloads [default: estimated]
    #[arg(short, long, value_name = "SIZE", value_parser = parse::size)]
    pub mem_avail: Option<Bytes>,

    /// The part of the service's memory that is left unprotected [default: 25%]
    #[arg(long, value_name = "FRACTION", value_parser = margin)]
    pub mem_margin: Option<f64>,

    /// The service's footprint in protection jobs, instead of the one found
    #[arg(long, value_name = "SIZE", value_parser = footprint)]
    pub hashd_size: Option<Bytes>,

    /// The service's CPU load in protection jobs [default: keep]
    #[arg(long, value_enum, ignore_case = true, value_name = "LOAD")]
    pub hashd_cpu_load: Option<CpuLoad>,

    /// Use the host's live iocost model and QoS instead of measuring them
    #[arg(long)]
    pub iocost_from_sys: bool,

    /// Changes to the base QoS: rpct, rlat, wpct, wlat, min, max or vrate
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = qos_changes)]
    pub iocost_qos: Option<QosChanges>,

    /// vm.swappiness while measuring, 0 to 200 [default: as found]
    #[arg(long, value_name = "N", value_parser = swappiness)]
    pub swappiness: Option<u32>,

    /// The same as --quick
    #[arg(long, hide = true)]
    pub test: bool,

    /// No benchmark builds a kernel
    #[arg(short, long, hide = true, value_name = "TARBALL")]
    pub linux: Option<String>,

    /// Samples are kept in the result file
    #[arg(short = 'R', long, hide = true, value_name = "SECONDS", value_parser = parse::duration)]
    pub rep_retention: Option<Seconds>,

    /// Samples are kept in the result file
    #[arg(long, hide = true)]
    pub keep_reports: bool,

    /// Samples are kept in the result file
    #[arg(long, hide = true)]
    pub clear_reports: bool,

    /// Workloads are not systemd units
    #[arg(long, hide = true, value_name = "DURATION", value_parser = parse::duration)]
    pub systemd_timeout: Option<Seconds>,

    /// The kernel's version decides
    #[arg(long, hide = true)]
    pub force_shadow_inode_prot_test: bool,

    /// The kernel's version decides
    #[arg(long, hide = true)]
    pub skip_shadow_inode_prot_test: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum CpuLoad {
    Keep,
    Fake,
    Real,
}

#[derive(Clone, Debug)]
pub struct QosChanges {
    pub changes: QosOverride,
    /// Unknown keys are ignored, as they are in resctl-bench.
    unknown_keys: Vec<String>,
}

impl LegacyFlags {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            footprint: self.hashd_size,
            fake_cpu_load: match self.hashd_cpu_load {
                None | Some(CpuLoad::Keep) => None,
                Some(CpuLoad::Fake) => Some(true),
                Some(CpuLoad::Real) => Some(false),
            },
            qos: self.iocost_qos.as_ref().map(|qos| qos.changes).unwrap_or_default(),
            swappiness: self.swappiness,
        }
    }

    /// A line for each flag that was given and means nothing here.
    pub fn notices(&self, lab: bool) -> Vec<String> {
        let no_reports = "a result file holds its own samples, and there are no report files";
        let no_inode_test = "the kernel's version decides whether it protects shadow inodes";
        let flags = [
            (self.linux.is_some(), "--linux", "no benchmark builds a kernel"),
            (self.rep_retention.is_some(), "--rep-retention", no_reports),
            (self.keep_reports, "--keep-reports", no_reports),
            (self.clear_reports, "--clear-reports", no_reports),
            (self.systemd_timeout.is_some(), "--systemd-timeout", "workloads are not systemd units"),
            (self.force_shadow_inode_prot_test, "--force-shadow-inode-prot-test", no_inode_test),
            (self.skip_shadow_inode_prot_test, "--skip-shadow-inode-prot-test", no_inode_test),
            (lab && self.dev.is_some(), "--dev", "the lab has a disk of its own"),
            (lab && self.mem_profile.is_some(), "--mem-profile", "the lab has memory sizes of its own"),
            (lab && self.iocost_from_sys, "--iocost-from-sys", "the lab boots with iocost off"),
        ];
        let given = flags.into_iter().filter(|(is_given, ..)| *is_given);
        let unknown_keys = self.iocost_qos.iter().flat_map(|qos| &qos.unknown_keys);
        (given.map(|(_, flag, why)| format!("{flag} has no effect: {why}")))
            .chain(
                unknown_keys
                    .map(|key| format!("{key:?} in --iocost-qos has no effect: a QoS has no such key")),
            )
            .collect()
    }
}

pub fn mem_profile(text: &str) -> Result<MemProfile, BadValue> {
    let in_gib =
        |size: Bytes| u32::try_from(size.0 >> 30).ok().filter(|gib| Bytes::gib((*gib).into()) == size);
    match text.trim().parse::<u32>().ok().or_else(|| parse::size(text).ok().and_then(in_gib)) {
        _ if text.trim().eq_ignore_ascii_case("off") => Ok(MemProfile::Off),
        Some(gib) if gib.is_power_of_two() => Ok(MemProfile::Gib(gib)),
        _ => Err(BadValue::new(text, "a power of two in GiB, such as 16 or 16G, or off")),
    }
}

pub fn margin(text: &str) -> Result<f64, BadValue> {
    let margin = parse::fraction(text).ok().filter(|margin| *margin < 1.0);
    margin.ok_or_else(|| BadValue::new(text, "a fraction under 1, such as 0.25 or 25%"))
}

pub fn footprint(text: &str) -> Result<Bytes, BadValue> {
    Some(parse::size(text)?)
        .filter(|size| *size >= Bytes::mib(1))
        .ok_or_else(|| BadValue::new(text, "1M or more"))
}

pub fn swappiness(text: &str) -> Result<u32, BadValue> {
    parse::count_within(0, 200)(text)
}

pub fn qos_changes(text: &str) -> Result<QosChanges, SpecError> {
    let (mut group, mut unknown_keys) = (spec::parse_group(text), Vec::new());
    loop {
        match grammar::qos_override(&group) {
            Err(SpecError::UnknownProperty { key, .. }) => {
                group.remove(&key);
                unknown_keys.push(key);
            }
            outcome => return outcome.map(|changes| QosChanges { changes, unknown_keys }),
        }
    }
}
