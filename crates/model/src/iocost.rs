//! The iocost parameters, under the kernel's names.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::dist::{Direction, ReadWrite};
use crate::units::{Bytes, Micros, Seconds};

/// `io.cost.model`: bytes per second, and 4 KiB IOs per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    pub rbps: u64,
    pub rseqiops: u64,
    pub rrandiops: u64,
    pub wbps: u64,
    pub wseqiops: u64,
    pub wrandiops: u64,
}

impl Model {
    /// The model's keys, in the kernel's order.
    pub const NAMES: [&str; 6] = ["rbps", "rseqiops", "rrandiops", "wbps", "wseqiops", "wrandiops"];

    /// The model counts IOs of this size.
    pub const PAGE: Bytes = Bytes::kib(4);

    /// What the kernel has for an SSD before anything is written (`AUTOP_SSD_DFL`).
    pub const OF_KERNEL: Self = Self {
        rbps: 488_636_629,
        rseqiops: 8932,
        rrandiops: 8518,
        wbps: 427_891_549,
        wseqiops: 28_755,
        wrandiops: 21_940,
    };

    /// The bytes and the random IOs a second that the model allows.
    pub fn random_limits(self, direction: Direction) -> (f64, f64) {
        match direction {
            Direction::Read => (self.rbps as f64, self.rrandiops as f64),
            Direction::Write => (self.wbps as f64, self.wrandiops as f64),
        }
    }

    /// The device time that iocost charges for one random IO.
    pub fn random_cost(self, direction: Direction, block: Bytes) -> Seconds {
        let (bps, iops) = self.random_limits(direction);
        Seconds((iops.recip() - Self::PAGE.as_f64() / bps).max(0.0) + block.as_f64() / bps)
    }

    /// The values, in the order of [`Self::NAMES`].
    pub fn values(self) -> [u64; 6] {
        [self.rbps, self.rseqiops, self.rrandiops, self.wbps, self.wseqiops, self.wrandiops]
    }

    pub fn from_values([rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops]: [u64; 6]) -> Self {
        Self { rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops }
    }

    /// Every value times `factor`, rounded half away from zero.
    pub fn scaled(self, factor: f64) -> Self {
        self.scaled_apart(ReadWrite(factor, factor))
    }

    /// The values of reads times one factor, and those of writes times another.
    pub fn scaled_apart(self, factors: ReadWrite<f64>) -> Self {
        Self::from_values(self.exactly_scaled(factors).map(|value| value.round() as u64))
    }

    fn exactly_scaled(self, ReadWrite(reads, writes): ReadWrite<f64>) -> [f64; 6] {
        std::array::from_fn(|index| self.values()[index] as f64 * if index < 3 { reads } else { writes })
    }

    /// Each value over that of `other`.
    pub fn ratios(self, other: Self) -> [f64; 6] {
        std::array::from_fn(|index| self.values()[index] as f64 / other.values()[index] as f64)
    }

    /// How many times as fast as `other` this model is: the geometric mean of the ratios.
    pub fn speed_over(self, other: Self) -> f64 {
        (self.ratios(other).map(f64::ln).iter().sum::<f64>() / 6.0).exp()
    }

    /// The same for reads and for writes apart.
    pub fn speeds_over(self, other: Self) -> ReadWrite<f64> {
        let [rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops] = self.ratios(other);
        ReadWrite((rbps * rseqiops * rrandiops).cbrt(), (wbps * wseqiops * wrandiops).cbrt())
    }

    /// The first key at which this is not `base` times `factors`, but for rounding.
    pub fn departs_from(self, base: Self, factors: ReadWrite<f64>) -> Option<&'static str> {
        let is_off = |index: &usize| {
            let wanted = base.exactly_scaled(factors)[*index];
            !(0.0..=2.0 + 1e-3 * wanted).contains(&(self.values()[*index] as f64 - wanted).abs())
                || wanted.is_infinite()
        };
        (0..Self::NAMES.len()).find(is_off).map(|index| Self::NAMES[index])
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
pub struct Qos {
    pub rpct: f64,
    pub rlat: Micros,
    pub wpct: f64,
    pub wlat: Micros,
    pub min: f64,
    pub max: f64,
}

impl Qos {
    /// The kernel's limits, in percent.
    pub const MIN_VRATE: f64 = 1.0;
    pub const MAX_VRATE: f64 = 10_000.0;
    /// iocost repays a period's unused budget as if the next period ended on time, but its timer is up to two
    /// ticks late. That makes 10 ms last 16 at HZ=250, and a neighbour then overruns the model. This period, the
    /// kernel's own for an SSD, is at most two fifths too long even at HZ=100.
    pub const LEAST_PERIOD: Micros = Micros(50_000);
    /// The latency that gives that period.
    const LEAST_LATENCY: Micros = Micros(Self::LEAST_PERIOD.0 / 2);
    /// The QoS that holds a disk to its model. The latencies then only set iocost's period.
    pub const PINNED: Self = Self {
        rpct: 0.0,
        rlat: Self::LEAST_LATENCY,
        wpct: 0.0,
        wlat: Self::LEAST_LATENCY,
        min: 100.0,
        max: 100.0,
    };
    /// What the kernel has for an SSD before anything is written.
    pub const OF_KERNEL: Self = Self { min: Self::MIN_VRATE, max: Self::MAX_VRATE, ..Self::PINNED };
    /// The kernel shows vrate to two decimals.
    const VRATE_PRECISION: f64 = 0.02;

