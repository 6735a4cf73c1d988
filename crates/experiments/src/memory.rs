//! Leaves the workloads the profile's amount of memory, whatever the machine has.

use isobench_model::event::Step;
use isobench_model::profile::{MemoryProfile, Profile};
use isobench_model::scenario::{Hog, Setup, Watchdog};
use isobench_model::sysinfo::{Enforce, MemorySizes};
use isobench_model::units::Bytes;

use crate::error::ExperimentError;
use crate::session::{AvailableMemory, Session};
use crate::{Precondition, sizing};

/// The memory pressure, in percent, that kills. The hog is meant to thrash, so only a standstill counts.
const KILL_PRESSURE: f64 = 90.0;
/// A leak would fill the workloads' memory in this many seconds, which is faster than a disk can swap.
const LEAK_SECONDS: f64 = 4.0;
/// The heap's share of the protected memory, which also has to hold the service's threads and page tables.
const HEAP_SHARE: f64 = 0.75;

/// The hog of `try` and `tour`.
pub fn leak(memory: MemoryProfile) -> Hog {
    Hog { rate: memory.share.scaled(LEAK_SECONDS.recip()), swap_limit: memory.share.scaled(0.5) }
}

/// MGLRU does not keep to `memory.low`, so `protect` bounds the background's memory there. The hog is bounded alike.
pub(crate) fn leak_limit(profile: &Profile) -> Option<Bytes> {
    profile.keeps_mglru.then(|| MemoryProfile::leak_limit(profile.memory.share))
}

pub fn heap_beside_leak(memory: MemoryProfile) -> Bytes {
    memory.protected.scaled(HEAP_SHARE)
}

pub fn sizes(session: &Session) -> MemorySizes {
    let memory = session.profile().memory;
    let avail = session.available.map(AvailableMemory::size);
    MemorySizes { profile: memory.gib, avail, share: memory.share, target: memory.target }
}

/// Finds the available memory unless it is known.
fn available(session: &mut Session) -> Result<Bytes, ExperimentError> {
    let (memory, machine) = (session.profile().memory, session.rig.machine());
    let available = match (session.available, machine.report.total_memory) {
        (Some(known), total) if known.size() > total => {
            return Err(Precondition::MoreThanTotal { claimed: known.size(), total }.into());
        }
        (Some(known), _) => known,
        (None, _) if memory.search_available && !session.takes_shortcuts() => {
            // Searching all of a large machine would take files and swap of several times its size.
            let balloon = machine.available_memory - memory.whole();
            session.configure(Setup { enforce: Enforce::ONLY_CRITICAL, balloon, ..Setup::default() })?;
            AvailableMemory::Known(balloon + sizing::find_available_memory(session)?)
        }
        (None, _) => AvailableMemory::Estimated(machine.available_memory),
    };
    match session.available.insert(available).size() {
        available if available < memory.share => {
            Err(Precondition::TooLittleMemory { needed: memory.share, available }.into())
        }
        available => Ok(available),
    }
}

/// Sizing has no protection and no watchdog: the service is alone, and is meant to be pushed too far.
pub(crate) fn prepare_for_sizing(session: &mut Session, setup: Setup) -> Result<(), ExperimentError> {
    let balloon = available(session)? - session.profile().memory.target;
    session.recorder.step(Step::SettingUp);
    session.configure(Setup { balloon, protected: Bytes(0), leak_limit: None, watchdog: None, ..setup })
}

pub(crate) fn balloon_beside_hog(session: &mut Session) -> Result<Bytes, ExperimentError> {
    Ok(available(session)? - session.profile().memory.share)
}

pub(crate) fn prepare_for_hog(session: &mut Session, setup: Setup) -> Result<(), ExperimentError> {
    let memory = session.profile().memory;
    let balloon = balloon_beside_hog(session)?;
    let watchdog =
        Some(Watchdog { pressure: KILL_PRESSURE, seconds: session.profile().protection.watchdog_seconds });
    let leak_limit = leak_limit(session.profile());
    session.configure(Setup { balloon, protected: memory.protected, leak_limit, watchdog, ..setup })
}
