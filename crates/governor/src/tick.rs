//! What a disk and its users did over a short time.

use isobench_model::units::Seconds;

use crate::load::Load;

pub const TICK: Seconds = Seconds::millis(200.0);
/// The kernel shows the sums of latencies in whole milliseconds.
const RESOLUTION: Seconds = Seconds::millis(1.0);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tick {
    pub length: Seconds,
    /// What the disk completed.
    pub disk: Load,
    /// The sum of the latencies of the reads that ended, and that of the writes. A wait for iocost is in neither.
    pub read_time: Seconds,
    pub write_time: Seconds,
    /// The IOs in the disk's queue at the end.
    pub in_flight: f64,
    pub services: Party,
    pub neighbours: Party,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Party {
    /// What these cgroups submitted.
    pub load: Load,
    /// The share of the time in which they waited for iocost.
    pub wait: f64,
    /// The share of the time in which they owed iocost for IO that could not wait. A leak is silent while it pays that off.
    pub debt: f64,
}

impl Tick {
    /// Several ticks as one.
    pub(crate) fn joined(ticks: &[Self]) -> Self {
        let sum = |time: fn(&Self) -> Seconds| Seconds(ticks.iter().map(|tick| time(tick).0).sum());
        let length = sum(|tick| tick.length);
        let weighed = || ticks.iter().map(|tick| (tick, tick.length.0 / length.0));
        let mean = |load: &dyn Fn(&Self) -> Load| {
            weighed().fold(Load::default(), |all, (tick, weight)| {
                all.combined(load(tick).scaled(weight), |a, b| a + b)
            })
        };
        let party = |party: fn(&Self) -> Party| Party {
            load: mean(&|tick| party(tick).load),
            wait: weighed().map(|(tick, weight)| party(tick).wait * weight).sum(),
            debt: weighed().map(|(tick, weight)| party(tick).debt * weight).sum(),
        };
        Self {
            length,
            disk: mean(&|tick| tick.disk),
            read_time: sum(|tick| tick.read_time),
            write_time: sum(|tick| tick.write_time),
            in_flight: ticks.last().map_or(0.0, |tick| tick.in_flight),
            services: party(|tick| tick.services),
            neighbours: party(|tick| tick.neighbours),
        }
    }

    /// The mean latency of all IOs, or that of the reads if it is worse. There is none if no IO ended.
    pub(crate) fn latency(&self) -> Option<Seconds> {
        let mean = |time: f64, iops: f64| (iops > 0.0).then(|| time / (iops * self.length.0));
        let all = mean(self.read_time.0 + self.write_time.0, self.disk.iops())?;
        Some(Seconds(all.max(mean(self.read_time.0 - RESOLUTION.0, self.disk.read_iops).unwrap_or(0.0))))
    }

    /// The mean number of IOs in flight, by Little's law.
    pub(crate) fn depth(&self) -> f64 {
        (self.read_time.0 + self.write_time.0) / self.length.0
    }

    /// The services' share of what the disk did, by IOs and by bytes. The lesser is first.
    pub(crate) fn services_shares(&self) -> [f64; 2] {
        let share = |rate: fn(Load) -> f64| rate(self.services.load) / rate(self.disk).max(f64::MIN_POSITIVE);
        let (ios, bytes) = (share(Load::iops), share(Load::bps));
        [ios.min(bytes), ios.max(bytes)]
    }

    /// The neighbours' share of what was submitted, by IOs or by bytes.
    pub(crate) fn neighbours_share(&self) -> f64 {
        let share = |rate: fn(Load) -> f64| {
            let theirs = rate(self.neighbours.load);
            theirs / (theirs + rate(self.services.load)).max(rate(self.disk)).max(f64::MIN_POSITIVE)
        };
        share(Load::iops).max(share(Load::bps))
    }
}
