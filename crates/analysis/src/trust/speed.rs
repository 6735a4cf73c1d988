//! Whether a disk reads about as fast as the one that its parameters were measured on.

use isobench_model::imported::ParameterSet;
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::units::Bytes;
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
    fn a_disk_far_from_the_measured_one_is_stopped_unless_the_cpu_was_the_limit() {
        let model = Model::from_values([1000; 6]);
        let stops = |expected: Expected, iops, bps, is_cpu_bound| {
            !expected.safety_report("sda", ReadSpeed { iops, bps, is_cpu_bound }).objections.is_empty()
        };
        let (peak, floor) = (Expected::Peak(model), Expected::AtLeast(model));
        assert!(!stops(peak, 700.0, 2000.0, false) && !stops(floor, 9000.0, 9000.0, false));
        assert!(stops(peak, 600.0, 1000.0, false) && stops(peak, 1000.0, 2500.0, false));
        assert!(stops(floor, 1000.0, 600.0, true) && !stops(floor, 100.0, 1000.0, true));
    }
}
