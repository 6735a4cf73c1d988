//! Which QoS settings an `iocost-qos` job probes.

use isobench_model::iocost::{Model, QosOverride};
use isobench_model::profile::SweepProfile;

/// The kernel's limits on vrate, in percent.
pub const VRATE_RANGE: (f64, f64) = (1.0, 10_000.0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dither {
    Off,
    Random,
    By(f64),
}

#[derive(Clone, Debug)]
pub struct ProbeList {
    pub explicit: Vec<QosOverride>,
    pub vrate_min: f64,
    pub vrate_max: f64,
    /// The number of vrates in the sweep, or 0 for no sweep.
    pub intervals: u32,
    pub dither: Dither,
}

impl ProbeList {
    fn step(&self) -> f64 {
        let gaps = if self.vrate_min == 0.0 { self.intervals } else { self.intervals.saturating_sub(1) };
        (self.vrate_max - self.vrate_min) / f64::from(gaps.max(1))
    }

    /// How far the sweep is shifted. `draw` is a random number from 0 to 1.
    pub fn shift(&self, stored: Option<f64>, draw: f64) -> Option<f64> {
        let centre = if self.vrate_min == 0.0 { -0.5 } else { 0.0 };
        match self.dither {
            Dither::Off => None,
            Dither::By(shift) => Some(shift),
            Dither::Random => Some(stored.unwrap_or((centre + draw - 0.5) * self.step())),
        }
    }

    /// The baseline, the explicit groups, then the sweep from the top down.
    pub fn overrides(&self, shift: Option<f64>) -> Vec<QosOverride> {
        let vrates = (0..self.intervals)
            .map(|index| self.vrate_max + shift.unwrap_or(0.0) - f64::from(index) * self.step());
        let sweep = vrates.map(to_hundredths).filter(|vrate| (VRATE_RANGE.0..=VRATE_RANGE.1).contains(vrate));
        [QosOverride::off()]
            .into_iter()
            .chain(self.explicit.iter().copied())
            .chain(sweep.map(QosOverride::pinned))
            .collect()
    }
}

/// The kernel keeps two decimals.
pub fn to_hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// The lowest vrate that leaves the machine enough IO to work.
pub fn vrate_floor(model: &Model, sweep: &SweepProfile) -> f64 {
    let bandwidths = [model.rbps, model.wbps].map(|bps| sweep.min_bps.as_f64() / bps as f64);
    let rates = [model.rseqiops, model.rrandiops, model.wseqiops, model.wrandiops]
        .map(|iops| f64::from(sweep.min_iops) / iops as f64);
    to_hundredths(100.0 * bandwidths.into_iter().chain(rates).fold(0.0, f64::max))
}

/// Raises a probe's least vrate to `floor`. Returns `None` if the probe lies wholly below it, and is to be skipped.
pub fn above_floor(change: QosOverride, floor: f64) -> Option<QosOverride> {
    match (change.min, change.max) {
        (_, Some(max)) if max < floor => None,
        (Some(min), Some(_)) => Some(QosOverride { min: Some(min.max(floor)), ..change }),
        _ => Some(change),
    }
}
