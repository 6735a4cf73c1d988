//! The sweep of `tune`, which chooses each vrate from the probes before it.

use isobench_analysis::stats::median;
use isobench_analysis::study;
use isobench_analysis::tune::{self, Posterior, Rules};
use isobench_model::event::{Notice, Phase};
use isobench_model::extension::{AdaptiveSweep, Extension, WarningKind};
use isobench_model::iocost::{IocostParams, QosOverride};
use isobench_model::profile::Profile;
use isobench_model::records::{QosRecord, QosRun, QosRunResult};
use isobench_model::series::{Point, height};

use isobench_model::tune::Ladder;
use isobench_model::units::{Bytes, Seconds};

use super::probe::{ProbeProps, probe};
use super::resume::{Checkpoint, store_warnings, take_over};

use crate::allowance::Allowance;
use crate::error::ExperimentError;
use crate::qos::probes;
use crate::session::Session;

/// Fewer vrates give no solution worth the name.
pub const MIN_VRATES: usize = 4;
const MAX_PROBES: usize = 100;
const FIRST_VRATE: f64 = 100.0;
const LOWEST_VRATE: f64 = 2.0;
/// The sweep reaches above any solution, since a knee is only seen from beyond it.
const HIGHEST_VRATE: f64 = 125.0;
const CANDIDATES: u32 = 48;
/// A new vrate is at least this far from the others.
const MIN_SPACING: f64 = 0.75;
/// An `isolation` interval this narrow, as its upper end over its lower, ends the sweep.
const PRECISE: f64 = 1.1;
/// A probe is begun with this share of its usual time left.
const WORTH_STARTING: f64 = 0.8;
/// Two probes of one vrate disagree beyond this share of MOF, or this share of the ladder.
const MOF_DRIFT: f64 = 0.11;
const GAP_DRIFT: f64 = 0.45;

pub fn probe_estimate(profile: &Profile) -> Seconds {
    let (search, settling) = (profile.search, profile.protection.settle_window_seconds);
    Seconds((4 * search.round_seconds + 5 * settling + 3 * search.hog_seconds / 2).into())
}

struct Sweep {
    /// The probes are in `inc_runs`, in the order of time.
    record: QosRecord,
    results: Vec<QosRunResult>,
    profile: Profile,
}

pub fn measure(
    session: &mut Session,
    allowance: Allowance,
    base: IocostParams,
    earlier: Option<QosRecord>,
    checkpoint: Checkpoint<'_>,
) -> Result<QosRecord, ExperimentError> {
    let spent_before = earlier
        .as_ref()
        .and_then(|record| record.extension.as_ref()?.adaptive.as_ref())
        .map_or(0.0, |so_far| so_far.spent.0);
    let mut sweep = Sweep::resume(session, base, earlier)?;
    let start = session.now();
    let spent = |session: &Session| spent_before + session.now().seconds_since(start) as f64;
    let note_progress = |session: &mut Session, record: &mut QosRecord| {
        store_warnings(session, record);
        let progress =
            AdaptiveSweep { budget: allowance.budget, spent: Seconds(spent(session)), shard: None };
        record.extension.iter_mut().for_each(|extension| extension.adaptive = Some(progress.clone()));
    };

    let mut has_revisited = !allowance.was_raised && sweep.earlier_visit().is_some();
    loop {
        note_progress(session, &mut sweep.record);
        checkpoint(session, &sweep.record)?;
        let left = allowance.for_sweep.0 - spent(session);
        let probes_left = left / sweep.usual_time().0;
        let has_enough = sweep.distinct_vrates() >= MIN_VRATES;
        let is_bound = has_enough || allowance.is_firm;
        session.recorder.expect(Seconds(left.max(0.0)));

        let posterior = sweep.posterior();
        let (low, high) = posterior.isolation();
        let is_precise = has_enough && !allowance.was_raised && high <= PRECISE * low;
        let is_out_of_time = is_bound && probes_left < WORTH_STARTING;
        if is_out_of_time || (is_precise && has_revisited) || sweep.results.len() >= MAX_PROBES {
            break;
        }
        let revisits =
            has_enough && !has_revisited && (is_precise || probes_left < 1.0 + 1.5 * WORTH_STARTING);
        has_revisited |= revisits;
        let Some(change) = sweep.next(&posterior, revisits) else { break };

        let (number, qos) = (sweep.results.len() + 1, change.apply(base.qos));
        session.recorder.enter(Some(Phase::ChosenProbe { number, qos, is_repeat: revisits }));
        let deadline = is_bound.then(|| session.now().plus(left as u64));
        let outcome = session.until(deadline, |session| sweep.probe(session, &posterior, base, change));
        match outcome {
            Err(ExperimentError::OutOfTime) => break session.recorder.notice(Notice::OutOfTime),
            outcome => outcome?,
        }
        sweep.check_drift(session);
        session.recorder.enter(None);
    }
    session.recorder.enter(None);
    note_progress(session, &mut sweep.record);

    let mut runs = std::mem::take(&mut sweep.record.inc_runs);
    runs.sort_by(|a, b| b.ovr.max.unwrap_or(f64::MAX).total_cmp(&a.ovr.max.unwrap_or(f64::MAX)));
    Ok(QosRecord { runs: runs.into_iter().map(Some).collect(), ..sweep.record })
}

