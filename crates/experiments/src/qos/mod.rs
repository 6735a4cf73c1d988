//! `iocost-qos`: sizing and protection at each of several QoS settings.

pub mod adaptive;
mod probe;
pub mod probes;
mod resume;

use isobench_model::event::{Notice, Phase};
use isobench_model::extension::{Extension, WarningKind};
use isobench_model::iocost::{IocostParams, QosOverride};
use isobench_model::profile::Profile;
use isobench_model::records::{QosRecord, QosRun};
use isobench_model::units::Seconds;

use self::probe::probe;
pub use self::probe::{DEFAULT_RETRIES, ProbeProps};
pub use self::resume::Checkpoint;
use self::resume::{store_warnings, take_over};
use crate::error::ExperimentError;
use crate::protection::{Goal, HogScenario};
use crate::qos::probes::ProbeList;
use crate::session::Session;

#[derive(Clone, Debug)]
pub struct QosProps {
    pub probes: ProbeList,
    pub each: ProbeProps,
    pub allow_fail: bool,
    pub ignore_floor: bool,
}

impl QosProps {
    pub fn estimate(&self, profile: &Profile) -> Seconds {
        Seconds(self.probes.overrides(None).iter().map(|change| self.each.estimate(change, profile)).sum())
    }
}

/// Takes over the probes of `earlier` that are still wanted, and hands the record so far to
/// `checkpoint` before each probe that it has to measure.
pub fn measure(
    session: &mut Session,
    props: &QosProps,
    base: IocostParams,
    earlier: Option<QosRecord>,
    checkpoint: Checkpoint<'_>,
) -> Result<QosRecord, ExperimentError> {
    let profile = session.profile().clone();
    let shift = props
        .probes
        .shift(earlier.as_ref().and_then(|record| record.dither_dist), session.options().dither_draw);
    let floor = if props.ignore_floor { 0.0 } else { probes::vrate_floor(&base.model, &profile.sweep) };
    let listed: Vec<Option<QosOverride>> =
        props.probes.overrides(shift).into_iter().map(|change| probes::above_floor(change, floor)).collect();
    let mut record = QosRecord {
        dither_dist: shift,
        ..QosRecord::new(base, Extension::new(session.options().origin.clone()))
    };
    let fresh_warnings = session.recorder.warnings().len();
    let mut finished =
        earlier.map(|earlier| take_over(session, earlier, base)).transpose()?.unwrap_or_default();
    let mut runs: Vec<Option<QosRun>> = listed
        .iter()
        .map(|change| Some(finished.remove(finished.iter().position(|run| Some(run.ovr) == *change)?)))
        .collect();
    match runs.iter().flatten().count() {
        0 => session.recorder.warnings().truncate(fresh_warnings),
        kept => session.recorder.notice(Notice::Resuming { measured: kept, count: listed.len() }),
    }
    let skipped = listed.iter().filter(|change| change.is_none()).count();
    if skipped > 0 {
        session.recorder.notice(Notice::Skipping { count: skipped, floor });
    }

    let pending: Vec<(usize, QosOverride)> = listed
        .iter()
        .enumerate()
        .filter(|(index, _)| runs[*index].is_none())
        .filter_map(|(index, change)| Some((index, (*change)?)))
        .collect();
    for (position, (index, change)) in pending.iter().enumerate() {
        record.inc_runs = runs.iter().flatten().cloned().collect();
        store_warnings(session, &mut record);
        checkpoint(session, &record)?;
        session.recorder.expect(time_left(props, &profile, &record.inc_runs, &pending[position..]));
        if let Some(neighbour) = runs[..*index].iter().flatten().next_back() {
            session.likely_footprint = Some(neighbour.stor.base_hashd_knobs.footprint());
        }
        session.recorder.enter(Some(Phase::ListedProbe {
            number: index + 1,
            count: listed.len(),
            qos: change.apply(base.qos),
        }));
        runs[*index] = match probe(session, &props.each, base, *change, None) {
            Err(error) if props.allow_fail && error.is_transient() => {
                session.recorder.warn(WarningKind::ProbeFailed, format!("left out, since {error}"));
                session.stop_workloads()?;
                None
            }
            outcome => Some(outcome?),
        };
        session.recorder.enter(None);
    }
    store_warnings(session, &mut record);
    Ok(QosRecord { runs, inc_runs: Vec::new(), ..record })
}

/// The profile's estimate, corrected by how long the finished probes took.
fn time_left(
    props: &QosProps,
    profile: &Profile,
    finished: &[QosRun],
    pending: &[(usize, QosOverride)],
) -> Seconds {
    let expected: f64 = finished.iter().map(|run| props.each.estimate(&run.ovr, profile)).sum();
    let taken: u64 = finished.iter().map(|run| run.period.seconds()).sum();
    let pace = if expected > 0.0 { taken as f64 / expected } else { 1.0 };
    Seconds(pace * pending.iter().map(|(_, change)| props.each.estimate(change, profile)).sum::<f64>())
}
