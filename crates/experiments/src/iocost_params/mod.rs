//! `iocost-params`: the disk's linear cost model, and a first guess at its QoS.

mod checks;
mod steady;

use isobench_model::annex::{Annex, WarningKind};
use isobench_model::baseline::{Baseline, ParameterRun};
use isobench_model::dist::Direction::{self, Read, Write};
use isobench_model::event::Step;
use isobench_model::io_job::Pattern::{Random, Sequential};
use isobench_model::io_job::{IoJob, IoOutcome};
use isobench_model::iocost::{Model, Qos};
use isobench_model::profile::Profile;
use isobench_model::records::IocostParamsRecord;
use isobench_model::scenario::Setup;
use isobench_model::units::{Micros, Seconds};

use self::steady::Slice;
use crate::Spoiled;
use crate::error::ExperimentError;
use crate::io_load::{SMALL_BLOCK, small_job};
use crate::session::Session;

/// Latency is measured at this share of the random IOPS, short of saturation.
const LATENCY_LOAD: f64 = 0.9;
const LATENCY_MARGIN: f64 = 1.5;
const LATENCY_SLICES: u32 = 2;
/// The length of a rest between the writes and the reads.
const REST_SLICES: f64 = 1.5;
const MOST_RESTS: u32 = 8;
/// Reads this many times as fast as after the rest before were slowed by earlier writes.
const STILL_RISING: f64 = 1.1;
/// For making the file, starting each slice and emptying its queues.
const OVERHEAD: f64 = 1.25;

pub fn estimate(profile: &Profile) -> Seconds {
    let rests = (2.0 * REST_SLICES) as u32;
    let slices =
        profile.slices.burst + 5 * profile.slices.steady + 2 * LATENCY_SLICES + rests + checks::RUNS as u32;
    Seconds(OVERHEAD * f64::from(slices) * (profile.iogen.ramp.0 + profile.iogen.duration.0))
}

pub fn measure(session: &mut Session) -> Result<IocostParamsRecord, ExperimentError> {
    session.stop_workloads()?;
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
    let annex = Annex { baseline: Some(baseline), ..recorded.annex };
    Ok(IocostParamsRecord { devnr: format!("{major}:{minor}"), model, qos, annex: Some(annex) })
}

fn run(session: &mut Session, name: &str, job: IoJob) -> Result<IoOutcome, ExperimentError> {
    let outcome = session.run_io(job)?;
    if outcome.engine != "io_uring"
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
        Err(Spoiled::NoIo(name.to_owned()).into())
    }
}

/// Repeats `job` until its rate is steady, each slice going on where the last one stopped.
fn parameter(session: &mut Session, name: &str, mut job: IoJob) -> Result<ParameterRun, ExperimentError> {
    session.recorder.step(Step::Measuring(name));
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
            self.0.push(parameter(session, name, job_of(session, name))?);
        }
        Ok(())
    }

    fn model(&self) -> Model {
        let value =
            |name| self.0.iter().find(|run| run.name == name).map_or(0, |run| run.sustained.round() as u64);
        Model::from_values(Model::NAMES.map(value))
    }
}

fn job_of(session: &Session, name: &str) -> IoJob {
    let direction = if name.starts_with('w') { Write } else { Read };
    match &name[1..] {
        "bps" => IoJob {
            block: session.profile().iogen.large_block,
            depth: 1,
            ..small_job(session, direction, Sequential)
        },
        "seqiops" => small_job(session, direction, Sequential),
        _ => small_job(session, direction, Random),
    }
}

/// The writes come first and without a pause, so that their IOPS are those of a disk whose cache is
/// spent, and reads meet data that was really written. Reads wait until those writes have drained.
fn parameters(session: &mut Session) -> Result<(Measured, Qos), ExperimentError> {
    let mut measured = Measured::default();
    let (rlat, wlat);
    if session.options().origin.is_first_method() {
        measured.add(session, &["wbps", "rbps", "wseqiops", "rseqiops", "wrandiops", "rrandiops"])?;
        rlat = latency_target(session, Read, measured.model().rrandiops)?;
        wlat = latency_target(session, Write, measured.model().wrandiops)?;
    } else {
        measured.add(session, &["wbps", "wseqiops", "wrandiops"])?;
        wlat = latency_target(session, Write, measured.model().wrandiops)?;
        rest(session)?;
        measured.add(session, &["rbps", "rseqiops", "rrandiops"])?;
        rlat = latency_target(session, Read, measured.model().rrandiops)?;
    }
    let percentile = if session.rig.machine().rotational { 50.0 } else { 95.0 };
    Ok((measured, Qos { rpct: percentile, rlat, wpct: percentile, wlat, min: 60.0, max: 100.0 }))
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
    let duration = Seconds(f64::from(LATENCY_SLICES) * job.duration.0);
    let outcome = run(session, name, IoJob { iops_cap: Some(LATENCY_LOAD * iops as f64), duration, ..job })?;
    let latency = if session.rig.machine().rotational { outcome.latency_p50 } else { outcome.latency_p95 };
    Ok(Seconds(LATENCY_MARGIN * latency.0).micros().max(session.profile().iogen.latency_floor))
}
