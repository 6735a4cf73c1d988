//! Sizing: the largest footprint at which the service still keeps its rate.

mod cold;
mod convergence;
mod cpu;
mod rounds;
mod settled;
mod warm;

use isobench_model::extension::WarningKind;
use isobench_model::profile::Profile;
use isobench_model::service::{HashdParams, ServiceConfig};
use isobench_model::units::{Bytes, Seconds};

pub(crate) use self::convergence::Recent;
pub(crate) use self::cpu::calibrate_rate;
use self::rounds::Rounds;
pub(crate) use self::rounds::Sizing;
use crate::error::ExperimentError;
use crate::session::Session;

/// The search range, in shares under fake CPU load and in machine memories under real.
pub(crate) const RANGE_FACTOR: f64 = 4.0;

/// The properties that shape the service. The profile fills in those left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServiceProps {
    pub rps_max: Option<u32>,
    pub hash_size: Option<Bytes>,
    pub chunk_pages: Option<u32>,
    pub log_bps: Option<Bytes>,
}

impl ServiceProps {
    /// Parameters that are yet to be sized, under fake CPU load.
    pub fn unsized_params(&self, profile: &Profile) -> HashdParams {
        HashdParams {
            hash_size: self.hash_size.unwrap_or(profile.service.hash_size),
            rps_max: self.rps_max.unwrap_or(profile.service.rps_max),
            mem_size: profile.memory.share.scaled(RANGE_FACTOR),
            mem_frac: 0.0,
            chunk_pages: self.chunk_pages.unwrap_or(profile.service.chunk_pages),
            fake_cpu_load: true,
        }
    }
}

pub fn service_config(session: &Session, params: &HashdParams, log_bps: Option<Bytes>) -> ServiceConfig {
    let service = session.profile().service;
    ServiceConfig {
        max_footprint: params.mem_size,
        hash_size: params.hash_size,
        chunk_pages: params.chunk_pages,
        rps_max: params.rps_max,
        fake_cpu_load: params.fake_cpu_load,
        buffer_share: service.buffer_share.unwrap_or(0.0),
        sleep: service.sleep,
        fake_hash_time: service.fake_hash_time,
        latency_target: service.latency_target,
        data_file_size: service.data_file_size,
        log_bps: log_bps.unwrap_or(service.log_bps),
        log_size: usable_memory(session).scaled(0.5),
        warm: service.warm || session.takes_shortcuts(),
    }
}

fn usable_memory(session: &Session) -> Bytes {
    session.rig.machine().report.total_memory.min(session.profile().memory.whole())
}

pub(crate) fn estimate(profile: &Profile) -> Seconds {
    let (search, refine) = (profile.sizing.search, profile.sizing.refine);
    let rounds = if profile.service.warm {
        2 * (refine.min_seconds + refine.max_seconds)
    } else {
        6 * search.min_seconds + 4 * refine.min_seconds
    };
    Seconds(rounds.into())
}

/// The deciding round, and the most memory that any round used. A cold search gives up early if usage
/// goes above `max_usage`, and returns the round that did.
pub(crate) fn size(
    session: &mut Session,
    config: ServiceConfig,
    max_usage: Option<Bytes>,
) -> Result<(Sizing, Bytes), ExperimentError> {
    let mut rounds = Rounds::new(session, config);
    let sizing = if config.warm { warm::search(&mut rounds)? } else { cold::search(&mut rounds, max_usage)? };
    let peak_usage = rounds.peak_usage;
    if sizing.footprint >= config.max_footprint {
        let text = format!(
            "the service kept its rate at the largest footprint tried, {}, so MOF is only a lower bound",
            sizing.footprint
        );
        session.recorder.warn(WarningKind::SearchLimit, text);
    }
    session.likely_footprint = Some(sizing.footprint);
    Ok((sizing, peak_usage))
}

/// What the service gets hold of when it is short of memory and has no balloon beside it.
pub(crate) fn find_available_memory(session: &mut Session) -> Result<Bytes, ExperimentError> {
    let mem_size = usable_memory(session).scaled(RANGE_FACTOR);
    let params = HashdParams { mem_size, ..ServiceProps::default().unsized_params(session.profile()) };
    let config = ServiceConfig { warm: false, ..service_config(session, &params, None) };
    let usage = cold::usage_when_full(&mut Rounds::new(session, config))?;
    session.stop_workloads()?;
    Ok(usage)
}
