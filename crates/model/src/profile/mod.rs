//! Every size and duration of the method. Formulas and pass thresholds are not here: they never
//! change. Plain numbers whose names end in `_seconds` count per-second samples.

mod name;
mod presets;

use serde::{Deserialize, Serialize};

pub use self::name::ProfileName;
use crate::units::{Bytes, Micros, Seconds};

const MIN_SWAP: Bytes = Bytes::gib(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub name: ProfileName,
    pub memory: MemoryProfile,
    pub service: ServiceProfile,
    pub sizing: SizingProfile,
    pub protection: ProtectionProfile,
    pub iogen: IogenProfile,
    pub sweep: SweepProfile,
    #[serde(default)]
    pub slices: SliceProfile,
    #[serde(default)]
    pub search: SearchProfile,
    /// Method 1 had no search for the cliff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cliff: Option<CliffProfile>,
    /// The host's MGLRU stays on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_mglru: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryProfile {
    /// The memory profile in GiB, if these sizes are those of one.
    #[serde(with = "crate::absent")]
    pub gib: Option<u32>,
    /// What the balloon leaves beside the hog.
    pub share: Bytes,
    /// What the balloon leaves while sizing.
    pub target: Bytes,
    /// The service's `memory.low` beside the hog.
    pub protected: Bytes,
    /// Whether the available memory is found by sizing without a balloon, rather than by asking the kernel.
    pub search_available: bool,
}

impl MemoryProfile {
    pub const STANDARD_GIB: u32 = 16;
    /// The part of the share that is left unprotected.
    pub const STANDARD_MARGIN: f64 = 0.25;

    /// The sizes that suit a machine with `gib` of memory.
    pub fn of_machine(gib: u32) -> Self {
        let whole = Bytes::gib(gib.into());
        let share = match gib {
            ..=4 => whole.scaled(0.5),
            5..=16 => whole.scaled(0.75),
            _ => whole - Bytes::gib(8),
        };
        Self { gib: Some(gib), search_available: true, ..Self::of_share(share) }
    }

    /// The share of a machine's memory that is protected when a disk is measured.
    pub fn protected_share() -> f64 {
        Self::of_machine(Self::STANDARD_GIB).protected.as_f64()
            / Bytes::gib(Self::STANDARD_GIB.into()).as_f64()
    }

    /// Half of the `memory` that is not for the services by default. A leak with this limit swaps before they run short.
    pub fn leak_limit(memory: Bytes) -> Bytes {
        memory.scaled((1.0 - Self::protected_share()) / 2.0)
    }

    /// The memory of a machine that has just the usual room beside this share.
    pub fn whole(&self) -> Bytes {
        self.share.scaled(4.0 / 3.0)
    }

