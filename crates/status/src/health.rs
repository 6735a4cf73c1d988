//! The verdict on each service, which `status`, `top` and the metrics share.

use isobench_deploy::{Control, Lifetime};
use isobench_model::control::IoControl;
use isobench_model::iocost::Setting;
use serde::Serialize;

use crate::activity::Activity;
use crate::mistake::{Kind, Mistake, Reach, Verdict};
use crate::mistakes::{self, Database};
use crate::service::Service;
use crate::snapshot::{DiskReading, Snapshot};
use crate::table::percent;
use crate::{coverage, governor, outcomes};

/// The most mistakes of one kind that are listed, so that a report stays short on any machine.
const MOST_LISTED: usize = 10;

#[derive(Serialize)]
pub struct Health {
    /// The worst verdict comes first.
    pub services: Vec<ServiceHealth>,
    pub mistakes: Vec<Mistake>,
    /// The units that yield to everything, if no service is named.
    #[serde(skip)]
    pub(crate) yielding: Vec<String>,
    /// How long the set-up of `protect` lasts, if there is one.
    #[serde(skip)]
    pub(crate) lifetime: Option<Lifetime>,
    /// Whether a followed target lacks settings, as it does for its first second.
    #[serde(skip)]
    is_catching_up: bool,
}

#[derive(Serialize)]
pub struct ServiceHealth {
    pub service: String,
    pub cgroup: String,
    pub verdict: Verdict,
    pub reason: String,
    pub fix: Option<String>,
}

impl Health {
    /// `activity` has to end at `machine`.
    pub fn of(machine: &Snapshot, activity: &Activity, database: Database<'_>) -> Self {
        let services = Service::all_on(machine);
        let mut mistakes = mistakes::find(machine, database);
        // Whatever the database or the kernel says of a disk that has iocost off has the better fix.
        let is_explained = mistakes
            .iter()
            .any(|found| [Kind::NoIocost, Kind::IocostOff, Kind::Unreadable].contains(&found.kind));
        mistakes.extend(
            coverage::find(machine, activity, &services)
                .into_iter()
                .filter(|found| found.kind != Kind::Unenforced || !is_explained),
        );
        // Parameters cannot be blamed for a bad outcome until the settings beside them are right again.
        let drift = mistakes.iter().find(|found| {
            [Kind::Drifted, Kind::WeightDrifted, Kind::Bfq, Kind::VrateOutOfBounds].contains(&found.kind)
        });
        let mend_first = drift.map(|found| found.fix.clone());
        for mut found in outcomes::find(machine, activity, &services) {
            if let (Kind::Starved | Kind::ModelTooHigh, Some(fix)) = (found.kind, &mend_first) {
                found.fix.clone_from(fix);
            }
            mistakes.push(found);
        }

        let (mut verdicts, mut stalls) = (Vec::new(), Vec::new());
        for service in &services {
            let reaching = mistakes.iter().filter(|found| reaches(found, service, machine));
            let stall =
                outcomes::stalled(service, machine, activity).filter(|_| reaching.clone().next().is_none());
            let (verdict, reason, fix) =
                match reaching.rev().max_by_key(|found| found.verdict).or(stall.as_ref()) {
                    Some(Mistake { verdict, text, fix, .. }) => (*verdict, text.clone(), Some(fix.clone())),
                    None => without_mistake(service, machine, activity),
                };
            verdicts.push(ServiceHealth {
                service: service.name().to_owned(),
                cgroup: service.path.clone(),
                verdict,
                reason,
                fix,
            });
            stalls.extend(stall);
        }
        verdicts.sort_by_key(|each| std::cmp::Reverse(each.verdict));
        let mut listed: Vec<Mistake> = Vec::new();
        for found in mistakes.into_iter().chain(stalls) {
            let alike = || listed.iter().filter(|other| other.kind == found.kind);
            if alike().count() < MOST_LISTED && alike().all(|other| other.text != found.text) {
                listed.push(found);
            }
        }
        let request = machine
            .protection()
            .map(|protection| &protection.request)
            .filter(|request| request.services.is_empty());
        let yielding = request
            .iter()
            .flat_map(|request| &request.background)
            .map(|unit| unit.name().to_owned())
            .collect();
        let follows = machine.protection().is_some_and(|protection| protection.request.follows());
        let is_catching_up = follows
            && listed.iter().any(|found| {
                [Kind::WeightDrifted, Kind::Drifted, Kind::CappedMemoryLow].contains(&found.kind)
            });
        let mut policies = machine.disks.iter().filter_map(|reading| reading.policy.as_ref());
        let lapses = policies.any(|policy| !policy.outlasts_boot());
        let lifetime = machine
            .protection()
            .map(|protection| if lapses { Lifetime::ThisBoot } else { protection.lifetime });
        Self { services: verdicts, mistakes: listed, yielding, lifetime, is_catching_up }
    }