impl Sweep {
    fn resume(
        session: &mut Session,
        base: IocostParams,
        earlier: Option<QosRecord>,
    ) -> Result<Self, ExperimentError> {
        let profile = session.profile().clone();
        let mut runs =
            earlier.map(|earlier| take_over(session, earlier, base)).transpose()?.unwrap_or_default();
        runs.sort_by_key(|run| run.period.0);
        if !runs.is_empty() {
            session.recorder.notice(Notice::EarlierProbes(runs.len()));
        }
        let cpus = session.rig.machine().report.nr_cpus;
        let results = runs.iter().map(|run| study::probe(run, cpus)).collect::<Result<_, _>>()?;
        let record = QosRecord {
            inc_runs: runs,
            ..QosRecord::new(base, Extension::new(session.options().origin.clone()))
        };
        Ok(Self { record, results, profile })
    }

    /// The probes with iocost on, oldest first.
    fn probes(&self) -> impl DoubleEndedIterator<Item = (f64, &QosRun, &QosRunResult)> {
        let all = self.record.inc_runs.iter().zip(&self.results);
        all.filter_map(|(run, result)| Some((run.ovr.pinned_vrate()?, run, result)))
    }

    fn vrates(&self) -> Vec<f64> {
        self.probes().map(|(vrate, ..)| vrate).collect()
    }

    fn distinct_vrates(&self) -> usize {
        let vrates = self.vrates();
        vrates.iter().enumerate().filter(|(index, vrate)| !vrates[..*index].contains(vrate)).count()
    }

    fn usual_time(&self) -> Seconds {
        let times = self.probes().map(|(_, run, _)| run.period.seconds() as f64);
        Seconds(median(times.chain([probe_estimate(&self.profile).0])))
    }

    fn posterior(&self) -> Posterior {
        let request = Rules::default();
        let probes = self.record.inc_runs.iter().zip(&self.results);
        Posterior::new(&request, &tune::collect_probes(&request, &self.record, probes))
    }

    /// Interpolates MOF between the nearest probes, or else takes that with iocost off.
    fn likely_mof(&self, vrate: f64) -> Option<f64> {
        let mut known: Vec<Point> =
            self.probes().map(|(x, _, result)| Point { x, y: result.stor.mem_offload_factor }).collect();
        known.sort_by(|a, b| a.x.total_cmp(&b.x));
        let unthrottled = self.results.first()?.stor.mem_offload_factor;
        Some(if known.is_empty() { unthrottled } else { height(&known, vrate) })
    }

    /// The next setting to probe, if a vrate is left. A revisit goes to the older half, where drift shows most.
    fn next(&self, posterior: &Posterior, revisits: bool) -> Option<QosOverride> {
        if self.results.is_empty() {
            return Some(QosOverride::off());
        }
        let (probed, highest) = (self.vrates(), HIGHEST_VRATE);
        let lowest = probes::vrate_floor(&self.record.base_model, &self.profile.sweep).max(LOWEST_VRATE);
        let is_new = |vrate: &f64| probed.iter().all(|probed| (probed - vrate).abs() >= MIN_SPACING);
        let candidates: Vec<f64> = match probed.len() {
            _ if lowest > highest => Vec::new(),
            0 => vec![FIRST_VRATE.clamp(lowest, highest)],
            count if revisits => probed[..count.div_ceil(2)].to_vec(),
            _ => (0..=CANDIDATES)
                .map(|index| lowest * (highest / lowest).powf(f64::from(index) / f64::from(CANDIDATES)))
                .map(|vrate| (10.0 * vrate).round() / 10.0)
                .filter(is_new)
                .collect(),
        };
        posterior
            .best_vrate(&candidates, |vrate| self.likely_mof(vrate).unwrap_or(0.0))
            .map(QosOverride::pinned)
    }

    fn probe(
        &mut self,
        session: &mut Session,
        posterior: &Posterior,
        base: IocostParams,
        change: QosOverride,
    ) -> Result<(), ExperimentError> {
        let (memory, vrate) = (self.profile.memory.target, change.pinned_vrate());
        session.likely_footprint =
            vrate.and_then(|vrate| self.likely_mof(vrate)).map(|mof| memory.scaled(mof));
        // Where a failure is likely, one trial of the smallest footprint settles it.
        let gap =
            vrate.and_then(|vrate| posterior.gap_at(vrate)).map_or(Bytes(u64::MAX), |gap| memory.scaled(gap));
        let run = probe(session, &ProbeProps::adaptive(), base, change, Some(gap))?;
        self.results.push(study::probe(&run, session.rig.machine().report.nr_cpus)?);
        self.record.inc_runs.push(run);
        Ok(())
    }

    /// The first probe at the latest one's vrate, and the latest, if they are two.
    fn earlier_visit(&self) -> Option<[&QosRunResult; 2]> {
        let mut probes = self.probes();
        let (vrate, _, latest) = probes.next_back()?;
        probes.find(|(other, ..)| *other == vrate).map(|(_, _, first)| [first, latest])
    }

    fn check_drift(&self, session: &mut Session) {
        let Some(visits) = self.earlier_visit() else { return };
        let floor = Ladder::of(&self.profile).floor;
        let [mof_then, mof_now] = visits.map(|visit| visit.stor.mem_offload_factor);
        let [gap_then, gap_now] = visits
            .map(|visit| visit.adjusted_mem_offload_delta.unwrap_or(visit.stor.mem_offload_factor - floor));
        if (mof_now / mof_then - 1.0).abs() > MOF_DRIFT
            || (gap_now - gap_then).abs() > GAP_DRIFT * (mof_then - floor)
        {
            let [then, now] = visits.map(|visit| match visit.adjusted_mem_offload_factor {
                Some(amof) => format!("MOF {:.2} and aMOF {amof:.2}", visit.stor.mem_offload_factor),
                None => format!("MOF {:.2} and no protection", visit.stor.mem_offload_factor),
            });
            let text = format!(
                "it gave {then} at first, but now {now}; the disk is erratic or has drifted, so refine with a larger --budget"
            );
            session.recorder.warn(WarningKind::Drift, text);
        }
    }
}
