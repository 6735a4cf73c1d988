//! What each benchmark needs of the machine.

use isobench_model::extension::WarningKind;
use isobench_model::spec::Kind;
use isobench_model::sysinfo::Requirement::{self, *};
use isobench_model::sysinfo::{Enforce, Missed};

use crate::Precondition;
use crate::error::ExperimentError;
use crate::session::Session;

const ALWAYS: [Requirement; 1] = [Controllers];
const SIZING: [Requirement; 4] = [MemShadowInodeProt, AnonBalance, SwapOnScratch, Swap];
/// What else resctl-bench requires, such as btrfs, is a caveat here.
const PROTECTION: [Requirement; 4] = [Freezer, IoCost, IoCostVer, NoCompositeStorage];
/// Settings that `passive=io` leaves to the user.
const IO_SETTINGS: [Requirement; 2] = [IoSched, NoWbt];

pub fn of(kind: Kind, enforce: Enforce) -> Vec<Requirement> {
    let io_settings: &[Requirement] = if enforce.io { &IO_SETTINGS } else { &[] };
    let mut needed = match kind {
        Kind::IocostTune | Kind::MergeInfo => Vec::new(),
        Kind::IocostParams => ALWAYS.to_vec(),
        Kind::HashdParams | Kind::Storage => [&ALWAYS[..], &SIZING].concat(),
        Kind::Protection | Kind::IocostQos => [&ALWAYS[..], &SIZING, &PROTECTION, io_settings].concat(),
    };
    needed.sort();
    needed
}

pub fn missed(session: &Session, needed: &[Requirement]) -> Missed {
    let mut missed = session.rig.machine().report.missed.clone();
    missed.retain(|requirement, _| needed.contains(requirement));
    missed
}

pub fn check(session: &mut Session, needed: &[Requirement]) -> Result<(), ExperimentError> {
    let reasons: Vec<String> = missed(session, needed)
        .iter()
        .map(|(requirement, reasons)| format!("{requirement:?}: {}", reasons.join("; ")))
        .collect();
    if !reasons.is_empty() && !session.options().force {
        return Err(Precondition::Requirements(reasons).into());
    }
    reasons.into_iter().for_each(|reason| session.recorder.warn(WarningKind::MissedRequirement, reason));
    Ok(())
}
