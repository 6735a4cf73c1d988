//! `iocost-params`: the disk's linear cost model, and a first guess at its QoS.

mod checks;
mod steady;
mod threads;

use isobench_model::baseline::{Baseline, ParameterRun};
use isobench_model::dist::Direction::{self, Read, Write};
use isobench_model::event::Step;
use isobench_model::extension::{Extension, WarningKind};
use isobench_model::io_job::Pattern::{Random, Sequential};
use isobench_model::io_job::{IoJob, IoOutcome};
use isobench_model::iocost::{Model, Qos};
use isobench_model::profile::Profile;
use isobench_model::records::IocostParamsRecord;
use isobench_model::scenario::Setup;
use isobench_model::units::{Bytes, Micros, Seconds};

use self::steady::Slice;
use self::threads::{Limit, Scaling};
use crate::Retryable;
use crate::error::ExperimentError;
use crate::io_load::{QUEUE_TIME, SMALL_BLOCK, small_job};
use crate::session::Session;

/// Latency is measured at this share of the random IOPS, short of saturation.
const LATENCY_LOAD: f64 = 0.9;
const LATENCY_MARGIN: f64 = 1.5;
const LATENCY_SLICES: f64 = 2.0;
const LONGEST_LATENCY_RUN: Seconds = Seconds(5.0);
/// Until a bandwidth is measured, large blocks are sized for this one.
const SLOW_DISK: Bytes = Bytes::mib(100);
const LEAST_LARGE_BLOCK: Bytes = Bytes::mib(1);
/// The length of a rest between the writes and the reads.
const REST_SLICES: f64 = 1.5;
const MOST_RESTS: u32 = 8;
/// Earlier writes were still slowing reads if another rest makes the reads this many times as fast.
const STILL_RISING: f64 = 1.1;
/// This factor allows for making the file, starting each slice and emptying its queues.
const OVERHEAD: f64 = 1.15;

pub fn estimate(profile: &Profile) -> Seconds {
    let slices = f64::from(profile.slices.burst + 5 * profile.slices.steady) + 2.0 * REST_SLICES + 1.0;
    let others = 2.0 * latency_time(profile).0 + checks::RUNS as f64 * checks::time(profile).0;
    Seconds(OVERHEAD * (slices * (profile.iogen.ramp.0 + profile.iogen.duration.0) + others))
}

fn latency_time(profile: &Profile) -> Seconds {
    Seconds((LATENCY_SLICES * profile.iogen.duration.0).min(LONGEST_LATENCY_RUN.0))
}

pub fn measure(session: &mut Session) -> Result<IocostParamsRecord, ExperimentError> {
    session.stop_workloads()?;
    measure_beside_paused(session)
}

/// Measures without stopping the present workloads, which must do no IO.
pub(crate) fn measure_beside_paused(session: &mut Session) -> Result<IocostParamsRecord, ExperimentError> {
    session.configure(Setup { enforce: session.rig.setup().enforce, no_merges: true, ..Setup::default() })?;
    session.rig.inspect()?;
    let recorded = session.record(|session| {
        if session.rig.machine().iocost.active().is_some() {
            let text =
                "iocost was on and passive=io left it so: the model describes its limits, not the disk's";
            session.recorder.warn(WarningKind::Throttled, text.to_owned());
        }
        let (measured, qos) = parameters(session)?;
        let model = measured.model();
        Ok((model, qos, Baseline { parameters: measured.0, checks: checks::run(session, &model)? }))
    })?;
    let ((model, qos, baseline), (major, minor)) = (recorded.value, session.rig.machine().report.scr_devnr);
    let extension = Extension { baseline: Some(baseline), ..recorded.extension };
    Ok(IocostParamsRecord { devnr: format!("{major}:{minor}"), model, qos, extension: Some(extension) })
}

fn run(session: &mut Session, name: &str, job: IoJob) -> Result<IoOutcome, ExperimentError> {
    let outcome = session.run_io(job)?;
    if !outcome.is_by_io_uring()
        && !session.recorder.warnings().iter().any(|warning| warning.kind == WarningKind::SlowEngine)
    {
        let text =
            "io_uring is unavailable, and threads may understate a fast disk; allow io_uring if you can";
        session.recorder.warn(WarningKind::SlowEngine, text.to_owned());
    }
    // The kernel takes a zero to mean that such IO is free.
    if outcome.iops() >= 1.0 || (outcome.ios > 0 && job.block > SMALL_BLOCK) {
        Ok(outcome)
    } else {
        Err(Retryable::NoIo(name.to_owned()).into())
    }
}

