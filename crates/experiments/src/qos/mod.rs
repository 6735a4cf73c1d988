//! `iocost-qos`: sizing and protection at each of several QoS settings.

pub(crate) mod adaptive;
mod lane;
mod probe;

use isobench_model::annex::{Annex, WarningKind};
use isobench_model::iocost::{IocostParams, QosOverride};
use isobench_model::parse;
use isobench_model::percentile::Criterion;
use isobench_model::probes::{self, ProbeList};
use isobench_model::profile::Profile;
use isobench_model::records::{QosRecord, QosRun};
use isobench_model::spec::{JobSpec, Kind, PropGroup, PropReader, SpecError};
use isobench_model::units::Seconds;

use self::probe::{announce, describe, probe};
use crate::error::BenchError;
use crate::protection::{Goal, Scenario, Tuning, read_criterion};
use crate::session::Session;
use crate::storage::{MAX_LOOPS, StorageProps};

#[derive(Clone, Debug)]
pub(crate) struct QosProps {
    probes: ProbeList,
    each: ProbeProps,
    allow_fail: bool,
    ignore_floor: bool,
}

#[derive(Clone, Debug)]
struct ProbeProps {
    storage: StorageProps,
    base_loops: Option<u32>,
    criterion: Criterion,
    retries: u32,
}

const DEFAULT_RETRIES: u32 = 1;

/// Stores the record so far.
pub(crate) type Checkpoint<'a> = &'a mut dyn FnMut(&mut Session, &QosRecord) -> Result<(), BenchError>;

/// The sweep that `iocost-tune` schedules.
pub(crate) fn tuning_spec(profile: &Profile) -> JobSpec {
    let sweep = profile.sweep;
    let props = [
        sweep.dither.then(|| ("dither", String::new())),
        (sweep.vrate_min > 0.0).then(|| ("vrate-min", sweep.vrate_min.to_string())),
        Some(("vrate-max", sweep.vrate_max.to_string())),
        Some(("vrate-intvs", sweep.vrate_intervals.to_string())),
    ];
    let group = props.into_iter().flatten().map(|(key, value)| (key.to_owned(), value)).collect();
    JobSpec { props: vec![group], ..JobSpec::new(Kind::IocostQos) }
}

impl QosProps {
    pub fn read(reader: &mut PropReader, groups: &[PropGroup]) -> Result<Self, SpecError> {
        Ok(Self {
            probes: ProbeList::read(reader, groups)?,
            each: ProbeProps {
                storage: StorageProps::read(reader, "storage-")?,
                base_loops: reader.get("storage-base-loops", parse::count_within(1, MAX_LOOPS))?,
                criterion: read_criterion(reader)?,
                retries: reader.get("retries", parse::count_within(0, 100))?.unwrap_or(DEFAULT_RETRIES),
            },
            allow_fail: reader.get("allow-fail", parse::boolean)?.unwrap_or(false),
            ignore_floor: reader.get("ignore-min-perf", parse::boolean)?.unwrap_or(false),
        })
    }

    pub fn estimate(&self, profile: &Profile) -> Seconds {
        Seconds(self.probes.overrides(None).iter().map(|change| self.each.estimate(change, profile)).sum())
    }
}

impl ProbeProps {
    /// The baseline of an adaptive sweep only sets the other probes off, so it is sized once.
    fn adaptive() -> Self {
        Self {
            storage: StorageProps::default(),
            base_loops: Some(1),
            criterion: Criterion::default(),
            retries: DEFAULT_RETRIES,
        }
    }

    fn storage_for(&self, change: &QosOverride) -> StorageProps {
        let mut storage = self.storage;
        storage.loops = if change.off { self.base_loops } else { storage.loops.or(Some(1)) };
        storage
    }

    fn scenario(&self, tuning: impl FnOnce(Criterion) -> Tuning) -> Scenario {
        Scenario::at_full_load(Goal::Tune(tuning(self.criterion)))
    }

