//! Finds the seconds that measured something other than what was set up.

use isobench_model::iocost::Qos;
use isobench_model::profile::Profile;
use isobench_model::sample::{Group, Sample};
use isobench_model::scenario::{Name, Setup};
use isobench_model::units::Bytes;

use super::foreign_io::ForeignIo;
use crate::Interference;

/// How far vrate may be outside its bounds, in percentage points.
const VRATE_TOLERANCE: f64 = 1.0;
/// How long vrate or the service's memory may be astray.
const PATIENCE_SECONDS: u32 = 10;
/// `memory.low` is best effort: in the lab, with iocost off, the service dips to 94% of it.
const PROTECTION_HELD: f64 = 0.75;

#[derive(Default)]
pub(crate) struct InterferenceCheck {
    finding: Option<Interference>,
    stray_vrate_seconds: u32,
    unprotected_seconds: u32,
    memory_before_hog: Bytes,
    foreign_io: ForeignIo,
}

impl InterferenceCheck {
    /// Takes every sample. `is_measured` is false for those of a command, while the setup changes.
    pub fn see(&mut self, sample: &Sample, is_measured: bool, setup: &Setup, profile: &Profile) {
        let killed = sample.deaths.iter().find(|death| death.workload != Name::HOG && !death.by_watchdog);
        let accident = killed.map(|death| Interference::Killed(death.clone()));
        let findings = [
            accident,
            sample.disturbances.first().cloned().map(Interference::SeenByRig),
            self.foreign_io.see(sample, is_measured, profile),
            self.stray_vrate(sample, is_measured, setup),
            self.lost_protection(sample, setup),
        ];
        self.finding = self.finding.take().or(findings.into_iter().flatten().next());
    }

    /// What interfered with the measurement, if anything did.
    pub fn finding(&self) -> Option<&Interference> {
        self.finding.as_ref()
    }

    pub fn start_afresh(&mut self) {
        (self.finding, self.stray_vrate_seconds, self.unprotected_seconds) = (None, 0, 0);
        self.foreign_io.start_afresh();
    }

    fn stray_vrate(&mut self, sample: &Sample, is_measured: bool, setup: &Setup) -> Option<Interference> {
        let qos = setup.control.iocost().filter(|_| setup.enforce.io && is_measured).map(|params| params.qos);
        let missed = qos.filter(|qos| is_astray(sample, qos));
        self.stray_vrate_seconds = missed.map_or(0, |_| self.stray_vrate_seconds + 1);
        let qos = missed.filter(|_| self.stray_vrate_seconds >= PATIENCE_SECONDS)?;
        Some(Interference::StrayVrate { vrate: sample.vrate, qos })
    }

    fn lost_protection(&mut self, sample: &Sample, setup: &Setup) -> Option<Interference> {
        let memory = sample.groups[Group::WORKLOAD].memory;
        if sample.hog.is_none() {
            self.memory_before_hog = memory;
        }
        let promised = setup.protected.min(self.memory_before_hog);
        let is_short =
            setup.enforce.mem && sample.service.is_some() && memory < promised.scaled(PROTECTION_HELD);
        self.unprotected_seconds = if is_short { self.unprotected_seconds + 1 } else { 0 };
        (self.unprotected_seconds >= PATIENCE_SECONDS)
            .then_some(Interference::LostProtection { kept: memory, promised })
    }
}

/// Whether the kernel's vrate was outside these bounds.
pub(crate) fn is_astray(sample: &Sample, qos: &Qos) -> bool {
    !sample
        .vrate
        .is_some_and(|vrate| (qos.min - VRATE_TOLERANCE..=qos.max + VRATE_TOLERANCE).contains(&vrate))
}
