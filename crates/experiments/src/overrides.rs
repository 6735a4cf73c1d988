//! What the command line changes in the parameters that earlier jobs found.

use isobench_model::iocost::{IocostParams, QosOverride};
use isobench_model::parameters::Parameters;
use isobench_model::service::HashdParams;
use isobench_model::units::Bytes;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overrides {
    pub footprint: Option<Bytes>,
    pub fake_cpu_load: Option<bool>,
    pub qos: QosOverride,
    pub swappiness: Option<u32>,
}

impl Overrides {
    pub fn apply(&self, found: Parameters) -> Parameters {
        let iocost = |params: IocostParams| IocostParams {
            qos: self.qos.apply(params.qos).unwrap_or(params.qos),
            ..params
        };
        let hashd = |mut params: HashdParams| {
            if let Some(footprint) = self.footprint {
                params.mem_size = params.mem_size.max(footprint);
                params.mem_frac = footprint.as_f64() / params.mem_size.as_f64();
            }
            HashdParams { fake_cpu_load: self.fake_cpu_load.unwrap_or(params.fake_cpu_load), ..params }
        };
        Parameters { iocost: found.iocost.map(iocost), hashd: found.hashd.map(hashd), ..found }
    }
}