    /// Sizes that match no memory profile.
    pub fn of_share(share: Bytes) -> Self {
        let target = share - share.scaled(0.125).min(Bytes::gib(1));
        let protected = share.scaled(1.0 - Self::STANDARD_MARGIN);
        Self { gib: None, share, target, protected, search_available: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceProfile {
    pub hash_size: Bytes,
    pub chunk_pages: u32,
    pub log_bps: Bytes,
    /// The request rate under fake CPU load.
    pub rps_max: u32,
    pub calibration: Calibration,
    /// The share of a request's bytes that its thread holds a buffer for, under fake CPU load. Method 1
    /// had no such setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buffer_share: Option<f64>,
    pub sleep: Seconds,
    pub fake_hash_time: Seconds,
    pub latency_target: Seconds,
    pub data_file_size: Bytes,
    /// A warm service lasts through a sweep, and each sizing starts from the one before. Short windows
    /// need this: a cold service has not filled its memory yet, and so passes at any size.
    pub warm: bool,
}

/// How the rate under real CPU load is found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// Long sleeps would take so many threads to fill the CPUs that memory ran out first.
    pub sleep: Seconds,
    pub latency_target: Seconds,
    /// The share of the rate found that is used. An emulated CPU needs the rest for swapping.
    pub share: f64,
    pub max_rps: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoundTime {
    pub min_seconds: u32,
    pub max_seconds: u32,
}

impl RoundTime {
    const fn new(min_seconds: u32, max_seconds: u32) -> Self {
        Self { min_seconds, max_seconds }
    }

    pub fn times(self, factor: u32) -> Self {
        Self::new(self.min_seconds * factor, self.max_seconds * factor)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SizingProfile {
    /// How far back convergence looks.
    pub window_seconds: u32,
    /// How many seconds of the window must qualify.
    pub converged_seconds: u32,
    pub usage_seconds: u32,
    pub cpu: RoundTime,
    pub search: RoundTime,
    pub refine: RoundTime,
    /// Each refining round multiplies the footprint by this.
    pub refine_step: f64,
    pub loops: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProtectionProfile {
    pub settle_window_seconds: u32,
    pub settle_timeout_seconds: u32,
    /// While tuning, a footprint that does not settle in this time fails.
    pub tune_settle_timeout_seconds: u32,
    pub baseline_seconds: u32,
    pub hog_seconds: u32,
    pub loops: u32,
    /// How long a footprint must hold once the hog swaps.
    pub tune_seconds: u32,
    pub tune_timeout_seconds: u32,
    pub tune_intervals: u32,
    /// How long memory pressure may stay high before the watchdog kills.
    pub watchdog_seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct IogenProfile {
    pub file_size: Bytes,
    pub large_block: Bytes,
    pub jobs: u32,
    pub depth: u32,
    pub ramp: Seconds,
    /// The length of one slice of a measurement.
    pub duration: Seconds,
    /// The least `rlat` and `wlat`, for a disk that answers at once until it is throttled.
    pub latency_floor: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweepProfile {
    /// The sweep that `iocost-tune` asks for.
    pub vrate_min: f64,
    pub vrate_max: f64,
    pub vrate_intervals: u32,
    pub dither: bool,
    /// Probes that would leave less than this are skipped.
    pub min_bps: Bytes,
    pub min_iops: u32,
}

/// How many runs of the IO generator make up one parameter of the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SliceProfile {
    /// This many slices in a row must agree.
    pub steady: u32,
    /// Write bandwidth runs for this many slices unless it falls sooner, since a cache's rate is steady too.
    pub burst: u32,
    pub most: u32,
}

impl Default for SliceProfile {
    fn default() -> Self {
        Self { steady: 3, burst: 12, most: 24 }
    }
}

/// The adaptive sweep and the verification.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchProfile {
    /// The time for all of `tune --sweep`, unless the user gives another.
    pub budget: Seconds,
    /// No sizing round ends sooner, however clear its outcome.
    pub round_seconds: u32,
    /// No footprint passes beside the hog in fewer seconds.
    pub hog_seconds: u32,
    /// How long two weighted readers are compared, and how long a p99 is measured beside one.
    pub weights_time: Seconds,
}

impl Default for SearchProfile {
    fn default() -> Self {
        Self { budget: Seconds(3540.0), round_seconds: 20, hog_seconds: 45, weights_time: Seconds(8.0) }
    }
}

/// The search for the cliff. Its whole window is the protection profile's `tune_seconds`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CliffProfile {
    /// The time for all of `tune`, unless the user gives another.
    pub budget: Seconds,
    /// How long the service must hold at a scale once the hog swaps.
    pub trial_seconds: u32,
    /// A service that is short of its rate for so long without the hog is starved.
    pub settle_timeout_seconds: u32,
    /// Scales that would leave less than this, or than the sweep's `min_iops`, are not tried.
    pub min_bps: Bytes,
    /// A run's swap is twice the memory share, but at least this. A small guest's own programs need it.
    pub min_swap: Bytes,
}

/// The few values of a profile that change what a result means. The others only trade time for
/// precision, so a new default for one of them strands no file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Essentials {
    name: ProfileName,
    /// The share, and the part of it that is protected.
    memory: Option<(Bytes, Bytes)>,
    /// What a request reads and in how large chunks, how many there are, and what they log.
    load: (Bytes, u32, u32, Bytes),
    latency_target: Micros,
    /// A sweep's gaps are counted in rungs.
    rungs: u32,
}

impl Profile {
    pub fn essentials(&self) -> Essentials {
        let ServiceProfile { hash_size, chunk_pages, rps_max, log_bps, latency_target, .. } = self.service;
        Essentials {
            name: self.name.clone(),
            memory: Some((self.memory.share, self.memory.protected)),
            load: (hash_size, chunk_pages, rps_max, log_bps),
            latency_target: latency_target.micros(),
            rungs: self.protection.tune_intervals,
        }
    }

    /// Leaves out the standard profile's memory, where that is judged apart, as it is for resctl-bench's results.
    pub fn essentials_for_any_memory(&self) -> Essentials {
        let all = self.essentials();
        Essentials { memory: all.memory.filter(|_| !self.name.is_standard()), ..all }
    }

    pub fn swap(&self) -> Bytes {
        self.memory.share.scaled(2.0).max(self.cliff.map_or(MIN_SWAP, |cliff| cliff.min_swap))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_profiles_have_resctl_benchs_sizes() {
        for (gib, mib) in [(4, [2048, 1792, 1536]), (16, [12288, 11264, 9216]), (32, [24576, 23552, 18432])] {
            let MemoryProfile { share, target, protected, .. } = MemoryProfile::of_machine(gib);
            assert_eq!([share, target, protected], mib.map(Bytes::mib));
        }
    }
}