    /// How often iocost shares the budget out again, by `ioc_refresh_period_us`.
    pub fn period(self) -> Micros {
        let (percentile, latency) =
            if self.rlat >= self.wlat { (self.rpct, self.rlat) } else { (self.wpct, self.wlat) };
        let multiple = if percentile > 0.0 { (((100.0 - percentile) / 5.0) as u64).max(2) } else { 2 };
        Micros(latency.0.saturating_mul(multiple).clamp(1000, 1_000_000))
    }

    /// Makes the period at least [`Self::LEAST_PERIOD`]. A latency that is no target is raised if there is one, and
    /// otherwise that of writes, for which a service waits less often.
    pub fn with_safe_period(self) -> Self {
        match self.period() < Self::LEAST_PERIOD {
            false => self,
            true if self.rpct == 0.0 && self.wpct > 0.0 => Self { rlat: Self::LEAST_LATENCY, ..self },
            true => Self { wlat: Self::LEAST_LATENCY, ..self },
        }
    }

    /// Says that the period is too short, if it is, and names the cure.
    pub fn period_warning(self) -> Option<String> {
        let safe = self.with_safe_period();
        (safe != self).then(|| {
            format!(
                "its latencies give iocost a period of {} ms, at which a neighbour can overrun the model; {}={} makes it {} ms",
                self.period().0 as f64 / 1000.0,
                if safe.rlat == self.rlat { "wlat" } else { "rlat" },
                Self::LEAST_LATENCY.0,
                safe.period().0 / 1000
            )
        })
    }

    pub fn allows_vrate(self, vrate: f64) -> bool {
        (self.min - Self::VRATE_PRECISION..=self.max + Self::VRATE_PRECISION).contains(&vrate)
    }

    /// The kernel moves vrate into new bounds only while the disk seems busy, so a light load could run at the old
    /// vrate for good. Reads under this QoS, whose latency target nothing meets, bring it to `max` within a second.
    pub fn steering(self) -> Self {
        Self { rpct: 95.0, rlat: Micros(1), wpct: 95.0, wlat: Micros(1), min: self.max, max: self.max }
    }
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

impl IocostParams {
    pub fn with_safe_period(self) -> Self {
        Self { qos: self.qos.with_safe_period(), ..self }
    }

    /// Whether both are deployed alike, so that a verification of one speaks for the other.
    pub fn is_alike(self, other: Self) -> bool {
        self.with_safe_period() == other.with_safe_period()
    }

    /// Why the kernel would refuse or misread these parameters, if it would.
    pub fn flaw(&self) -> Option<String> {
        let Qos { rpct, rlat, wpct, wlat, min, max } = self.qos;
        if let Some((name, _)) =
            Model::NAMES.into_iter().zip(self.model.values()).find(|(_, value)| *value == 0)
        {
            return Some(format!("{name}=0, which makes that IO free"));
        }
        let longest = f64::from(u32::MAX);
        let ranges = [
            ("rpct", rpct, 100.0),
            ("wpct", wpct, 100.0),
            ("rlat", rlat.0 as f64, longest),
            ("wlat", wlat.0 as f64, longest),
            ("min", min, Qos::MAX_VRATE),
            ("max", max, Qos::MAX_VRATE),
        ];
        match ranges.into_iter().find(|(_, value, most)| !(0.0..=*most).contains(value)) {
            Some((name, value, most)) => Some(format!("{name}={value:?}, which is not from 0 to {most}")),
            None if min > max => Some(format!("min={min}, which is over max={max}")),
            None => (max == 0.0).then(|| "max=0, which allows no IO".to_owned()),
        }
    }
}

/// How iocost is switched on for a disk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Setting {
    /// The kernel's own model and QoS.
    Auto,
    /// The kernel's own model, with this QoS.
    #[serde(rename = "auto-model")]
    AutoModel(Qos),
    /// Parameters for a kernel whose model has `flushiops`.
    #[serde(rename = "with-flushes")]
    WithFlushes { params: IocostParams, flushiops: u64 },
    #[serde(untagged)]
    User(IocostParams),
}

impl Setting {
    pub const AUTO: &str = "auto";

