//! `storage`: how far the footprint can outgrow memory before the disk holds the service back.

use isobench_analysis::stats::mean;
use isobench_model::extension::WarningKind;
use isobench_model::profile::Profile;
use isobench_model::records::StorageRecord;
use isobench_model::scenario::Setup;
use isobench_model::service::{HashdParams, ServiceConfig};
use isobench_model::units::{Bytes, Seconds};

use crate::error::ExperimentError;
use crate::session::{AvailableMemory, Session};
use crate::sizing::{self, ServiceProps, Sizing};
use crate::{Retryable, memory};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StorageProps {
    pub service: ServiceProps,
    pub loops: Option<u32>,
    /// How far usage may be from the memory target, as a share of it.
    pub max_usage_error: f64,
    pub inner_retries: u32,
    pub outer_retries: u32,
}

impl Default for StorageProps {
    fn default() -> Self {
        Self {
            service: ServiceProps::default(),
            loops: None,
            max_usage_error: 0.1,
            inner_retries: 2,
            outer_retries: 2,
        }
    }
}

impl StorageProps {
    fn loops(&self, profile: &Profile) -> u32 {
        self.loops.unwrap_or(profile.sizing.loops)
    }

    pub fn estimate(&self, profile: &Profile) -> Seconds {
        Seconds(f64::from(self.loops(profile)) * sizing::estimate(profile).0)
    }
}

pub fn measure(
    session: &mut Session,
    setup: Setup,
    props: &StorageProps,
) -> Result<StorageRecord, ExperimentError> {
    let params = props.service.unsized_params(session.profile());
    let config = sizing::service_config(session, &params, props.service.log_bps);
    memory::prepare_for_sizing(session, setup)?;
    let recorded = session.record(|session| {
        for _ in 0..=props.outer_retries {
            match sizing_loops(session, props, config)? {
                Loops::Valid(sizings) => return Ok(sizings),
                Loops::Restart { available } => {
                    session.available = Some(AvailableMemory::Known(available));
                    memory::prepare_for_sizing(session, setup)?;
                }
            }
        }
        Err(Retryable::MemoryKeepsChanging.into())
    })?;
    let each = |value: fn(&Sizing) -> Bytes| {
        recorded.value.iter().map(|sizing| value(sizing).as_f64()).collect::<Vec<_>>()
    };
    let mem_sizes = each(|sizing| sizing.footprint);
    Ok(StorageRecord {
        period: recorded.period,
        final_mem_probe_periods: recorded.value.iter().map(|sizing| sizing.period).collect(),
        base_hashd_knobs: HashdParams { mem_frac: mean(&mem_sizes) / params.mem_size.as_f64(), ..params },
        mem: memory::sizes(session),
        mem_usages: each(|sizing| sizing.usage),
        mem_sizes,
        extension: Some(recorded.extension),
    })
}

enum Loops {
    Valid(Vec<Sizing>),
    /// The estimate of available memory was wrong, so the balloon was.
    Restart {
        available: Bytes,
    },
}

fn sizing_loops(
    session: &mut Session,
    props: &StorageProps,
    config: ServiceConfig,
) -> Result<Loops, ExperimentError> {
    let target = session.profile().memory.target;
    let within_error = |value: Bytes, reference: Bytes| {
        (value.as_f64() / reference.as_f64() - 1.0).abs() <= props.max_usage_error
    };
    let mut sizings = Vec::new();
    let mut retries = 0;
    let mut last_available: Option<Bytes> = None;
    while sizings.len() < props.loops(session.profile()) as usize {
        let (sizing, peak_usage) =
            sizing::size(session, config, Some(target.scaled(1.0 + props.max_usage_error)))?;
        if within_error(sizing.usage, target) {
            sizings.push(sizing);
            last_available = None;
            continue;
        }
        let text = format!(
            "a sizing was repeated, since the service used {} of memory instead of {}",
            sizing.usage, target
        );
        session.recorder.warn(WarningKind::Retried, text);
        // A service that was slowed by something else ends at a footprint too small to fill its memory.
        // The larger ones that it tried show how much there is.
        let room = if sizing.usage < target { peak_usage } else { sizing.usage };
        let available = memory::sizes(session).avail.unwrap_or_default() + room - target;
        let confirmed = last_available.replace(available).is_some_and(|last| within_error(available, last));
        if sizings.is_empty() || confirmed || retries == props.inner_retries {
            return Ok(Loops::Restart { available });
        }
        retries += 1;
    }
    Ok(Loops::Valid(sizings))
}
