//! Finds the request rate at which real hashing uses the CPUs up.

use isobench_analysis::stats::mean;
use isobench_model::profile::Calibration;
use isobench_model::service::{ServiceConfig, ServiceLoad};

use super::rounds::{Rounds, Rules};
use crate::Retryable;
use crate::error::ExperimentError;
use crate::session::Session;

/// The footprint over the memory share. It is small enough to stay in memory.
const FOOTPRINT: f64 = 0.4;
const MAX_ROUNDS: u32 = 5;
const LATENCY_TOLERANCE: f64 = 0.05;

pub(crate) fn calibrate_rate(session: &mut Session, config: ServiceConfig) -> Result<u32, ExperimentError> {
    let profile = session.profile().clone();
    let Calibration { sleep, latency_target, share, max_rps } = profile.service.calibration;
    let config = ServiceConfig { sleep, latency_target, ..config };
    let load = ServiceLoad { footprint: profile.memory.share.scaled(FOOTPRINT), rps: None };
    let rules = Rules { time: profile.sizing.cpu, pass_above: 0.0, early_pass: false };
    let mut rounds = Rounds::new(session, config);
    let mut rps = 0.0;
    for _ in 0..MAX_ROUNDS {
        let round = rounds.hold(load, rules)?;
        rps = round.rate * f64::from(config.rps_max);
        let recent =
            rounds.session.recorder.samples().iter().rev().take(profile.sizing.converged_seconds as usize);
        let p95 = mean(&recent.map(|sample| sample.request_p95(config.latency_target).0).collect::<Vec<_>>());
        let finding = format!("{rps:.0} requests/s at a p95 of {:.0} ms", 1e3 * p95);
        rounds.session.conclude_trial(round.period.0, load.footprint, true, finding);
        if (p95 / config.latency_target.0 - 1.0).abs() <= LATENCY_TOLERANCE {
            break;
        }
    }
    match (rps * share).round() as u32 {
        0 => Err(Retryable::NoRequests.into()),
        rps => Ok(max_rps.map_or(rps, |max| rps.min(max))),
    }
}
