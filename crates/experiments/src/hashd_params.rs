//! `hashd-params`: a request rate and a footprint that fill the machine.

use isobench_model::profile::Profile;
use isobench_model::records::HashdRecord;
use isobench_model::scenario::Setup;
use isobench_model::service::HashdParams;
use isobench_model::units::Seconds;

use crate::error::ExperimentError;
use crate::memory;
use crate::session::Session;
use crate::sizing::{self, RANGE_FACTOR, ServiceProps};

#[derive(Clone, Copy, Debug)]
pub struct HashdProps {
    pub service: ServiceProps,
    pub fake_cpu_load: bool,
}

impl HashdProps {
    fn calibrates(&self) -> bool {
        !self.fake_cpu_load && self.service.rps_max.is_none()
    }

    pub fn estimate(&self, profile: &Profile) -> Seconds {
        let calibration = if self.calibrates() { 3 * profile.sizing.cpu.max_seconds } else { 0 };
        Seconds(1.5 * sizing::estimate(profile).0 + f64::from(calibration))
    }
}

pub fn measure(
    session: &mut Session,
    setup: Setup,
    props: &HashdProps,
) -> Result<HashdRecord, ExperimentError> {
    let recorded = session.record(|session| {
        memory::prepare_for_sizing(session, setup)?;
        let mut params = props.service.unsized_params(session.profile());
        if !props.fake_cpu_load {
            let mem_size = session.rig.machine().report.total_memory.scaled(RANGE_FACTOR);
            params = HashdParams { mem_size, fake_cpu_load: false, ..params };
        }
        if props.calibrates() {
            let config = sizing::service_config(session, &params, props.service.log_bps);
            params.rps_max = sizing::calibrate_rate(session, config)?;
        }
        let config = sizing::service_config(session, &params, props.service.log_bps);
        let (found, _) = sizing::size(session, config, None)?;
        Ok(HashdParams { mem_frac: found.footprint.as_f64() / params.mem_size.as_f64(), ..params })
    })?;
    Ok(HashdRecord { params: recorded.value, extension: Some(recorded.extension) })
}
