//! Leaves the workloads the profile's amount of memory, whatever the machine has.

use isobench_model::sample::Sample;
use isobench_model::sysinfo::{Enforce, MemorySizes};
use isobench_model::units::{Bytes, UnixTime};

use crate::error::BenchError;
use crate::rig::{Setup, Watchdog};
use crate::session::Session;
use crate::sizing;

/// Percent. The hog is meant to thrash, so only a standstill counts.
const KILL_PRESSURE: f64 = 90.0;

pub(crate) fn sizes(session: &Session) -> MemorySizes {
    let memory = session.profile().memory;
    let avail = session.options.available_memory;
    MemorySizes { profile: memory.gib, avail, share: memory.share, target: memory.target }
}

/// Finds the available memory unless it is known.
fn available(session: &mut Session) -> Result<Bytes, BenchError> {
    let memory = session.profile().memory;
    let available = match session.options.available_memory {
        Some(known) if known > session.machine.report.total_memory => {
            let total = session.machine.report.total_memory;
            return Err(BenchError::Unmet(format!(
                "{known} cannot be available on a machine with {total}; lower --mem-avail"
            )));
        }
        Some(known) => known,
        // A warm service shows the true figure as it starts, which saves the search.
        None if memory.search_available && !session.is_adaptive => {
            let setup = session.setup;
            // Searching all of a large machine would take files and swap of several times its size.
            let balloon = session.machine.available_memory - memory.whole();
            session.configure(Setup { enforce: Enforce::ONLY_CRITICAL, balloon, ..Setup::default() })?;
            let found = sizing::find_available_memory(session);
            session.setup = setup;
            balloon + found?
        }
        None => {
            session.memory_is_estimate = true;
            session.machine.available_memory
        }
    };
    session.options.available_memory = Some(available);
    if available < memory.share {
        let needed = memory.share;
        return Err(BenchError::Unmet(format!(
            "the profile needs {needed} of memory, but {available} is available"
        )));
    }
    Ok(available)
}

/// The kernel's estimate of available memory is cautious. Workloads that had to swap have shown
/// how much there really is.
pub(crate) fn correct_estimate(session: &mut Session, since: UnixTime) -> Result<(), BenchError> {
    let of_hog = |sample: &Sample, amount: Bytes| if sample.hog.is_some() { amount } else { Bytes(0) };
    let has_swapped = |sample: &&Sample| sample.workload.swap + of_hog(sample, sample.system.swap) > Bytes(0);
    let swapping = session.samples().iter().filter(|sample| sample.at >= since).filter(has_swapped);
    let peak = swapping.map(|sample| sample.workload.memory + of_hog(sample, sample.system.memory)).max();
    let (Some(peak), Some(estimate), true) =
        (peak, session.options.available_memory, session.memory_is_estimate)
    else {
        return Ok(());
    };
    let intended = estimate - session.setup.balloon;
    let available = session.setup.balloon + peak;
    (session.options.available_memory, session.memory_is_estimate) = (Some(available), false);
    session.configure(Setup { balloon: available - intended, ..session.setup })
}

/// No protection and no watchdog: the service is alone, and is meant to be pushed too far.
pub(crate) fn prepare_for_sizing(session: &mut Session) -> Result<(), BenchError> {
    let balloon = available(session)? - session.profile().memory.target;
    session.step("setting up memory and iocost");
    session.configure(Setup { balloon, protected: Bytes(0), watchdog: None, ..session.setup })
}

pub(crate) fn prepare_for_hog(session: &mut Session) -> Result<(), BenchError> {
    let memory = session.profile().memory;
    let balloon = available(session)? - memory.share;
    let watchdog =
        Some(Watchdog { pressure: KILL_PRESSURE, seconds: session.profile().protection.watchdog_seconds });
    session.configure(Setup { balloon, protected: memory.protected, watchdog, ..session.setup })
}