    /// The text for `io.cost.model` and `io.cost.qos`, after the disk's number.
    pub fn lines(&self) -> [String; 2] {
        match self {
            Self::Auto => ["ctrl=auto".to_owned(), "enable=1 ctrl=auto".to_owned()],
            Self::AutoModel(qos) => ["ctrl=auto".to_owned(), format!("enable=1 ctrl=user {qos}")],
            Self::User(IocostParams { model, qos }) => {
                [format!("ctrl=user model=linear {model}"), format!("enable=1 ctrl=user {qos}")]
            }
            Self::WithFlushes { params, flushiops } => {
                let [model, qos] = Self::User(*params).lines();
                [format!("{model} flushiops={flushiops}"), qos]
            }
        }
    }

    pub fn params(&self) -> Option<IocostParams> {
        if let Self::User(params) | Self::WithFlushes { params, .. } = self { Some(*params) } else { None }
    }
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
    /// The vrate in percent, or `None` while iocost is off.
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
    /// The value is `None` where the kernel has no such key, or no line for the disk. At 0, flushes are free.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flushiops: Option<u64>,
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
                (model.ctrl != "auto").then_some((model.values, model.flushiops.unwrap_or(0))),
                (qos.ctrl != "auto").then_some(qos.values),
            )
        };
        set(self) == set(other)
    }

    /// The setting in force, or `None` while iocost is off.
    pub fn setting(&self) -> Option<Setting> {
        let is_auto = self.model.ctrl == Setting::AUTO;
        self.active().map(|params| match self.model.flushiops {
            _ if is_auto && self.qos.ctrl == Setting::AUTO => Setting::Auto,
            _ if is_auto => Setting::AutoModel(params.qos),
            Some(flushiops @ 1..) => Setting::WithFlushes { params, flushiops },
            _ => Setting::User(params),
        })
    }

    /// Settings are compared by their lines, which keep two decimals as the kernel does.
    pub fn has(&self, wanted: &Setting) -> bool {
        self.setting().is_some_and(|setting| setting.lines() == wanted.lines())
    }

    /// The present vrate, if it lies outside `min` and `max`.
    pub fn stray_vrate(&self) -> Option<f64> {
        self.vrate.filter(|vrate| self.active().is_some_and(|params| !params.qos.allows_vrate(*vrate)))
    }

    /// The parameters in force, or `None` while off.
    pub fn active(&self) -> Option<IocostParams> {
        (self.qos.enable != 0).then_some(IocostParams { model: self.model.values, qos: self.qos.values })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_period_follows_the_larger_latency_and_its_percentile() {
        let period = |rpct, rlat, wpct, wlat| {
            Qos { rpct, rlat: Micros(rlat), wpct, wlat: Micros(wlat), ..Qos::PINNED }.period().0
        };
        assert_eq!(period(0.0, 5000, 0.0, 5000), 10_000);
        assert_eq!(period(50.0, 5000, 95.0, 5000), 50_000);
        assert_eq!(period(50.0, 5000, 95.0, 5001), 10_002);
        assert_eq!([period(0.0, 0, 0.0, 0), period(0.0, 0, 0.0, u64::MAX)], [1000, 1_000_000]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_safe_period_lasts_five_ticks_at_any_hz_and_keeps_the_read_target(
            rpct in prop_oneof![Just(0.0), 1.0..100.0], wpct in prop_oneof![Just(0.0), 1.0..100.0],
            rlat in 0..60_000u64, wlat in 0..60_000u64,
        ) {
            let qos = Qos { rpct, rlat: Micros(rlat), wpct, wlat: Micros(wlat), ..Qos::PINNED };
            let safe = qos.with_safe_period();
            for tick in [10_000, 4000, 3333, 1000] {
                prop_assert!(safe.period().0 >= 5 * tick);
            }
            prop_assert_eq!(safe == qos, qos.period_warning().is_none());
            prop_assert!(safe.period_warning().is_none() && (rpct == 0.0 || safe.rlat == qos.rlat));
        }
    }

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
