//! The ways in which the kernel can hold a neighbour's IO back.

use serde::{Deserialize, Serialize};

use crate::iocost::{IocostParams, Setting};
use crate::units::{Bytes, Micros};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IoControl {
    #[default]
    None,
    Cost(IocostParams),
    /// iocost with a cost for flushes, which only some kernels can charge.
    CostWithFlushes {
        params: IocostParams,
        flushiops: u64,
    },
    /// `io.max` of the neighbours.
    Max(Limits),
    /// `io.latency` of the service.
    Latency(Micros),
    Bfq(BfqWeights),
}

impl IoControl {
    pub fn iocost(self) -> Option<IocostParams> {
        self.iocost_setting()?.params()
    }

    pub fn iocost_setting(self) -> Option<Setting> {
        match self {
            Self::Cost(params) => Some(Setting::User(params)),
            Self::CostWithFlushes { params, flushiops } => Some(Setting::WithFlushes { params, flushiops }),
            Self::None | Self::Max(_) | Self::Latency(_) | Self::Bfq(_) => None,
        }
    }

    /// The control as a disk gets it, with a safe period for iocost.
    pub fn deployed(mut self) -> Self {
        if let Self::Cost(params) | Self::CostWithFlushes { params, .. } = &mut self {
            *params = params.with_safe_period();
        }
        self
    }

    pub fn scheduler(self) -> &'static str {
        if matches!(self, Self::Bfq(_)) { "bfq" } else { "none" }
    }
}

impl From<Option<IocostParams>> for IoControl {
    fn from(params: Option<IocostParams>) -> Self {
        params.map_or(Self::None, Self::Cost)
    }
}

/// Bytes a second; `None` is no limit. It prints as `io.max` has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("rbps={} wbps={}", or_max(*rbps), or_max(*wbps))]
pub struct Limits {
    pub rbps: Option<Bytes>,
    pub wbps: Option<Bytes>,
}

/// A limit as a cgroup's files take it.
pub fn or_max(limit: Option<Bytes>) -> String {
    limit.map_or("max".to_owned(), |limit| limit.0.to_string())
}

/// Weights on the scale of systemd's `IOWeight=`, so that what is measured can be deployed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BfqWeights {
    pub service: u32,
    pub neighbour: u32,
}

/// The `io.bfq.weight` that systemd makes of an `IOWeight=`. BFQ's weights end at 1000, and not at 10000.
pub fn bfq_weight(io_weight: u32) -> u32 {
    if io_weight <= 100 { io_weight } else { 100 + (io_weight - 100) / 11 }
}
