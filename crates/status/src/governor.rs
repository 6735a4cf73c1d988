//! The governor's report on a disk, in words and as a mistake.

use isobench_daemon::{DiskReport, State};
use isobench_deploy::daemon::UNIT;
use isobench_document::Unit;
use isobench_governor::{Kind as IoKind, Mode, OPEN};
use isobench_model::units::UnixTime;

use crate::mistake::{Kind, Mistake, Reach, Verdict, mistake};
use crate::snapshot::{DiskReading, Snapshot};

/// The decisions that `status` prints. `--json` has more.
const MOST_DECISIONS: usize = 3;

/// What the governor does now, in one sentence.
pub fn doing(report: &DiskReport) -> String {
    let target = report.target.map(|target| format!(", to keep IOs under {}", Unit::Seconds.show(target.0)));
    match (report.state, report.mode) {
        (State::Stopped, _) => "The governor has stopped.".to_owned(),
        (State::Silent, _) => "The governor does not answer.".to_owned(),
        (State::StandingAside, _) => "The governor stands aside for a run of isobench.".to_owned(),
        (_, Mode::Learning) => {
            "The governor holds nobody back until it has seen a neighbour fill the disk.".to_owned()
        }
        (_, Mode::Open) => "The governor holds nobody back, since nobody competes.".to_owned(),
        (_, Mode::Guarding) => format!("The governor holds neighbours back{}.", target.unwrap_or_default()),
        (_, Mode::Probing) => "The governor tries whether the disk can do more.".to_owned(),
    }
}

/// The kinds of IO that are among the `measured` ones, or those that are not. There may be none.
pub fn listed(measured: &[IoKind], is_measured: bool) -> Option<String> {
    let kinds = IoKind::ALL.into_iter().filter(|kind| measured.contains(kind) == is_measured);
    Some(kinds.map(|kind| kind.to_string().replace('-', " ")).collect::<Vec<_>>().join(", "))
        .filter(|list| !list.is_empty())
}

/// What the governor has learned and how sure it is, as labels with their texts.
pub fn knowledge(report: &DiskReport) -> Vec<(&'static str, String)> {
    let Some(model) = report.learned else { return Vec::new() };
    let list = |is_measured| listed(&report.measured, is_measured);
    let parts = [
        list(true).map(|list| format!("It has measured {list}.")),
        list(false).map(|list| {
            format!("It estimates {list}, and measures them if a neighbour fills the disk with them.")
        }),
    ];
    vec![("Model", model.to_string()), ("Knows", parts.into_iter().flatten().collect::<Vec<_>>().join(" "))]
}

/// The latest decisions, each with how long ago it was.
pub fn decisions(report: &DiskReport) -> impl DoubleEndedIterator<Item = String> {
    let now = UnixTime(std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    let latest = &report.decisions[report.decisions.len().saturating_sub(MOST_DECISIONS)..];
    latest.iter().map(move |logged| match now.seconds_since(logged.time) {
        seconds @ ..120 => format!("{seconds} s ago: {}", logged.text),
        seconds @ ..7200 => format!("{} min ago: {}", seconds / 60, logged.text),
        seconds => format!("{} h ago: {}", seconds / 3600, logged.text),
    })
}

pub(crate) fn find(machine: &Snapshot, reading: &DiskReading) -> Option<Mistake> {
    let (name, report) = (&reading.disk.name, reading.governor.as_ref());
    let runs = machine.deployed.as_ref().is_ok_and(|deployed| deployed.runs_daemon);
    let (cause, fix) = match report.map(|report| (report.state, &report.error)) {
        _ if !reading.is_governed() => return None,
        _ if !runs => ("does not run".to_owned(), machine.again()),
        Some((State::Running | State::StandingAside, None)) => return None,
        Some((State::Running | State::StandingAside, Some(error))) => {
            (format!("fails ({error})"), format!("journalctl -u {UNIT}"))
        }
        _ => ("does not answer".to_owned(), format!("sudo systemctl restart {UNIT}")),
    };
    let is_fixed = reading.iocost.active().is_some_and(|params| params.model != OPEN);
    let (left, verdict) = match is_fixed {
        true => ("keeps a fixed model, and no longer follows the disk", Verdict::AtRisk),
        false => ("holds nobody back", Verdict::NotProtected),
    };
    let text = format!("the governor {cause}, so iocost on {name} {left}");
    Some(Mistake { verdict, ..mistake(Kind::GovernorDown, Reach::Disk(name.clone()), text, fix) })
}

/// Why a governor that runs cannot be said to protect anything yet.
pub(crate) fn doubt(reading: &DiskReading) -> Option<String> {
    let (name, report) = (&reading.disk.name, reading.governor.as_ref()?);
    if report.state == State::StandingAside {
        Some(format!(
            "the governor stands aside while a run of isobench has {name}; if that run was killed, the next one cleans up"
        ))
    } else if report.at_floor {
        Some(format!(
            "{name} is slow however far the governor holds the neighbours back; `isobench why` says what it waits for"
        ))
    } else {
        (report.mode == Mode::Learning).then(|| format!("the governor has yet to see a neighbour fill {name}. If one does so now, look again in half a minute"))
    }
}
