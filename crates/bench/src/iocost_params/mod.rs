//! `iocost-params`: the disk's linear cost model, and a first guess at its QoS.

mod checks;
mod steady;

use isobench_results::annex::{Annex, WarningKind};
use isobench_results::baseline::{Baseline, ParameterRun};
use isobench_results::dist::Direction::{self, Read, Write};
use isobench_results::io_job::Pattern::{Random, Sequential};
use isobench_results::io_job::{IoJob, IoOutcome};
use isobench_results::iocost::{Model, Qos};
use isobench_results::profile::Profile;
use isobench_results::records::IocostParamsRecord;
use isobench_results::units::{Micros, Seconds};

use self::steady::Slice;
use crate::error::BenchError;
use crate::io_load::{SMALL_BLOCK, small_job};
use crate::rig::Setup;
use crate::session::Session;

/// Latency is measured at this share of the random IOPS, short of saturation.
const LATENCY_LOAD: f64 = 0.9;
const LATENCY_MARGIN: f64 = 1.5;
const LATENCY_SLICES: u32 = 2;
/// For making the file, starting each slice and emptying its queues.
const OVERHEAD: f64 = 1.25;

pub(crate) fn estimate(profile: &Profile) -> Seconds {
    let slices = profile.slices.burst + 5 * profile.slices.steady + 2 * LATENCY_SLICES + checks::RUNS as u32;
    Seconds(OVERHEAD * f64::from(slices) * (profile.iogen.ramp.0 + profile.iogen.duration.0))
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
        let (model, parameters) = model(session)?;
        Ok((model, qos(session, &model)?, Baseline { parameters, checks: checks::run(session, &model)? }))
    })?;
    let ((model, qos, baseline), (major, minor)) = (recorded.value, session.machine.report.scr_devnr);
    let annex = Annex { baseline: Some(baseline), ..recorded.annex };
    Ok(IocostParamsRecord { devnr: format!("{major}:{minor}"), model, qos, isobench: Some(annex) })
}

fn run(session: &mut Session, name: &str, job: IoJob) -> Result<IoOutcome, BenchError> {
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

/// Repeats `job` until its rate is steady, each slice going on where the last one stopped.
fn parameter(session: &mut Session, name: &str, mut job: IoJob) -> Result<ParameterRun, BenchError> {
    session.step(&format!("measuring {name}"));
    let (counts, is_bandwidth) = (session.profile().slices, job.block > SMALL_BLOCK);
    let fewest = if is_bandwidth && job.direction == Write { counts.burst } else { counts.steady };
    let mut slices = Vec::new();
    loop {
        let outcome = run(session, name, job)?;
        let length = Seconds(job.ramp.0 + outcome.elapsed.0);
        job.skip = job.skip + outcome.block.scaled(outcome.iops() * length.0 / f64::from(job.jobs));
        slices.push(Slice {
            rate: if is_bandwidth { outcome.bytes_per_second() } else { outcome.iops() },
            length,
        });
        let found = steady::judge(name, &slices, counts.steady as usize);
        if found.steady && slices.len() >= fewest as usize {
            return Ok(found);
        }
        if slices.len() >= counts.most as usize {
            let text = format!(
                "{name} was still varying by {:.0}% after {:.0} s, so it may not repeat; let the disk rest and measure again",
                100.0 * found.spread,
                found.seconds.0
            );
            session.warn(WarningKind::Unsteady, text);
            return Ok(found);
        }
    }
}

/// Each write test comes before its read test, so that reads meet data that was really written.
fn model(session: &mut Session) -> Result<(Model, Vec<ParameterRun>), BenchError> {
    let block = session.profile().iogen.large_block;
    let large = |direction| IoJob { block, depth: 1, ..small_job(session, direction, Sequential) };
    let jobs = [
        ("wbps", large(Write)),
        ("rbps", large(Read)),
        ("wseqiops", small_job(session, Write, Sequential)),
        ("rseqiops", small_job(session, Read, Sequential)),
        ("wrandiops", small_job(session, Write, Random)),
        ("rrandiops", small_job(session, Read, Random)),
    ];
    let runs =
        jobs.into_iter().map(|(name, job)| parameter(session, name, job)).collect::<Result<Vec<_>, _>>()?;
    let value = |name| runs.iter().find(|run| run.name == name).map_or(0, |run| run.sustained.round() as u64);
    Ok((Model::from_values(Model::NAMES.map(value)), runs))
}

fn qos(session: &mut Session, model: &Model) -> Result<Qos, BenchError> {
    let rotational = session.machine.rotational;
    let mut target = |name, direction: Direction, iops: u64| -> Result<Micros, BenchError> {
        session.step(&format!("measuring {name}"));
        let job = small_job(session, direction, Random);
        let duration = Seconds(f64::from(LATENCY_SLICES) * job.duration.0);
        let outcome =
            run(session, name, IoJob { iops_cap: Some(LATENCY_LOAD * iops as f64), duration, ..job })?;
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
