//! Which QoS settings an `iocost-qos` job probes.

use crate::iocost::{Model, QosOverride};
use crate::parse;
use crate::profile::SweepProfile;
use crate::spec::{PropGroup, PropReader, SpecError};
use crate::units::Micros;

/// The kernel's limits on vrate, in percent.
const VRATE_RANGE: (f64, f64) = (1.0, 10_000.0);
const DEFAULT_INTERVALS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Dither {
    Off,
    Random,
    By(f64),
}

#[derive(Clone, Debug)]
pub struct ProbeList {
    explicit: Vec<QosOverride>,
    vrate_min: f64,
    vrate_max: f64,
    /// 0 for no sweep.
    intervals: u32,
    dither: Dither,
}

impl ProbeList {
    pub fn read(reader: &mut PropReader, groups: &[PropGroup]) -> Result<Self, SpecError> {
        let dither = |text: &str| match text {
            "" | "true" => Ok(Dither::Random),
            "false" => Ok(Dither::Off),
            shift => parse::number_within(-100.0, 100.0)(shift).map(Dither::By),
        };
        let intervals = reader.get("vrate-intvs", parse::count_within(0, 100))?.unwrap_or(0);
        let list = Self {
            explicit: groups.iter().map(read_override).collect::<Result<_, _>>()?,
            vrate_min: reader.get("vrate-min", parse::number_within(0.0, VRATE_RANGE.1))?.unwrap_or(0.0),
            vrate_max: reader
                .get("vrate-max", parse::number_within(VRATE_RANGE.0, VRATE_RANGE.1))?
                .unwrap_or(100.0),
            intervals: if intervals == 0 && groups.is_empty() { DEFAULT_INTERVALS } else { intervals },
            dither: reader.get("dither", dither)?.unwrap_or(Dither::Off),
        };
        if list.vrate_min >= list.vrate_max {
            return Err(SpecError::Inconsistent("vrate-min must be below vrate-max".to_owned()));
        }
        Ok(list)
    }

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
fn to_hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// From `rpct`, `rlat`, `wpct`, `wlat`, `min`, `max`, or `vrate` for the last two.
pub fn read_override(group: &PropGroup) -> Result<QosOverride, SpecError> {
    let percentile = |text: &str| parse::number_within(0.0, 100.0)(text).map(to_hundredths);
    let latency = |text: &str| parse::count_within(0, u32::MAX)(text).map(|micros| Micros(micros.into()));
    let vrate = |text: &str| parse::number_within(VRATE_RANGE.0, VRATE_RANGE.1)(text).map(to_hundredths);
    let mut reader = PropReader::new(group);
    let pinned = reader.get("vrate", vrate)?;
    let change = QosOverride {
        off: false,
        rpct: reader.get("rpct", percentile)?,
        rlat: reader.get("rlat", latency)?,
        wpct: reader.get("wpct", percentile)?,
        wlat: reader.get("wlat", latency)?,
        min: reader.get("min", vrate)?.or(pinned),
        max: reader.get("max", vrate)?.or(pinned),
    };
    reader.finish()?;
    match (change.min, change.max) {
        (Some(min), Some(max)) if min > max => {
            Err(SpecError::Inconsistent(format!("min={min} is above max={max}")))
        }
        _ => Ok(change),
    }
}

/// The lowest vrate that leaves the machine enough IO to work.
pub fn vrate_floor(model: &Model, sweep: &SweepProfile) -> f64 {
    let bandwidths = [model.rbps, model.wbps].map(|bps| sweep.min_bps.as_f64() / bps as f64);
    let rates = [model.rseqiops, model.rrandiops, model.wseqiops, model.wrandiops]
        .map(|iops| f64::from(sweep.min_iops) / iops as f64);
    to_hundredths(100.0 * bandwidths.into_iter().chain(rates).fold(0.0, f64::max))
}

/// `None` if the probe is to be skipped.
pub fn above_floor(change: QosOverride, floor: f64) -> Option<QosOverride> {
    match (change.min, change.max) {
        (_, Some(max)) if max < floor => None,
        (Some(min), Some(_)) => Some(QosOverride { min: Some(min.max(floor)), ..change }),
        _ => Some(change),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;
    use crate::spec::JobSpec;

    fn vrates(spec: &str, stored: Option<f64>, draw: f64) -> Vec<f64> {
        let spec: JobSpec = spec.parse().unwrap();
        let list = ProbeList::read(&mut spec.first_group(), spec.later_groups()).unwrap();
        list.overrides(list.shift(stored, draw)).iter().filter_map(QosOverride::pinned_vrate).collect()
    }

    #[test]
    fn sweeps_descend_between_their_ends() {
        assert_eq!(vrates("iocost-qos", None, 0.0), [100.0, 80.0, 60.0, 40.0, 20.0]);
        assert_eq!(
            vrates("iocost-qos:vrate-min=50,vrate-intvs=3:vrate=33", None, 0.0),
            [33.0, 100.0, 75.0, 50.0]
        );
        assert_eq!(vrates("iocost-qos:vrate-min=50,vrate-intvs=1", None, 0.0), [100.0]);
        assert_eq!(vrates("iocost-qos::vrate=33", None, 0.0), [33.0]);
    }

    #[test]
    fn a_stored_shift_beats_a_new_draw() {
        let spec = "iocost-qos:dither,vrate-max=125,vrate-intvs=25";
        let resumed = vrates(spec, Some(-4.723), 0.9);
        assert_eq!((resumed.len(), resumed[0], resumed[23]), (24, 120.28, 5.28));
        assert_eq!([0.0, 1.0].map(|draw| vrates(spec, None, draw)[0]), [120.0, 125.0]);
    }

    #[test]
    fn the_floor_skips_or_raises() {
        let model = Model {
            rbps: 1000 << 20,
            wbps: 500 << 20,
            rseqiops: 9000,
            rrandiops: 9000,
            wseqiops: 9000,
            wrandiops: 9000,
        };
        let floor = vrate_floor(&model, &Profile::new(false, false).sweep);
        assert_eq!(floor, 25.0);
        assert_eq!(above_floor(QosOverride::pinned(20.0), floor), None);
        let ranged = QosOverride { min: Some(10.0), ..QosOverride::pinned(80.0) };
        assert_eq!(above_floor(ranged, floor).unwrap().min, Some(25.0));
    }
}
