//! Finds the seconds that measured something other than what was set up.

use std::collections::VecDeque;

use isobench_model::iocost::Qos;
use isobench_model::profile::Profile;
use isobench_model::sample::{CgroupSample, Sample};
use isobench_model::scenario::{Name, Setup};
use isobench_model::units::Bytes;

use crate::Interference;

/// Percentage points.
const VRATE_TOLERANCE: f64 = 1.0;
/// How long vrate or the service's memory may be astray.
const PATIENCE_SECONDS: u32 = 10;
/// `memory.low` is best effort: in the lab, with iocost off, the service dips to 94% of it.
const PROTECTION_HELD: f64 = 0.75;
const FOREIGN_WINDOW_SECONDS: usize = 20;
const FOREIGN_SHARE: f64 = 0.2;
const MAX_READS_IN_FLIGHT: f64 = 256.0;

#[derive(Default)]
pub(crate) struct InterferenceCheck {
    finding: Option<Interference>,
    stray_vrate_seconds: u32,
    unprotected_seconds: u32,
    memory_before_hog: Bytes,
    bytes: Traffic,
    reads: Traffic,
}

impl InterferenceCheck {
    /// Takes every sample. `is_measured` is false for those of a command, while the setup changes.
    pub fn see(&mut self, sample: &Sample, is_measured: bool, setup: &Setup, profile: &Profile) {
        let killed = sample.deaths.iter().find(|death| death.workload != Name::HOG && !death.by_watchdog);
        let accident = killed.map(|death| Interference::Killed(death.clone()));
        let findings = [
            accident,
            sample.disturbances.first().cloned().map(Interference::SeenByRig),
            self.foreign_load(sample, is_measured, profile),
            self.stray_vrate(sample, is_measured, setup),
            self.lost_protection(sample, setup),
        ];
        self.finding = self.finding.take().or(findings.into_iter().flatten().next());
    }

    /// Why the measurement is void, if it is.
    pub fn finding(&self) -> Option<&Interference> {
        self.finding.as_ref()
    }

    pub fn start_afresh(&mut self) {
        (self.finding, self.stray_vrate_seconds, self.unprotected_seconds) = (None, 0, 0);
        self.bytes.window.clear();
        self.reads.window.clear();
    }

    fn stray_vrate(&mut self, sample: &Sample, is_measured: bool, setup: &Setup) -> Option<Interference> {
        let qos = setup.control.iocost().filter(|_| setup.enforce.io && is_measured).map(|params| params.qos);
        let missed = qos.filter(|qos| is_astray(sample, qos));
        self.stray_vrate_seconds = missed.map_or(0, |_| self.stray_vrate_seconds + 1);
        let qos = missed.filter(|_| self.stray_vrate_seconds >= PATIENCE_SECONDS)?;
        Some(Interference::StrayVrate { vrate: sample.vrate, qos })
    }

    fn lost_protection(&mut self, sample: &Sample, setup: &Setup) -> Option<Interference> {
        let memory = sample.workload.memory;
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

    /// Less than the least IO that a machine needs to work does not count, however idle the disk is.
    fn foreign_load(
        &mut self,
        sample: &Sample,
        is_measured: bool,
        profile: &Profile,
    ) -> Option<Interference> {
        let bytes = |cgroup: &CgroupSample| cgroup.io("rbytes") + cgroup.io("wbytes");
        let shares = [
            self.bytes.push(
                sample,
                bytes,
                profile.memory.share.as_f64(),
                is_measured,
                profile.sweep.min_bps.as_f64(),
            ),
            self.reads.push(
                sample,
                |cgroup| cgroup.io("rios"),
                MAX_READS_IN_FLIGHT,
                is_measured,
                profile.sweep.min_iops.into(),
            ),
        ];
        let share = shares.into_iter().flatten().reduce(f64::max)?;
        Some(Interference::ForeignIo { share })
    }
}

/// The kernel counts our IO when it is submitted and the disk's when it completes. So only what
/// completes beyond all that we have in flight is somebody else's.
#[derive(Default)]
struct Traffic {
    in_flight: f64,
    /// Foreign and total, for each second.
    window: VecDeque<(f64, f64)>,
}

impl Traffic {
    /// The foreign share, if it is too large.
    fn push(
        &mut self,
        sample: &Sample,
        amount: impl Fn(&CgroupSample) -> u64,
        max_in_flight: f64,
        is_measured: bool,
        least_rate: f64,
    ) -> Option<f64> {
        let done = amount(&sample.root) as f64;
        let balance = self.in_flight + (amount(&sample.workload) + amount(&sample.system)) as f64 - done;
        self.in_flight = balance.clamp(0.0, max_in_flight);
        if is_measured {
            self.window.push_front(((-balance).max(0.0), done));
            self.window.truncate(FOREIGN_WINDOW_SECONDS);
        }
        let (foreign, total) =
            self.window.iter().fold((0.0, 0.0), |sum, second| (sum.0 + second.0, sum.1 + second.1));
        (foreign > FOREIGN_SHARE * total && foreign > least_rate * FOREIGN_WINDOW_SECONDS as f64)
            .then(|| foreign / total)
    }
}

/// Whether the kernel's vrate was outside these bounds.
pub(crate) fn is_astray(sample: &Sample, qos: &Qos) -> bool {
    !sample
        .vrate
        .is_some_and(|vrate| (qos.min - VRATE_TOLERANCE..=qos.max + VRATE_TOLERANCE).contains(&vrate))
}
