//! One probe: sizing, then protection, at one QoS setting.

use isobench_analysis::study;
use isobench_model::event::{Event, Notice, ProbeFigures};
use isobench_model::extension::WarningKind;
use isobench_model::iocost::{IocostParams, Qos, QosOverride};
use isobench_model::percentile::Criterion;
use isobench_model::profile::Profile;
use isobench_model::records::{QosRun, StorageRecord};
use isobench_model::scenario::Setup;
use isobench_model::units::{Bytes, Span};

use crate::error::ExperimentError;
use crate::protection::{self, FootprintSearch, Subject};
use crate::qos::{Goal, HogScenario};
use crate::session::{Observer, Session, is_astray};
use crate::storage::StorageProps;
use crate::{sizing, storage};

/// With `likely_gap`, the search for a protected footprint starts that far below the sized one.
pub(super) fn probe(
    session: &mut Session,
    props: &ProbeProps,
    base: IocostParams,
    change: QosOverride,
    likely_gap: Option<Bytes>,
) -> Result<QosRun, ExperimentError> {
    let qos = change.apply(base.qos);
    let setup = Setup { control: qos.map(|qos| IocostParams { qos, ..base }).into(), ..session.rig.setup() };
    let stor = session
        .retrying(props.retries, |session| storage::measure(session, setup, &props.storage_for(&change)))?;
    if let Some(qos) = qos {
        check_vrate(session, &stor, qos);
    }

    let params = stor.base_hashd_knobs;
    let config = sizing::service_config(session, &params, props.storage.service.log_bps);
    let subject = Subject { config, footprint: params.footprint(), model: base.model };
    let size_min = stor.smallest_to_protect();
    let scenarios = [props.scenario(|criterion| FootprintSearch {
        size_min,
        size_max: subject.footprint,
        intervals: None,
        criterion,
        guess: likely_gap.map(|gap| subject.footprint - gap),
    })];
    let prot = session
        .retrying(props.retries, |session| protection::measure(session, setup, subject, &scenarios))?;

    let run = QosRun { period: Span(stor.period.0, session.now()), ovr: change, qos, stor, prot };
    let figures = announce(session, &run)?;
    session.recorder.notice(Notice::Probed(figures));
    Ok(run)
}

pub(super) fn announce(session: &mut Session, run: &QosRun) -> Result<ProbeFigures, ExperimentError> {
    let result = study::probe(run, session.rig.machine().report.nr_cpus)?;
    let figures = ProbeFigures {
        vrate: run.qos.map(|qos| qos.max),
        mof: result.stor.mem_offload_factor,
        amof: result.adjusted_mem_offload_factor,
    };
    session.recorder.event(Event::Probe(figures));
    Ok(figures)
}

fn check_vrate(session: &mut Session, stor: &StorageRecord, qos: Qos) {
    let samples = stor.extension.iter().flat_map(|extension| &extension.samples);
    let mut deciding =
        samples.filter(|sample| stor.final_mem_probe_periods.iter().any(|period| period.contains(sample.at)));
    if let Some(stray) = deciding.find(|sample| is_astray(sample, &qos)) {
        let text = format!(
            "the kernel's vrate was {}% while sizing, so this probe's MOF belongs to another scale",
            stray.vrate.unwrap_or(0.0)
        );
        session.recorder.warn(WarningKind::VrateNotReached, text);
    }
}

pub const DEFAULT_RETRIES: u32 = 1;

#[derive(Clone, Debug)]
pub struct ProbeProps {
    pub storage: StorageProps,
    pub base_loops: Option<u32>,
    pub criterion: Criterion,
    pub retries: u32,
}

impl ProbeProps {
    /// The baseline of an adaptive sweep only sets the other probes off, so it is sized once.
    pub fn adaptive() -> Self {
        Self {
            storage: StorageProps::default(),
            base_loops: Some(1),
            criterion: Criterion::default(),
            retries: DEFAULT_RETRIES,
        }
    }

    pub fn storage_for(&self, change: &QosOverride) -> StorageProps {
        let mut storage = self.storage;
        storage.loops = if change.off { self.base_loops } else { storage.loops.or(Some(1)) };
        storage
    }

    pub fn scenario(&self, tuning: impl FnOnce(Criterion) -> FootprintSearch) -> HogScenario {
        HogScenario::at_full_load(Goal::Tune(tuning(self.criterion)))
    }

    pub fn estimate(&self, change: &QosOverride, profile: &Profile) -> f64 {
        let share = profile.memory.share;
        let scenario = self.scenario(|criterion| FootprintSearch {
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
