//! The iocost parameters, under the kernel's names.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::units::Micros;

/// `io.cost.model`: bytes per second, and 4 KiB IOs per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    pub rbps: u64,
    pub rseqiops: u64,
    pub rrandiops: u64,
    pub wbps: u64,
    pub wseqiops: u64,
    pub wrandiops: u64,
}

impl Model {
    /// In the kernel's order.
    pub const NAMES: [&str; 6] = ["rbps", "rseqiops", "rrandiops", "wbps", "wseqiops", "wrandiops"];

    /// In the order of [`Self::NAMES`].
    pub fn values(self) -> [u64; 6] {
        [self.rbps, self.rseqiops, self.rrandiops, self.wbps, self.wseqiops, self.wrandiops]
    }

    pub fn from_values([rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops]: [u64; 6]) -> Self {
        Self { rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops }
    }

    /// Every value times `factor`, rounded half away from zero.
    pub fn scaled(self, factor: f64) -> Self {
        Self::from_values(self.values().map(|value| (value as f64 * factor).round() as u64))
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops } = self;
        write!(
            f,
            "rbps={rbps} rseqiops={rseqiops} rrandiops={rrandiops} wbps={wbps} wseqiops={wseqiops} wrandiops={wrandiops}"
        )
    }
}

/// `io.cost.qos`. A percentile of 0 turns its target off; `min` and `max` bound vrate, in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Qos {
    pub rpct: f64,
    pub rlat: Micros,
    pub wpct: f64,
    pub wlat: Micros,
    pub min: f64,
    pub max: f64,
}

impl fmt::Display for Qos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rpct, rlat: Micros(rlat), wpct, wlat: Micros(wlat), min, max } = self;
        write!(f, "rpct={rpct:.2} rlat={rlat} wpct={wpct:.2} wlat={wlat} min={min:.2} max={max:.2}")
    }
}

/// All that the controller needs to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IocostParams {
    pub model: Model,
    pub qos: Qos,
}

/// What one probe changes in the base QoS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QosOverride {
    pub off: bool,
    pub rpct: Option<f64>,
    pub rlat: Option<Micros>,
    pub wpct: Option<f64>,
    pub wlat: Option<Micros>,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl QosOverride {
    pub fn off() -> Self {
        Self { off: true, ..Self::default() }
    }

    pub fn pinned(vrate: f64) -> Self {
        Self { min: Some(vrate), max: Some(vrate), ..Self::default() }
    }

    /// The vrate, if this pins one and changes nothing else.
    pub fn pinned_vrate(&self) -> Option<f64> {
        self.min.filter(|vrate| *self == Self::pinned(*vrate))
    }

    /// The QoS to run with, or `None` for iocost off. A lone bound drags the other along, since
    /// the kernel refuses `min` above `max`.
    pub fn apply(&self, base: Qos) -> Option<Qos> {
        let max = self.max.unwrap_or(base.max.max(self.min.unwrap_or(0.0)));
        (!self.off).then(|| Qos {
            rpct: self.rpct.unwrap_or(base.rpct),
            rlat: self.rlat.unwrap_or(base.rlat),
            wpct: self.wpct.unwrap_or(base.wpct),
            wlat: self.wlat.unwrap_or(base.wlat),
            min: self.min.unwrap_or(base.min).min(max),
            max,
        })
    }
}

/// The controller as the kernel shows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IocostState {
    /// Percent; `None` while off.
    #[serde(with = "crate::absent")]
    pub vrate: Option<f64>,
    pub model: ModelState,
    pub qos: QosState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelState {
    pub ctrl: String,
    pub model: String,
    #[serde(flatten)]
    pub values: Model,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QosState {
    pub enable: u32,
    pub ctrl: String,
    #[serde(flatten)]
    pub values: Qos,
}

impl IocostState {
    /// Whether both were set alike. The kernel moves vrate, and any automatic values, by itself.
    pub fn is_set_as(&self, other: &Self) -> bool {
        let set = |Self { model, qos, .. }: &Self| {
            (
                qos.enable,
                (model.ctrl != "auto").then_some(model.values),
                (qos.ctrl != "auto").then_some(qos.values),
            )
        };
        set(self) == set(other)
    }

    /// The parameters in force, or `None` while off.
    pub fn active(&self) -> Option<IocostParams> {
        (self.qos.enable != 0).then_some(IocostParams { model: self.model.values, qos: self.qos.values })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_bound_never_leaves_min_above_max() {
        let base = Qos { min: 60.0, max: 100.0, ..Qos::default() };
        let bounds = |min, max| {
            let qos = QosOverride { min, max, ..QosOverride::default() }.apply(base).unwrap();
            (qos.min, qos.max)
        };
        assert_eq!(bounds(None, Some(40.0)), (40.0, 40.0));
        assert_eq!(bounds(Some(120.0), None), (120.0, 120.0));
        assert_eq!(bounds(Some(70.0), None), (70.0, 100.0));
    }
}
