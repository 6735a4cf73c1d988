//! One life of the hog.

use isobench_analysis::stats::mean;
use isobench_model::event::{Notice, Step};
use isobench_model::records::{HogReport, HogRun, RunFailure};
use isobench_model::sample::{Group, HogSample, Sample};
use isobench_model::scenario::{Hog, Name, Program, Role};
use isobench_model::units::{Bytes, Seconds, UnixTime};

use super::sequential_test::SequentialTest;
use super::setting::HogSetting;
use crate::Retryable;
use crate::error::ExperimentError;
use crate::session::Session;
use crate::sizing::Recent;

const MEMORY_READINGS: u32 = 5;
/// The hog's swap limit, over the memory share. With the service's heap that is under half of the swap, beyond which
/// Linux frees a slot at each swap-in, and so doubles the service's writes.
const SWAP_LIMIT: f64 = 0.125;

/// A service that was charged this share of a second has spent about all that the scale allows it beside
/// the hog. One that waits for a swamped disk gets little done, and is charged little.
const THROTTLED: f64 = 0.7;

/// When to stop a hog that has not died.
pub(super) enum Until<'a> {
    /// The hog stops this many seconds after its start.
    Elapsed(u32),
    /// The hog stops once `test` is decided, which counts the seconds of swapping and those below `slow_rps`.
    Decided { test: &'a mut SequentialTest, timeout_seconds: u32, slow_rps: f64 },
}

fn is_throttled(sample: &Sample) -> bool {
    sample.per_second(sample.groups[Group::WORKLOAD].io_cost().0) >= THROTTLED
}

fn report(time: UnixTime, progress: HogSample, rate: Bytes) -> HogReport {
    let HogSample { written, debt, lost } = progress;
    HogReport {
        timestamp: time.rfc3339(),
        wbps: rate,
        wbytes: written,
        wdebt: debt,
        wloss: lost,
        ..HogReport::default()
    }
}

pub(super) fn run(
    session: &mut Session,
    setting: HogSetting,
    until: Until,
) -> Result<HogRun, ExperimentError> {
    session.recorder.step(Step::RunningHog);
    // The last hog's pages can linger in swap for a while.
    let leftover_swap =
        session.recorder.samples().last().map_or(Bytes(0), |sample| sample.groups[Group::SYSTEM].swap);
    let swap_limit = session.profile().memory.share.scaled(SWAP_LIMIT);
    session.start(
        Name::HOG,
        Role::Neighbour,
        Program::MemoryHog(Hog { rate: setting.hog_rate, swap_limit }),
    )?;
    let outcome = watch(session, until, leftover_swap);
    session.recorder.step(Step::StoppingHog);
    session.stop(&Name::HOG)?;
    outcome
}

fn watch(
    session: &mut Session,
    mut until: Until,
    mut leftover_swap: Bytes,
) -> Result<HogRun, ExperimentError> {
    let (Until::Elapsed(planned) | Until::Decided { timeout_seconds: planned, .. }) = until;
    let start = session.now();
    let mut first: Option<HogReport> = None;
    let (mut end, mut progress, mut rate) = (start, HogSample::default(), Bytes(0));
    let mut memory = Recent::new(MEMORY_READINGS);
    let mut failed = None;
    let mut too_slow = false;
    // Throttling counts in this second and the one before, since requests queue up before the rate falls.
    let mut was_throttled = [false; 2];

    while end.seconds_since(start) < planned.into() {
        let sample = session.tick()?;
        if sample.service.is_none() {
            let lasted = Seconds(end.seconds_since(start) as f64);
            failed = Some(RunFailure(
                Seconds(planned.into()),
                lasted,
                session.recorder.service_death().to_string(),
            ));
            break;
        }
        let Some(latest) = sample.hog else {
            let cause = sample.death_of(&Name::HOG).map_or("cause unknown", |death| &death.cause);
            session.recorder.notice(Notice::HogDied { seconds: end.seconds_since(start), cause });
            break;
        };
        let covered = session.now().seconds_since(end);
        rate = Bytes::from_f64(sample.per_second((latest.written - progress.written).as_f64()));
        leftover_swap = leftover_swap.min(sample.groups[Group::SYSTEM].swap);
        if first.is_none() && sample.groups[Group::SYSTEM].swap > leftover_swap {
            first = Some(report(end, progress, rate));
        }
        (end, progress) = (session.now(), latest);
        memory.push(sample.groups[Group::SYSTEM].memory.as_f64());

        if let Until::Decided { test, slow_rps, .. } = &mut until {
            was_throttled = [is_throttled(&sample), was_throttled[0]];
            if sample.rps() < *slow_rps {
                test.slow += covered;
                test.throttled += if was_throttled.contains(&true) { covered } else { 0 };
            }
            test.scored += if first.is_some() { covered } else { 0 };
            too_slow = test.has_failed();
            if test.is_decided() {
                break;
            }
        }
    }

    let last_hog_rep = report(end, progress, rate);
    let first_hog_rep = match first {
        Some(first) => first,
        None if failed.is_some() || too_slow => last_hog_rep.clone(),
        None => return Err(Retryable::HogNeverSwapped.into()),
    };
    Ok(HogRun { failed, first_hog_rep, last_hog_rep, last_hog_mem: Bytes::from_f64(mean(memory.values())) })
}