    fn estimate(&self, change: &QosOverride, profile: &Profile) -> f64 {
        let share = profile.memory.share;
        let scenario = self.scenario(|criterion| Tuning {
            size_min: share,
            size_max: share,
            intervals: None,
            criterion,
            guess: None,
        });
        // The baseline starts cold, and usually fails at every footprint.
        let factor = if change.off { 1.5 } else { 1.0 };
        factor * (self.storage_for(change).estimate(profile).0 + scenario.estimate(profile).0)
    }
}

/// Takes over the probes of `earlier` that are still wanted, and hands the record so far to
/// `checkpoint` before each probe that it has to measure.
pub(crate) fn measure(
    session: &mut Session,
    props: &QosProps,
    base: IocostParams,
    earlier: Option<QosRecord>,
    checkpoint: Checkpoint<'_>,
) -> Result<QosRecord, BenchError> {
    let profile = session.profile().clone();
    let shift = props
        .probes
        .shift(earlier.as_ref().and_then(|record| record.dither_dist), session.options.dither_draw);
    let floor = if props.ignore_floor { 0.0 } else { probes::vrate_floor(&base.model, &profile.sweep) };
    let listed: Vec<Option<QosOverride>> =
        props.probes.overrides(shift).into_iter().map(|change| probes::above_floor(change, floor)).collect();
    let mut record =
        QosRecord { dither_dist: shift, ..QosRecord::new(base, Annex::new(session.options.origin.clone())) };
    let fresh_warnings = session.warnings().len();
    let mut finished =
        earlier.map(|earlier| take_over(session, earlier, base)).transpose()?.unwrap_or_default();
    let mut runs: Vec<Option<QosRun>> = listed
        .iter()
        .map(|change| Some(finished.remove(finished.iter().position(|run| Some(run.ovr) == *change)?)))
        .collect();
    match runs.iter().flatten().count() {
        0 => session.warnings().truncate(fresh_warnings),
        kept => session.notice(&format!("resuming: {kept} of {} probes are already measured", listed.len())),
    }
    let skipped = listed.iter().filter(|change| change.is_none()).count();
    if skipped > 0 {
        session.notice(&format!(
            "skipping {skipped} of the probes: a vrate below {floor}% leaves too little IO to work with"
        ));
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
        session.expect(time_left(props, &profile, &record.inc_runs, &pending[position..]));
        if let Some(neighbour) = runs[..*index].iter().flatten().next_back() {
            session.last_footprint = Some(neighbour.stor.base_hashd_knobs.footprint());
        }
        session.context = format!("probe {}/{} ({}): ", index + 1, listed.len(), describe(change, base.qos));
        runs[*index] = match probe(session, &props.each, base, *change, None) {
            Err(error) if props.allow_fail && error.is_transient() => {
                session.warn(WarningKind::ProbeFailed, format!("left out, since {error}"));
                session.stop_workloads()?;
                None
            }
            outcome => Some(outcome?),
        };
        session.context.clear();
    }
    store_warnings(session, &mut record);
    Ok(QosRecord { runs, inc_runs: Vec::new(), ..record })
}

fn store_warnings(session: &mut Session, record: &mut QosRecord) {
    if let Some(annex) = &mut record.isobench {
        annex.warnings.append(session.warnings());
    }
}

/// The earlier probes. Their warnings go on with the session.
fn take_over(
    session: &mut Session,
    earlier: QosRecord,
    base: IocostParams,
) -> Result<Vec<QosRun>, BenchError> {
    let earlier_base = earlier.base();
    let finished: Vec<QosRun> = earlier.runs.into_iter().flatten().chain(earlier.inc_runs).collect();
    if finished.is_empty() {
        return Ok(finished);
    }
    if earlier_base != base {
        let text = "the stored iocost-qos probes were measured on other base parameters; use a new result file, or give this job another id";
        return Err(BenchError::Unmet(text.to_owned()));
    }
    let mut warnings = earlier.isobench.map(|annex| annex.warnings).unwrap_or_default();
    warnings.retain(|warning| !session.options.caveats.contains(warning));
    session.warnings().extend(warnings);
    for run in &finished {
        announce(session, run)?;
    }
    Ok(finished)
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
