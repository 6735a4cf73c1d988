//! `iocost-qos`: sizing and protection at each of several QoS settings.

use isobench_analysis::study;
use isobench_results::annex::{Annex, WarningKind};
use isobench_results::iocost::{IocostParams, Qos, QosOverride};
use isobench_results::parse;
use isobench_results::probes::{self, ProbeList};
use isobench_results::profile::Profile;
use isobench_results::records::{QosRecord, QosRun, StorageRecord};
use isobench_results::spec::{JobSpec, Kind, PropGroup, PropReader, SpecError};
use isobench_results::units::{Seconds, Span};

use crate::error::BenchError;
use crate::protection::{self, Criterion, Goal, Scenario, Subject, Tuning};
use crate::session::Session;
use crate::sizing;
use crate::storage::{self, MAX_LOOPS, StorageProps};
use crate::watch::VRATE_TOLERANCE;

#[derive(Clone, Debug)]
pub(crate) struct QosProps {
    probes: ProbeList,
    storage: StorageProps,
    base_loops: Option<u32>,
    criterion: Criterion,
    retries: u32,
    allow_fail: bool,
    ignore_floor: bool,
}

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
            storage: StorageProps::read(reader, "storage-")?,
            base_loops: reader.get("storage-base-loops", parse::count_within(1, MAX_LOOPS))?,
            criterion: Criterion::read(reader)?,
            retries: reader.get("retries", parse::count_within(0, 100))?.unwrap_or(1),
            allow_fail: reader.get("allow-fail", parse::boolean)?.unwrap_or(false),
            ignore_floor: reader.get("ignore-min-perf", parse::boolean)?.unwrap_or(false),
        })
    }

    fn storage_for(&self, change: &QosOverride) -> StorageProps {
        let mut storage = self.storage;
        storage.loops = if change.off { self.base_loops } else { storage.loops.or(Some(1)) };
        storage
    }

    fn scenario(&self, tuning: impl FnOnce(Criterion) -> Tuning) -> Scenario {
        Scenario::at_full_load(Goal::Tune(tuning(self.criterion.clone())))
    }

    fn probe_estimate(&self, change: &QosOverride, profile: &Profile) -> f64 {
        let share = profile.memory.share;
        let scenario = self.scenario(|criterion| Tuning {
            size_min: share,
            size_max: share,
            intervals: None,
            criterion,
        });
        // The baseline starts cold, and usually fails at every footprint.
        let factor = if change.off { 1.5 } else { 1.0 };
        factor * (self.storage_for(change).estimate(profile).0 + scenario.estimate(profile).0)
    }

    pub fn estimate(&self, profile: &Profile) -> Seconds {
        Seconds(self.probes.overrides(None).iter().map(|change| self.probe_estimate(change, profile)).sum())
    }
}

