//! Storing a sweep as it goes, and taking a stored one up again.

use isobench_model::iocost::IocostParams;
use isobench_model::records::{QosRecord, QosRun};

use super::probe::announce;
use crate::{ExperimentError, Precondition, Session};

/// Stores the record so far.
pub type Checkpoint<'a> = &'a mut dyn FnMut(&mut Session, &QosRecord) -> Result<(), ExperimentError>;

pub(super) fn store_warnings(session: &mut Session, record: &mut QosRecord) {
    if let Some(extension) = &mut record.extension {
        extension.warnings.append(session.recorder.warnings());
    }
}

/// Returns the earlier probes, and hands their warnings on to the session.
pub(super) fn take_over(
    session: &mut Session,
    earlier: QosRecord,
    base: IocostParams,
) -> Result<Vec<QosRun>, ExperimentError> {
    let earlier_base = earlier.base();
    let finished: Vec<QosRun> = earlier.runs.into_iter().flatten().chain(earlier.inc_runs).collect();
    if finished.is_empty() {
        return Ok(finished);
    }
    if earlier_base != base {
        return Err(Precondition::ProbesOfOtherBase.into());
    }
    let mut warnings = earlier.extension.map(|extension| extension.warnings).unwrap_or_default();
    warnings.retain(|warning| !session.options().caveats.contains(warning));
    session.recorder.warnings().extend(warnings);
    for run in &finished {
        announce(session, run)?;
    }
    Ok(finished)
}
