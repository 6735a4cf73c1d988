//! `iocost-params`: the disk's linear cost model, and a first guess at its QoS.

use isobench_results::annex::WarningKind;
use isobench_results::dist::Direction::{self, Read, Write};
use isobench_results::io_job::Pattern::{Random, Sequential};
use isobench_results::io_job::{IoJob, IoOutcome, Pattern};
use isobench_results::iocost::{Model, Qos};
use isobench_results::profile::Profile;
use isobench_results::records::IocostParamsRecord;
use isobench_results::units::{Bytes, Micros, Seconds};

use crate::error::BenchError;
use crate::rig::Setup;
use crate::session::Session;

/// The model counts IOs of this size.
const SMALL_BLOCK: Bytes = Bytes::kib(4);
/// Latency is measured at this share of the random IOPS, short of saturation.
const LATENCY_LOAD: f64 = 0.9;
const LATENCY_MARGIN: f64 = 1.5;
const RUNS: f64 = 8.0;

pub(crate) fn estimate(profile: &Profile) -> Seconds {
    Seconds((RUNS + 2.0) * (profile.iogen.ramp.0 + profile.iogen.duration.0))
}

pub(crate) fn measure(session: &mut Session) -> Result<IocostParamsRecord, BenchError> {
    session.stop_workloads()?;
    session.configure(Setup { enforce: session.setup.enforce, no_merges: true, ..Setup::default() })?;
    session.inspect()?;
    let recorded = session.record(|session| {
        if session.machine.iocost.active().is_some() {
            let text =
                "iocost was on and passive=io left it so: the model describes its limits, not the disk's";
            session.warn(WarningKind::Throttled, text.to_owned());
        }
        let model = model(session)?;
        Ok((model, qos(session, &model)?))
    })?;
    let ((model, qos), (major, minor)) = (recorded.value, session.machine.report.scr_devnr);
    Ok(IocostParamsRecord { devnr: format!("{major}:{minor}"), model, qos, isobench: Some(recorded.annex) })
}

fn small_job(session: &Session, direction: Direction, pattern: Pattern) -> IoJob {
    let iogen = session.profile().iogen;
    IoJob {
        direction,
        pattern,
        file_size: iogen.file_size,
        block: SMALL_BLOCK,
        jobs: if session.machine.rotational { 1 } else { iogen.jobs },
        depth: iogen.depth,
        ramp: iogen.ramp,
        duration: iogen.duration,
        iops_cap: None,
    }
}

fn run(session: &mut Session, name: &str, job: IoJob) -> Result<IoOutcome, BenchError> {
    session.step(&format!("measuring {name}"));
    let outcome = session.run_io(job)?;
    if outcome.engine != "io_uring"
        && !session.warnings().iter().any(|warning| warning.kind == WarningKind::SlowEngine)
    {
        let text =
            "io_uring is unavailable, and threads may understate a fast disk; allow io_uring if you can";
        session.warn(WarningKind::SlowEngine, text.to_owned());
    }
    // The kernel takes a zero to mean that such IO is free.
    if outcome.iops() >= 1.0 || (outcome.ios > 0 && job.block > SMALL_BLOCK) {
        Ok(outcome)
    } else {
        Err(BenchError::Spoiled(format!("the disk did next to no IO while measuring {name}")))
    }
}

/// Each write test comes before its read test, so that reads meet data that was really written.
fn model(session: &mut Session) -> Result<Model, BenchError> {
    let mut bandwidth = |name, direction| {
        let job = IoJob {
            block: session.profile().iogen.large_block,
            depth: 1,
            ..small_job(session, direction, Sequential)
        };
        run(session, name, job).map(|outcome| outcome.bytes_per_second().round() as u64)
    };
    let (wbps, rbps) = (bandwidth("wbps", Write)?, bandwidth("rbps", Read)?);
    let mut iops = |name, direction, pattern| {
        let job = small_job(session, direction, pattern);
        run(session, name, job).map(|outcome| outcome.iops().round() as u64)
    };
    Ok(Model {
        wbps,
        rbps,
        wseqiops: iops("wseqiops", Write, Sequential)?,
        rseqiops: iops("rseqiops", Read, Sequential)?,
        wrandiops: iops("wrandiops", Write, Random)?,
        rrandiops: iops("rrandiops", Read, Random)?,
    })
}

fn qos(session: &mut Session, model: &Model) -> Result<Qos, BenchError> {
    let rotational = session.machine.rotational;
    let mut target = |name, direction, iops: u64| -> Result<Micros, BenchError> {
        let job =
            IoJob { iops_cap: Some(LATENCY_LOAD * iops as f64), ..small_job(session, direction, Random) };
        let outcome = run(session, name, job)?;
        let latency = if rotational { outcome.latency_p50 } else { outcome.latency_p95 };
        Ok(Seconds(LATENCY_MARGIN * latency.0).micros().max(session.profile().iogen.latency_floor))
    };
    let percentile = if rotational { 50.0 } else { 95.0 };
    Ok(Qos {
        rpct: percentile,
        rlat: target("rlat", Read, model.rrandiops)?,
        wpct: percentile,
        wlat: target("wlat", Write, model.wrandiops)?,
        min: 60.0,
        max: 100.0,
    })
}