/// Takes over the probes of `earlier` that are still wanted, and hands the record so far to
/// `checkpoint` before each probe that it has to measure.
pub(crate) fn measure(
    session: &mut Session,
    props: &QosProps,
    base: IocostParams,
    earlier: Option<QosRecord>,
    checkpoint: &mut dyn FnMut(&mut Session, &QosRecord) -> Result<(), BenchError>,
) -> Result<QosRecord, BenchError> {
    let profile = session.profile().clone();
    let shift = props
        .probes
        .shift(earlier.as_ref().and_then(|record| record.dither_dist), session.options.dither_draw);
    let floor = if props.ignore_floor { 0.0 } else { probes::vrate_floor(&base.model, &profile.sweep) };
    let listed: Vec<Option<QosOverride>> =
        props.probes.overrides(shift).into_iter().map(|change| probes::above_floor(change, floor)).collect();
    let mut record = QosRecord {
        base_model: base.model,
        base_qos: base.qos,
        mem_profile: profile.memory.gib,
        dither_dist: shift,
        runs: Vec::new(),
        inc_runs: Vec::new(),
        isobench: Some(Annex::new(session.options.origin.clone())),
    };
    let mut runs = match earlier {
        Some(earlier) => take_over(session, earlier, base, &listed)?,
        None => vec![None; listed.len()],
    };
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
        runs[*index] = match probe(session, props, base, *change) {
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

/// The earlier probes, each in the place of the listed one that it matches.
fn take_over(
    session: &mut Session,
    earlier: QosRecord,
    base: IocostParams,
    listed: &[Option<QosOverride>],
) -> Result<Vec<Option<QosRun>>, BenchError> {
    let mut finished: Vec<QosRun> = earlier.runs.into_iter().flatten().chain(earlier.inc_runs).collect();
    if !finished.is_empty() && (earlier.base_model, earlier.base_qos) != (base.model, base.qos) {
        let text = "the stored iocost-qos probes were measured on other base parameters; use a new result file, or give this job another id";
        return Err(BenchError::Unmet(text.to_owned()));
    }
    let runs: Vec<Option<QosRun>> = listed
        .iter()
        .map(|change| Some(finished.remove(finished.iter().position(|run| Some(run.ovr) == *change)?)))
        .collect();
    let kept = runs.iter().flatten().count();
    if kept > 0 {
        session.notice(&format!("resuming: {kept} of {} probes are already measured", listed.len()));
        let mut warnings = earlier.isobench.map(|annex| annex.warnings).unwrap_or_default();
        warnings.retain(|warning| !session.options.caveats.contains(warning));
        session.warnings().splice(..0, warnings);
    }
    Ok(runs)
}

/// The profile's estimate, corrected by how long the finished probes took.
fn time_left(
    props: &QosProps,
    profile: &Profile,
    finished: &[QosRun],
    pending: &[(usize, QosOverride)],
) -> Seconds {
    let expected: f64 = finished.iter().map(|run| props.probe_estimate(&run.ovr, profile)).sum();
    let taken: u64 = finished.iter().map(|run| run.period.seconds()).sum();
    let pace = if expected > 0.0 { taken as f64 / expected } else { 1.0 };
    Seconds(pace * pending.iter().map(|(_, change)| props.probe_estimate(change, profile)).sum::<f64>())
}

fn describe(change: &QosOverride, base: Qos) -> String {
    match change.apply(base) {
        None => "iocost off".to_owned(),
        Some(Qos { min, max, .. }) if min == max => format!("vrate {min}"),
        Some(Qos { min, max, .. }) => format!("vrate {min}-{max}"),
    }
}

fn probe(
    session: &mut Session,
    props: &QosProps,
    base: IocostParams,
    change: QosOverride,
) -> Result<QosRun, BenchError> {
    let qos = change.apply(base.qos);
    session.setup.iocost = qos.map(|qos| IocostParams { qos, ..base });
    let stor =
        session.retrying(props.retries, |session| storage::measure(session, &props.storage_for(&change)))?;
    if let Some(qos) = qos {
        check_vrate(session, &stor, qos);
    }

    let params = stor.base_hashd_knobs;
    let config = sizing::service_config(session, &params, props.storage.service.log_bps);
    let subject = Subject { config, footprint: params.footprint(), model: base.model };
    let size_min = stor.smallest_to_protect();
    let scenarios = [props.scenario(|criterion| Tuning {
        size_min,
        size_max: subject.footprint,
        intervals: None,
        criterion,
    })];
    let prot =
        session.retrying(props.retries, |session| protection::measure(session, subject, &scenarios))?;

    let run = QosRun { period: Span(stor.period.0, session.now()), ovr: change, qos, stor, prot };
    let result = study::probe(&run, session.machine.report.nr_cpus)?;
    let protected = result
        .adjusted_mem_offload_factor
        .map_or("no footprint was protected".to_owned(), |amof| format!("aMOF {amof:.3}"));
    session.notice(&format!("MOF {:.3}, {protected}", result.stor.mem_offload_factor));
    Ok(run)
}

fn check_vrate(session: &mut Session, stor: &StorageRecord, qos: Qos) {
    let samples = stor.isobench.iter().flat_map(|annex| &annex.samples);
    let mut deciding =
        samples.filter(|sample| stor.final_mem_probe_periods.iter().any(|period| period.contains(sample.at)));
    if let Some(stray) = deciding
        .find(|sample| !(qos.min - VRATE_TOLERANCE..=qos.max + VRATE_TOLERANCE).contains(&sample.vrate))
    {
        let text = format!(
            "the kernel's vrate was {}% while sizing, so this probe's MOF belongs to another vrate",
            stray.vrate
        );
        session.warn(WarningKind::VrateNotReached, text);
    }
}