/// Repeats its job until the rate is steady, each slice going on where the last one stopped. `bps` is the
/// likely bandwidth.
fn parameter(session: &mut Session, name: &str, mut bps: f64) -> Result<ParameterRun, ExperimentError> {
    session.recorder.step(Step::Measuring(name));
    let (counts, cpus) = (session.profile().slices, session.rig.machine().report.nr_cpus);
    let (mut slices, mut skip, mut scaling) = (Vec::new(), Bytes(0), Scaling::default());
    let (start, mut filling) = (session.now(), None);
    loop {
        let job = IoJob { skip, ..job_of(session, name, bps) };
        let (outcome, is_bandwidth) = (run(session, name, job)?, job.block > SMALL_BLOCK);
        let length = Seconds(job.ramp.0 + outcome.elapsed.0);
        bps = outcome.bytes_per_second();
        skip = skip + Bytes::from_f64(bps * length.0 / f64::from(job.jobs));
        session.generator.iops = if is_bandwidth { session.generator.iops } else { Some(outcome.iops()) };
        // Filling the file spends the disk's cache, as slices do.
        let waited = (session.now().0 - start.0) as f64 / job.running_time().0 - 1.0;
        let filled = *filling.get_or_insert(waited as u32);
        let fewest = if name == "wbps" { counts.burst.saturating_sub(filled) } else { counts.steady };

        let limit = scaling.judge(&job, &outcome, cpus);
        if let Limit::Threads(more) = limit {
            session.generator.threads = Some(more);
            slices.clear();
            continue;
        }
        slices.push(Slice { rate: if is_bandwidth { bps } else { outcome.iops() }, length });
        let found = steady::judge(name, &slices, counts.steady as usize);
        let is_done = found.steady && slices.len() >= fewest as usize;
        if limit == Limit::Cpus && (is_done || slices.len() >= counts.most as usize) {
            let text = format!(
                "the IO generator, and not the disk, was the limit of {name}, with {cpus} CPUs: the model is too low and \
                 would cap the drive; measure on a machine with more or faster CPUs"
            );
            session.recorder.warn(WarningKind::GeneratorBound, text);
        }
        if is_done {
            return Ok(found);
        }
        if slices.len() >= counts.most as usize {
            let text = format!(
                "{name} was still varying by {:.0}% after {:.0} s, so it may not repeat; let the disk rest and measure again",
                100.0 * found.spread,
                found.seconds.0
            );
            session.recorder.warn(WarningKind::Unsteady, text);
            return Ok(found);
        }
    }
}

/// The parameters that are measured so far.
#[derive(Default)]
struct Measured(Vec<ParameterRun>);

impl Measured {
    fn add(&mut self, session: &mut Session, names: &[&str]) -> Result<(), ExperimentError> {
        for name in names {
            let known = self.0.first().map_or(SLOW_DISK.as_f64(), |wbps| wbps.sustained);
            self.0.push(parameter(session, name, known)?);
        }
        Ok(())
    }

    fn model(&self) -> Model {
        let value =
            |name| self.0.iter().find(|run| run.name == name).map_or(0, |run| run.sustained.round() as u64);
        Model::from_values(Model::NAMES.map(value))
    }
}

fn job_of(session: &Session, name: &str, bps: f64) -> IoJob {
    let direction = if name.starts_with('w') { Write } else { Read };
    match &name[1..] {
        "bps" => {
            let job = small_job(session, direction, Sequential);
            let fitting = Bytes::from_f64(bps * QUEUE_TIME.0 / f64::from(job.jobs)).max(LEAST_LARGE_BLOCK);
            IoJob {
                block: Bytes(1 << fitting.0.ilog2()).min(session.profile().iogen.large_block),
                depth: 1,
                ..job
            }
        }
        "seqiops" => small_job(session, direction, Sequential),
        _ => small_job(session, direction, Random),
    }
}

/// The writes come first and without a pause, so that their IOPS are those of a disk whose cache is
/// spent, and reads meet data that was really written. Reads wait until those writes have drained.
fn parameters(session: &mut Session) -> Result<(Measured, Qos), ExperimentError> {
    let mut measured = Measured::default();
    measured.add(session, &["wbps", "wseqiops", "wrandiops"])?;
    let wlat = latency_target(session, Write, measured.model().wrandiops)?;
    rest(session)?;
    measured.add(session, &["rbps", "rseqiops", "rrandiops"])?;
    let rlat = latency_target(session, Read, measured.model().rrandiops)?;
    let percentile = if session.rig.machine().rotational { 50.0 } else { 95.0 };
    Ok((
        measured,
        Qos { rpct: percentile, rlat, wpct: percentile, wlat, min: 60.0, max: 100.0 }.with_safe_period(),
    ))
}

/// Leaves the disk idle, since reads would slow its draining, until a rest makes reads no faster.
fn rest(session: &mut Session) -> Result<(), ExperimentError> {
    session.recorder.step(Step::Draining);
    let job = small_job(session, Read, Random);
    let job = IoJob { duration: Seconds(job.duration.0 / 2.0), ..job };
    let pause = (REST_SLICES * session.profile().iogen.duration.0).ceil() as u64;
    let mut before = f64::MIN;
    for _ in 0..MOST_RESTS {
        let until = session.now().plus(pause);
        while session.now() < until {
            session.tick()?;
        }
        let iops = run(session, "reads after a rest", job)?.iops();
        if iops <= STILL_RISING * before {
            return Ok(());
        }
        before = iops;
    }
    let text = format!(
        "reads were still getting faster after {MOST_RESTS} rests of {pause} s, so the model may understate them; let the disk rest and measure again"
    );
    session.recorder.warn(WarningKind::Unsteady, text);
    Ok(())
}

fn latency_target(session: &mut Session, direction: Direction, iops: u64) -> Result<Micros, ExperimentError> {
    let name = if direction == Read { "rlat" } else { "wlat" };
    session.recorder.step(Step::Measuring(name));
    let job = small_job(session, direction, Random);
    let duration = latency_time(session.profile());
    let outcome = run(session, name, IoJob { iops_cap: Some(LATENCY_LOAD * iops as f64), duration, ..job })?;
    let latency = if session.rig.machine().rotational { outcome.latency_p50 } else { outcome.latency_p95 };
    Ok(Seconds(LATENCY_MARGIN * latency.0).micros().max(session.profile().iogen.latency_floor))
}
