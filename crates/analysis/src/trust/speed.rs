//! Whether a disk reads about as fast as the one that its parameters were measured on.

use isobench_model::imported::ParameterSet;
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::plausibility::LEAST_SHARE;
use isobench_model::units::{Bytes, Seconds};
use isobench_model::verification::SAME_SPEED;

use super::safety_report::{Guard, SafetyReport};

/// Blocks that were never written read faster than data does, so there is more room above than below.
const MOST_FASTER: f64 = SAME_SPEED * SAME_SPEED;

#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// What the other machine's drive did.
    Peak(Model),
    /// Only a scaled model is known.
    AtLeast(Model),
}

#[derive(Clone, Copy, Debug)]
pub struct ReadSpeed {
    /// Random reads of 4 KiB.
    pub iops: f64,
    /// Whether the CPU may have been their limit.
    pub is_cpu_bound: bool,
    pub bps: f64,
    /// The time of one small read on its own, if that was measured.
    pub latency: Option<Seconds>,
}

impl ReadSpeed {
    /// Objects to parameters that would leave this disk a small part of what it has read.
    pub fn safety_report(self, device: &str, IocostParams { model, qos }: IocostParams) -> SafetyReport {
        // A target that the disk misses even when it is idle keeps vrate at its floor.
        let missed = self.latency.filter(|latency| qos.rpct > 0.0 && qos.rlat.seconds() < *latency);
        let allowed = model.scaled(if missed.is_some() { qos.min } else { qos.max } / 100.0);
        let is_strangled = (allowed.rrandiops as f64) < LEAST_SHARE * self.iops
            || (allowed.rbps as f64) < LEAST_SHARE * self.bps;
        let cause = missed.map(|latency| {
            format!(", since a read takes {} µs and rlat is {}", latency.micros().0, qos.rlat.0)
        });
        let text = format!(
            "would hold {device} to {} IOPS and {}/s{}, and it reads {:.0} IOPS and {}/s; check the figures and their units",
            allowed.rrandiops,
            Bytes(allowed.rbps),
            cause.unwrap_or_default(),
            self.iops,
            Bytes::from_f64(self.bps)
        );
        let mut safety_report = SafetyReport::default();
        safety_report.object_if(Guard::Speed, is_strangled.then_some(text));
        safety_report
    }
}

impl Expected {
    /// The speed to expect for these parameters of an hwdb entry.
    pub fn of_entry(set: &ParameterSet, params: IocostParams) -> Self {
        set.unscaled().map_or(Self::AtLeast(params.model), Self::Peak)
    }

    pub fn safety_report(self, device: &str, found: ReadSpeed) -> SafetyReport {
        let (model, most) = match self {
            Self::Peak(model) => (model, MOST_FASTER),
            Self::AtLeast(model) => (model, f64::INFINITY),
        };
        let is_like = |rate: f64, theirs: u64| (SAME_SPEED.recip()..=most).contains(&(rate / theirs as f64));
        let is_unknown = found.is_cpu_bound && SAME_SPEED * found.iops < model.rrandiops as f64;
        let figures = format!(
            "{device} read {:.0} IOPS and {}/s, and the parameters are for a drive of {} IOPS and {}/s",
            found.iops,
            Bytes::from_f64(found.bps),
            model.rrandiops,
            Bytes(model.rbps)
        );
        let mut safety_report = SafetyReport::default();
        let fits = is_like(found.bps, model.rbps) && (is_unknown || is_like(found.iops, model.rrandiops));
        let text =
            || format!("{figures}; try again while the disk is idle, or measure it with `isobench tune`");
        safety_report.object_if(Guard::Drive, (!fits).then(text));
        let unknown =
            || format!("the CPU limited the small reads, so only the bandwidth was checked: {figures}");
        safety_report.warnings.extend(is_unknown.then(unknown));
        safety_report
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_that_would_leave_a_tenth_of_a_disk_are_stopped() {
        use isobench_model::iocost::Qos;
        use isobench_model::units::Micros;

        let found =
            ReadSpeed { iops: 9000.0, bps: 9e6, is_cpu_bound: false, latency: Some(Seconds::millis(0.1)) };
        let objection = |bps, iops, qos| {
            let model = Model::from_values([bps, iops, iops, bps, iops, iops]);
            found
                .safety_report("sda", IocostParams { model, qos })
                .objections
                .pop()
                .map(|objection| objection.text)
        };
        let target = |rlat| Qos { rpct: 95.0, rlat: Micros(rlat), ..Qos::OF_KERNEL };
        assert_eq!(
            [objection(1 << 20, 1000, Qos::PINNED), objection(9 << 20, 9000, target(500))],
            [None, None]
        );
        assert!(
            objection(1 << 20, 800, Qos::PINNED)
                .unwrap()
                .contains("800 IOPS and 1.0M/s, and it reads 9000 IOPS")
        );
        assert!(objection(520, 9000, Qos::PINNED).is_some());
        assert!(objection(9 << 20, 9000, target(50)).unwrap().contains("takes 100 µs"));
    }

    #[test]
    fn a_disk_far_from_the_measured_one_is_stopped_unless_the_cpu_was_the_limit() {
        let model = Model::from_values([1000; 6]);
        let stops = |expected: Expected, iops, bps, is_cpu_bound| {
            !expected
                .safety_report("sda", ReadSpeed { iops, bps, is_cpu_bound, latency: None })
                .objections
                .is_empty()
        };
        let (peak, floor) = (Expected::Peak(model), Expected::AtLeast(model));
        assert!(!stops(peak, 700.0, 2000.0, false) && !stops(floor, 9000.0, 9000.0, false));
        assert!(stops(peak, 600.0, 1000.0, false) && stops(peak, 1000.0, 2500.0, false));
        assert!(stops(floor, 1000.0, 600.0, true) && !stops(floor, 100.0, 1000.0, true));
    }
}
