//! One life of the hog.

use isobench_analysis::stats::mean;
use isobench_results::records::{HogReport, HogRun, RunFailure};
use isobench_results::sample::{HogSample, Workload};
use isobench_results::units::{Bytes, Seconds, UnixTime};

use super::Stage;
use super::tally::Tally;
use crate::error::BenchError;
use crate::rig::Command;
use crate::session::Session;
use crate::sizing::Recent;

const MEMORY_READINGS: u32 = 5;

/// When to stop a hog that has not died.
pub(super) enum Until<'a> {
    /// Seconds from its start.
    Elapsed(u32),
    /// Once `tally` is, having counted the seconds of swapping and those below `slow_rps`.
    Decided { tally: &'a mut Tally, timeout_seconds: u32, slow_rps: f64 },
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

pub(super) fn run(session: &mut Session, stage: Stage, until: Until) -> Result<HogRun, BenchError> {
    session.step("running the hog");
    // The last hog's pages can linger in swap for a while.
    let leftover_swap = session.samples().last().map_or(Bytes(0), |sample| sample.system.swap);
    session.command(Command::StartHog(stage.hog_rate))?;
    let outcome = watch(session, until, leftover_swap);
    session.step("stopping the hog");
    session.command(Command::StopHog)?;
    outcome
}

fn watch(session: &mut Session, mut until: Until, mut leftover_swap: Bytes) -> Result<HogRun, BenchError> {
    let (Until::Elapsed(planned) | Until::Decided { timeout_seconds: planned, .. }) = until;
    let start = session.now();
    let mut first: Option<HogReport> = None;
    let (mut end, mut progress, mut rate) = (start, HogSample::default(), Bytes(0));
    let mut memory = Recent::new(MEMORY_READINGS);
    let mut failed = None;
    let mut too_slow = false;

    while end.seconds_since(start) < planned.into() {
        let sample = session.tick()?;
        if sample.service.is_none() {
            let lasted = Seconds(end.seconds_since(start) as f64);
            failed = Some(RunFailure(Seconds(planned.into()), lasted, session.why_service_died()));
            break;
        }
        let Some(latest) = sample.hog else {
            let cause = sample.death_of(Workload::Hog).map_or("cause unknown", |death| &death.cause);
            session.notice(&format!("the hog died after {} s: {cause}", end.seconds_since(start)));
            break;
        };
        let covered = session.now().seconds_since(end);
        rate = Bytes::from_f64(sample.per_second((latest.written - progress.written).as_f64()));
        leftover_swap = leftover_swap.min(sample.system.swap);
        if first.is_none() && sample.system.swap > leftover_swap {
            first = Some(report(end, progress, rate));
        }
        (end, progress) = (session.now(), latest);
        memory.push(sample.system.memory.as_f64());

        if let Until::Decided { tally, slow_rps, .. } = &mut until {
            tally.slow += if sample.rps() < *slow_rps { covered } else { 0 };
            tally.scored += if first.is_some() { covered } else { 0 };
            too_slow = tally.has_failed();
            if tally.is_decided() {
                break;
            }
        }
    }

    let last_hog_rep = report(end, progress, rate);
    let first_hog_rep = match first {
        Some(first) => first,
        None if failed.is_some() || too_slow => last_hog_rep.clone(),
        None => {
            return Err(BenchError::Spoiled(
                "the hog never swapped, so it put no load on the disk; try a higher speed".to_owned(),
            ));
        }
    };
    Ok(HogRun { failed, first_hog_rep, last_hog_rep, last_hog_mem: Bytes::from_f64(mean(memory.values())) })
}
