//! The service and the hog of one scenario.

use isobench_model::iocost::Model;
use isobench_model::service::{ServiceConfig, ServiceLoad};
use isobench_model::units::Bytes;

use super::scenario;

/// One scenario's settings, resolved for a subject.
#[derive(Clone, Copy)]
pub(crate) struct HogSetting {
    pub config: ServiceConfig,
    pub rps: f64,
    pub hog_rate: Bytes,
}

impl HogSetting {
    pub fn at_full_load(config: ServiceConfig, model: &Model) -> Self {
        Self {
            config,
            rps: config.rps_max.into(),
            hog_rate: Bytes(model.wbps).scaled(scenario::DEFAULT_SPEED),
        }
    }

    pub fn load(&self, footprint: Bytes) -> ServiceLoad {
        ServiceLoad { footprint, rps: Some(self.rps) }
    }
}
