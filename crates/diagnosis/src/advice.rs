//! The one command that would help a victim, or why none of ours will.

use isobench_report::quoted;
use isobench_telemetry::cgroup_tree::DEFAULT_WEIGHT;

use crate::finding::{Cause, Finding, Resource};
use crate::observation::{Limit, LimitKind, Observation, Tally};
use crate::party::Party;

pub(crate) struct Advice {
    pub text: String,
    pub command: Option<String>,
}

const NONE: &str = "No command of isobench will help";

fn io_weight(tally: &Tally) -> u32 {
    tally.counters.as_ref().and_then(|counters| counters.io_weight).unwrap_or(DEFAULT_WEIGHT)
}

pub(crate) fn is_meant_to_wait(tally: &Tally, finding: &Finding) -> bool {
    [Cause::Iocost, Cause::IoMax].contains(&finding.cause) && io_weight(tally) < DEFAULT_WEIGHT
}

impl Advice {
    fn saying(text: impl Into<String>) -> Self {
        Self { text: text.into(), command: None }
    }

    fn running(text: impl Into<String>, command: impl Into<String>) -> Self {
        Self { text: text.into(), command: Some(command.into()) }
    }

    pub fn of(
        victim: &Party,
        tally: &Tally,
        finding: &Finding,
        seen: &Observation,
        has_set_up: bool,
    ) -> Self {
        let weight = io_weight(tally);
        let culprit = finding.culprits.first();
        match (finding.cause, &finding.limit) {
            _ if is_meant_to_wait(tally, finding) => {
                Self::saying("It has a low IO weight, so it is meant to wait, and nothing needs doing.")
            }
            (_, Some(limit)) => Self::lifting(limit),
            (Cause::OwnLoad, _) => Self::saying(match finding.resource {
                Resource::Memory { .. } => format!("{NONE}: it needs more memory, or has a leak."),
                Resource::Cpu => format!("{NONE}: it needs more CPUs, or less work."),
                _ => format!("{NONE}: it needs a faster disk, or less IO."),
            }),
            (Cause::Iocost, _) if culprit.is_none() => Self::running(
                "Nobody competes, so the disk's parameters may be too low. This checks them:",
                "isobench status",
            ),
            _ if !seen.is_privileged && culprit.is_none() => Self::running(
                "With root, it sees what each thread waits for, and each process's IO:",
                "sudo isobench why",
            ),
            (Cause::Unknown, _) => Self::saying(format!("{NONE}, since the cause is not known.")),
            _ if weight > DEFAULT_WEIGHT
                && has_set_up
                && culprit.is_none_or(|culprit| is_lowered(culprit.party.as_ref(), seen)) =>
            {
                Self::running(
                    "It is put first already, which does not remove every wait. This checks the protection:",
                    "isobench status",
                )
            }
            _ => {
                match (victim.target(), culprit.map(|culprit| culprit.party.as_ref().and_then(Party::target)))
                {
                    (_, Some(None)) => {
                        Self::saying(format!("{NONE}, since what causes it is in the root cgroup."))
                    }
                    (None, _) => Self::saying(format!("{NONE} while it runs in the root cgroup.")),
                    (Some(unit), Some(Some(other))) if unit == other => Self::saying(format!(
                        "No weight helps while both run in {unit}; start the one that can wait with `isobench nice`."
                    )),
                    (Some(unit), other) => {
                        Self::protecting(&unit, other.flatten().as_deref(), finding.cause, has_set_up)
                    }
                }
            }
        }
    }

    fn protecting(unit: &str, background: Option<&str>, cause: Cause, has_set_up: bool) -> Self {
        let short = |unit: &str| quoted(unit.strip_suffix(".service").unwrap_or(unit));
        let what = match cause {
            Cause::Memory => format!("keeps the memory of {unit}"),
            Cause::Cpu => format!("puts {unit} first for the CPU and the disk"),
            _ => format!("puts {unit} first for the disk"),
        };
        Self::running(
            format!("This {what}, and restarts nothing:"),
            format!(
                "sudo isobench protect{} --service {}{}",
                if has_set_up { " --add" } else { " --adapt" },
                short(unit),
                background.map(|unit| format!(" --background {}", short(unit))).unwrap_or_default()
            ),
        )
    }

    fn lifting(Limit { cgroup, kind }: &Limit) -> Self {
        let (setting, file) = match kind {
            LimitKind::IoMax { key, .. } => (lifting_io_max(key), "io.max"),
            LimitKind::CpuQuota(_) => ("CPUQuota=", "cpu.max"),
            LimitKind::Memory => ("MemoryHigh=infinity MemoryMax=infinity", "memory.high and memory.max"),
        };
        let (slices, name) = cgroup.rsplit_once('/').unwrap_or((".slice", cgroup));
        match slices.split('/').all(|slice| slice.ends_with(".slice")) && name.contains('.') {
            true => Self::running(
                format!("{NONE}, since somebody set that limit. This lifts it:"),
                format!("sudo systemctl set-property {} {setting}", quoted(name)),
            ),
            false => Self::saying(format!(
                "{NONE}; raise that limit where it was set. It is in {file} of /sys/fs/cgroup/{cgroup}."
            )),
        }
    }
}

fn is_lowered(party: Option<&Party>, seen: &Observation) -> bool {
    party
        .and_then(|party| seen.parties.get(party)?.counters.as_ref()?.io_weight)
        .is_some_and(|weight| weight < DEFAULT_WEIGHT)
}

/// The assignment by which systemd lifts one key of `io.max`.
pub fn lifting_io_max(key: &str) -> &'static str {
    match key {
        "rbps" => "IOReadBandwidthMax=",
        "wbps" => "IOWriteBandwidthMax=",
        "riops" => "IOReadIOPSMax=",
        _ => "IOWriteIOPSMax=",
    }
}
