//! A unit as `protect --json` lists it.

use isobench_deploy::Deployment;
use serde::Serialize;

#[derive(Serialize)]
pub struct Unit<'a> {
    unit: &'a str,
    cgroup: String,
    io_weight: Option<u32>,
    cpu_weight: Option<u32>,
    memory_low: Option<String>,
}

impl<'a> Unit<'a> {
    pub fn all_in(deployment: &'a Deployment) -> Vec<Self> {
        let units = deployment.protection.iter().flat_map(|protection| &protection.units).map(|unit| {
            let (io_weight, cpu_weight) =
                unit.effective_weights().map(|weights| (weights.io, weights.cpu)).unzip();
            let memory_low = unit.effective_memory_low().map(|low| low.to_string());
            Self { unit: unit.path.name(), cgroup: unit.path.to_string(), io_weight, cpu_weight, memory_low }
        });
        units.collect()
    }
}
