//! Every size and duration of the method. Formulas and pass thresholds are not here: they never
//! change. Plain numbers whose names end in `_seconds` count per-second samples.

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Micros, Seconds};

const MIN_SWAP: Bytes = Bytes::gib(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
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
    /// Method 1 had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cliff: Option<CliffProfile>,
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
    /// Find the available memory by sizing without a balloon, rather than by asking the kernel.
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
    /// Under fake CPU load, the share of a request's bytes that its thread holds a buffer for. Method 1
    /// had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buffer_share: Option<f64>,
    pub sleep: Seconds,
    pub fake_hash_time: Seconds,
    pub latency_target: Seconds,
    pub data_file_size: Bytes,
    /// Keep one service through a sweep and start each sizing from the one before. Short windows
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
    /// Of one slice of a measurement.
    pub duration: Seconds,
    /// The least `rlat` and `wlat`, which also set the controller's period.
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
    /// This many in a row must agree.
    pub steady: u32,
    /// Write bandwidth goes on for this many unless it falls sooner, since a cache's rate is steady too.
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
    /// For all of `tune --sweep`, unless the user gives another.
    pub budget: Seconds,
    /// No sizing round ends sooner, however clear its outcome.
    pub round_seconds: u32,
    /// No footprint passes beside the hog on fewer.
    pub hog_seconds: u32,
    /// How long two weighted readers are compared.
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
    /// For all of `tune`, unless the user gives another.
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

impl Profile {
    pub fn new(lab: bool, quick: bool) -> Self {
        match (lab, quick) {
            (false, false) => Self::standard(),
            (false, true) => Self::quick(),
            (true, false) => Self::lab(),
            (true, true) => Self::lab_quick(),
        }
    }

    /// With the memory of a standard profile reset, for telling whether two differ in anything else.
    pub fn for_any_memory(&self) -> Self {
        let standard = Self::standard();
        Self {
            memory: if self.name == standard.name { standard.memory } else { self.memory },
            ..self.clone()
        }
    }

    pub fn swap(&self) -> Bytes {
        self.memory.share.scaled(2.0).max(self.cliff.map_or(MIN_SWAP, |cliff| cliff.min_swap))
    }

    /// Without what method 2 added, for telling whether two methods' profiles differ in anything else.
    pub fn as_of_first_method(&self) -> Self {
        Self { service: ServiceProfile { buffer_share: None, ..self.service }, cliff: None, ..self.clone() }
    }

    /// resctl-bench's method at memory profile 16.
    fn standard() -> Self {
        Self {
            name: "standard".to_owned(),
            memory: MemoryProfile::of_machine(MemoryProfile::STANDARD_GIB),
            service: ServiceProfile {
                hash_size: Bytes(1_258_291),
                chunk_pages: 25,
                log_bps: Bytes(1_100_794),
                rps_max: 2000,
                calibration: Calibration {
                    sleep: Seconds::millis(20.0),
                    latency_target: Seconds::millis(75.0),
                    share: 1.0,
                    max_rps: None,
                },
                buffer_share: Some(1.0),
                sleep: Seconds::millis(20.0),
                fake_hash_time: Seconds::millis(15.0),
                latency_target: Seconds::millis(75.0),
                data_file_size: Bytes::mib(32),
                warm: false,
            },
            sizing: SizingProfile {
                window_seconds: 15,
                converged_seconds: 5,
                usage_seconds: 10,
                cpu: RoundTime::new(15, 90),
                search: RoundTime::new(30, 90),
                refine: RoundTime::new(60, 240),
                refine_step: 0.975,
                loops: 3,
            },
            protection: ProtectionProfile {
                settle_window_seconds: 15,
                settle_timeout_seconds: 300,
                tune_settle_timeout_seconds: 300,
                baseline_seconds: 15,
                hog_seconds: 300,
                loops: 2,
                tune_seconds: 200,
                tune_timeout_seconds: 3600,
                tune_intervals: 10,
                watchdog_seconds: 30,
            },
            iogen: IogenProfile {
                file_size: Bytes::gib(16),
                large_block: Bytes::mib(128),
                jobs: 8,
                depth: 256,
                ramp: Seconds(0.5),
                duration: Seconds(5.0),
                latency_floor: Micros(0),
            },
            sweep: SweepProfile {
                vrate_min: 0.0,
                vrate_max: 125.0,
                vrate_intervals: 25,
                dither: true,
                min_bps: Bytes::mib(125),
                min_iops: 280,
            },
            slices: SliceProfile::default(),
            search: SearchProfile::default(),
            cliff: Some(CliffProfile {
                budget: Seconds(1200.0),
                trial_seconds: 60,
                settle_timeout_seconds: 120,
                min_bps: Bytes::mib(16),
                min_swap: MIN_SWAP,
            }),
        }
    }

    fn quick() -> Self {
        let standard = Self::standard();
        Self {
            name: "quick".to_owned(),
            memory: standard.memory,
            service: ServiceProfile { warm: true, ..standard.service },
            sizing: SizingProfile {
                search: RoundTime::new(20, 45),
                refine: RoundTime::new(30, 60),
                loops: 1,
                ..standard.sizing
            },
            protection: ProtectionProfile {
                tune_settle_timeout_seconds: 90,
                hog_seconds: 90,
                loops: 1,
                tune_seconds: 60,
                tune_timeout_seconds: 600,
                ..standard.protection
            },
            iogen: IogenProfile { duration: Seconds(3.0), ..standard.iogen },
            sweep: SweepProfile { vrate_max: 100.0, vrate_intervals: 5, dither: false, ..standard.sweep },
            slices: SliceProfile { steady: 3, burst: 6, most: 10 },
            search: SearchProfile {
                budget: Seconds(1800.0),
                round_seconds: 15,
                hog_seconds: 30,
                ..standard.search
            },
            cliff: standard.cliff.map(|cliff| CliffProfile {
                budget: Seconds(720.0),
                trial_seconds: 30,
                settle_timeout_seconds: 90,
                ..cliff
            }),
        }
    }

    /// Scaled so that the emulated disk turns the service's memory over in about ten seconds, as an
    /// SSD does at profile 16, with requests cheap enough for an emulated CPU.
    fn lab() -> Self {
        Self {
            name: "lab".to_owned(),
            memory: MemoryProfile {
                gib: None,
                share: Bytes::mib(96),
                target: Bytes::mib(80),
                protected: Bytes::mib(72),
                search_available: false,
            },
            service: ServiceProfile {
                hash_size: Bytes::kib(48),
                chunk_pages: 4,
                log_bps: Bytes::kib(16),
                rps_max: 600,
                calibration: Calibration {
                    share: 0.35,
                    max_rps: Some(200),
                    ..Self::standard().service.calibration
                },
                // Its long sleeps take so many threads that whole buffers would fill a third of its memory.
                buffer_share: Some(0.125),
                sleep: Seconds::millis(150.0),
                fake_hash_time: Seconds::millis(15.0),
                latency_target: Seconds::millis(750.0),
                data_file_size: Bytes::mib(8),
                warm: true,
            },
            sizing: SizingProfile {
                window_seconds: 8,
                converged_seconds: 4,
                usage_seconds: 5,
                cpu: RoundTime::new(8, 12),
                search: RoundTime::new(12, 20),
                refine: RoundTime::new(16, 30),
                refine_step: 0.95,
                loops: 2,
            },
            protection: ProtectionProfile {
                settle_window_seconds: 8,
                settle_timeout_seconds: 120,
                tune_settle_timeout_seconds: 30,
                baseline_seconds: 8,
                hog_seconds: 60,
                loops: 1,
                tune_seconds: 40,
                tune_timeout_seconds: 90,
                tune_intervals: 8,
                watchdog_seconds: 30,
            },
            iogen: IogenProfile {
                file_size: Bytes::mib(32),
                large_block: Bytes::mib(1),
                jobs: 1,
                depth: 16,
                ramp: Seconds(0.5),
                duration: Seconds(2.0),
                latency_floor: Micros(20_000),
            },
            sweep: SweepProfile {
                vrate_min: 0.0,
                vrate_max: 125.0,
                vrate_intervals: 8,
                dither: true,
                min_bps: Bytes::mib(1),
                min_iops: 60,
            },
            slices: SliceProfile { steady: 3, burst: 3, most: 8 },
            search: SearchProfile {
                budget: Seconds(1500.0),
                round_seconds: 10,
                hog_seconds: 25,
                weights_time: Seconds(6.0),
            },
            cliff: Some(CliffProfile {
                budget: Seconds(660.0),
                trial_seconds: 25,
                settle_timeout_seconds: 30,
                min_bps: Bytes::mib(1),
                min_swap: MIN_SWAP,
            }),
        }
    }

    fn lab_quick() -> Self {
        let lab = Self::lab();
        Self {
            name: "lab-quick".to_owned(),
            memory: lab.memory,
            service: lab.service,
            sizing: SizingProfile {
                window_seconds: 5,
                converged_seconds: 3,
                search: RoundTime::new(8, 12),
                refine: RoundTime::new(10, 14),
                loops: 1,
                ..lab.sizing
            },
            protection: ProtectionProfile {
                settle_window_seconds: 5,
                tune_settle_timeout_seconds: 15,
                baseline_seconds: 4,
                hog_seconds: 45,
                tune_seconds: 20,
                tune_timeout_seconds: 45,
                tune_intervals: 5,
                ..lab.protection
            },
            iogen: IogenProfile { duration: Seconds(1.25), ..lab.iogen },
            sweep: SweepProfile {
                vrate_min: 40.0,
                vrate_max: 100.0,
                vrate_intervals: 4,
                dither: false,
                ..lab.sweep
            },
            slices: SliceProfile { steady: 2, burst: 2, most: 5 },
            search: SearchProfile {
                budget: Seconds(600.0),
                round_seconds: 6,
                hog_seconds: 15,
                weights_time: Seconds(4.0),
            },
            cliff: lab.cliff.map(|cliff| CliffProfile {
                budget: Seconds(400.0),
                trial_seconds: 15,
                settle_timeout_seconds: 25,
                ..cliff
            }),
        }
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
