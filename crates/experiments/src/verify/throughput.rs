//! What a solution does to the IO generator: how it shares the disk out, and what that costs.

use isobench_model::dist::Direction::{Read, Write};
use isobench_model::dist::OffOn;
use isobench_model::event::Step;
use isobench_model::io_job::Pattern::Random;
use isobench_model::io_job::{IoJob, IoOutcome};
use isobench_model::iocost::{IocostParams, Model, Qos};
use isobench_model::profile::Profile;
use isobench_model::scenario::Setup;
use isobench_model::units::Seconds;
use isobench_model::verification::{OverheadCheck, PeakCheck, WeightCheck};

use crate::error::{ExperimentError, Retryable};
use crate::io_load::{SMALL_BLOCK, large_job, paired_job, small_job};
use crate::session::Session;

const WEIGHTS: [u32; 2] = [200, 100];
/// The share that must be delivered of what the model promises, or of the disk's own peak if that is less.
const LEAST_DELIVERED: f64 = 0.75;
/// The share of the IOPS that iocost may cost. Two runs of a real disk can differ by half of this.
const MOST_OVERHEAD: f64 = 0.2;
/// The base model times this never throttles.
const UNTHROTTLING: f64 = 1000.0;
/// A check runs four peaks with iocost off and on, and four slices for the overhead.
const SLICES: f64 = 12.0;
/// This factor allows for starting each run and emptying its queues.
const SLACK: f64 = 1.3;

pub(super) fn estimate(profile: &Profile) -> Seconds {
    let (ramp, slice) = (profile.iogen.ramp.0, profile.iogen.duration.0);
    Seconds(SLACK * (SLICES * (ramp + slice) + 2.0 * (3.0 * ramp + profile.search.weights_time.0)))
}

pub(super) fn check(
    session: &mut Session,
    base: &Model,
    params: IocostParams,
) -> Result<(WeightCheck, Vec<PeakCheck>, OverheadCheck), ExperimentError> {
    session.stop_workloads()?;
    let small = |direction| small_job(session, direction, Random);
    let large = |direction| large_job(session, direction);
    let Model { rbps, rrandiops, wbps, wrandiops, .. } = params.model;
    // Reads come first, before a drive is busy with what was written.
    let loads = [
        ("rrandiops", rrandiops, small(Read)),
        ("rbps", rbps, large(Read)),
        ("wrandiops", wrandiops, small(Write)),
        ("wbps", wbps, large(Write)),
    ];
    let overhead = overhead(session, base, params.qos)?;

    let mut under = |iocost| -> Result<(f64, Vec<f64>), ExperimentError> {
        set_iocost(session, iocost)?;
        let ratio = weight_ratio(session)?;
        let peaks = loads.iter().map(|(name, _, job)| {
            session.recorder.step(Step::Peak(name));
            session
                .run_io(*job)
                .map(|done| if job.block > SMALL_BLOCK { done.bytes_per_second() } else { done.iops() })
        });
        Ok((ratio, peaks.collect::<Result<_, _>>()?))
    };
    let (on, off) = (under(Some(params))?, under(None)?);

    let peak = |((name, allowed, _), (off, on)): (&(&str, u64, IoJob), (f64, f64))| {
        let promised = *allowed as f64 * params.qos.min / 100.0;
        PeakCheck {
            name: (*name).to_owned(),
            rate: OffOn { off, on },
            promised,
            passed: on >= LEAST_DELIVERED * promised.min(off),
        }
    };
    let weights =
        WeightCheck { ratio: OffOn { off: off.0, on: on.0 }, passed: WeightCheck::FAIR.contains(&on.0) };
    Ok((weights, loads.iter().zip(off.1.into_iter().zip(on.1)).map(peak).collect(), overhead))
}

fn set_iocost(session: &mut Session, iocost: Option<IocostParams>) -> Result<(), ExperimentError> {
    session.configure(Setup {
        enforce: session.rig.setup().enforce,
        no_merges: true,
        control: iocost.into(),
        ..Setup::default()
    })
}

fn weight_ratio(session: &mut Session) -> Result<f64, ExperimentError> {
    session.recorder.step(Step::Weights);
    let job = IoJob { duration: session.profile().search.weights_time, ..paired_job(session, Read) };
    let outcomes = session.run_io_together(&WEIGHTS.map(|weight| (job, Some(weight))))?;
    match outcomes[1].iops() {
        0.0 => Err(Retryable::NoIo("the reader with the lower weight".to_owned()).into()),
        lighter => Ok(outcomes[0].iops() / lighter),
    }
}

/// Reads with iocost off, on, on and off, so that a steady drift cancels.
fn overhead(session: &mut Session, base: &Model, qos: Qos) -> Result<OverheadCheck, ExperimentError> {
    session.recorder.step(Step::Overhead);
    let unthrottled =
        Some(IocostParams { model: base.scaled(UNTHROTTLING), qos: Qos { min: 100.0, max: 100.0, ..qos } });
    let mut read = |iocost| {
        set_iocost(session, iocost)?;
        session.run_io(small_job(session, Read, Random))
    };
    let runs = [read(None)?, read(unthrottled)?, read(unthrottled)?, read(None)?];
    let means = |figure: fn(&IoOutcome) -> f64| OffOn {
        off: (figure(&runs[0]) + figure(&runs[3])) / 2.0,
        on: (figure(&runs[1]) + figure(&runs[2])) / 2.0,
    };
    let (iops, cpu) = (means(IoOutcome::iops), means(|run| run.cpu.0 / run.ios.max(1) as f64));
    let cpu_per_io = cpu.map(Seconds);
    Ok(OverheadCheck { iops, cpu_per_io, passed: iops.on >= (1.0 - MOST_OVERHEAD) * iops.off })
}
