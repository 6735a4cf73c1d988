//! One probe: sizing, then protection, at one QoS setting.

use isobench_analysis::study;
use isobench_model::annex::WarningKind;
use isobench_model::event::{Event, ProbeFigures};
use isobench_model::iocost::{IocostParams, Qos, QosOverride};
use isobench_model::records::{QosRun, StorageRecord};
use isobench_model::units::{Bytes, Span};

use super::ProbeProps;
use crate::error::BenchError;
use crate::protection::{self, Subject, Tuning};
use crate::session::Session;
use crate::watch::is_astray;
use crate::{sizing, storage};

pub(super) fn describe(change: &QosOverride, base: Qos) -> String {
    match change.apply(base) {
        None => "iocost off".to_owned(),
        Some(Qos { min, max, .. }) if min == max => format!("vrate {min}"),
        Some(Qos { min, max, .. }) => format!("vrate {min}-{max}"),
    }
}

/// With `likely_gap`, the search for a protected footprint starts that far below the sized one.
pub(super) fn probe(
    session: &mut Session,
    props: &ProbeProps,
    base: IocostParams,
    change: QosOverride,
    likely_gap: Option<Bytes>,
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
        guess: likely_gap.map(|gap| subject.footprint - gap),
    })];
    let prot =
        session.retrying(props.retries, |session| protection::measure(session, subject, &scenarios))?;

    let run = QosRun { period: Span(stor.period.0, session.now()), ovr: change, qos, stor, prot };
    let ProbeFigures { mof, amof, .. } = announce(session, &run)?;
    let protected = amof.map_or("no footprint was protected".to_owned(), |amof| format!("aMOF {amof:.3}"));
    session.notice(&format!("MOF {mof:.3}, {protected}"));
    Ok(run)
}

pub(super) fn announce(session: &mut Session, run: &QosRun) -> Result<ProbeFigures, BenchError> {
    let result = study::probe(run, session.machine.report.nr_cpus)?;
    let figures = ProbeFigures {
        vrate: run.qos.map(|qos| qos.max),
        mof: result.stor.mem_offload_factor,
        amof: result.adjusted_mem_offload_factor,
    };
    session.host.event(Event::Probe(figures));
    Ok(figures)
}

fn check_vrate(session: &mut Session, stor: &StorageRecord, qos: Qos) {
    let samples = stor.isobench.iter().flat_map(|annex| &annex.samples);
    let mut deciding =
        samples.filter(|sample| stor.final_mem_probe_periods.iter().any(|period| period.contains(sample.at)));
    if let Some(stray) = deciding.find(|sample| is_astray(sample, &qos)) {
        let text = format!(
            "the kernel's vrate was {}% while sizing, so this probe's MOF belongs to another vrate",
            stray.vrate.unwrap_or(0.0)
        );
        session.warn(WarningKind::VrateNotReached, text);
    }
}