    /// Whether a longer reading could clear any of the mistakes.
    pub fn may_be_a_burst(&self) -> bool {
        self.is_catching_up || self.mistakes.iter().any(|found| Kind::OF_RATES.contains(&found.kind))
    }
}

/// A service that has used no disk yet may come to use any.
fn reaches(found: &Mistake, service: &Service, machine: &Snapshot) -> bool {
    let used = || machine.all_disks().filter(|reading| service.uses(reading, machine));
    match &found.reach {
        Reach::All => true,
        Reach::Disk(name) => {
            used().any(|reading| reading.disk.name == *name)
                || used().all(|reading| service.control_on(reading, machine).is_none())
        }
        Reach::Cgroup(path) => service.lies_in(path),
    }
}

/// "Protected" needs evidence, and not just the lack of a mistake.
fn without_mistake(
    service: &Service,
    machine: &Snapshot,
    activity: &Activity,
) -> (Verdict, String, Option<String>) {
    let unknown = |reason: &str| (Verdict::CannotTell, reason.to_owned(), None);
    let Some(index) = service.index else {
        return unknown("it does not run");
    };
    let used: Vec<&DiskReading> =
        machine.disks.iter().filter(|reading| service.uses(reading, machine)).collect();
    let controls: Vec<String> = used
        .iter()
        .filter_map(|reading| {
            Some(format!("{} on {}", service.control_on(reading, machine)?, reading.disk.name))
        })
        .collect();
    let has_control = |control| {
        used.iter().any(|reading| reading.policy.as_ref().is_some_and(|policy| policy.control == control))
    };
    let stall = activity.stall(index);
    let wait = activity.disks.iter().filter_map(|disk| outcomes::wait_of(service, disk)).reduce(f64::max);
    if controls.is_empty() && has_control(Control::Other(IoControl::None)) {
        return unknown("it has its weights, but no IO control was deployed to enforce them");
    } else if controls.is_empty() {
        return unknown("it has its settings, but has done no IO yet on a disk where they count");
    } else if let Some(doubt) = used.iter().find_map(|reading| governor::doubt(reading)) {
        return unknown(&doubt);
    } else if used.iter().any(|reading| {
        reading
            .iocost
            .setting()
            .is_some_and(|setting| matches!(setting, Setting::Auto | Setting::AutoModel(_)))
    }) {
        return unknown(
            "iocost has the kernel's own model, which is a guess for any disk and promises no isolation",
        );
    } else if stall.or(wait).is_none() && used.iter().any(|reading| service.ios_on(reading, machine) > 0) {
        return unknown(
            "its settings are in force, but there is no figure for its stalls; it has just begun, or the kernel needs psi=1",
        );
    }
    let figures = [
        stall.map(|stall| format!("stalls on IO {}", percent(Some(stall)))),
        wait.map(|wait| format!("waits for iocost {}", percent(Some(wait)))),
    ];
    let figures: Vec<String> = figures.into_iter().flatten().collect();
    let outcome = if figures.is_empty() {
        "is idle".to_owned()
    } else {
        format!("{} of the time", figures.join(" and "))
    };
    (Verdict::Protected, format!("it is favoured by {}, and {outcome}", controls.join(" and ")), None)
}
