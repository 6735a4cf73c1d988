//! The four profiles that the flags choose among.

use super::name::Preset;
use super::*;

impl Profile {
    /// resctl-bench's method at memory profile 16.
    pub fn standard() -> Self {
        Self {
            name: ProfileName::of(Preset::Standard),
            keeps_mglru: false,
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
            name: ProfileName::of(Preset::Quick),
            keeps_mglru: false,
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

    /// The lab's sizes make the emulated disk turn the service's memory over in about ten seconds, as an
    /// SSD does at profile 16, with requests cheap enough for an emulated CPU.
    fn lab() -> Self {
        Self {
            name: ProfileName::of(Preset::Lab),
            keeps_mglru: false,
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
                // The lab's long sleeps take so many threads that whole buffers would fill a third of its memory.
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
            name: ProfileName::of(Preset::LabQuick),
            keeps_mglru: false,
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

    pub fn new(lab: bool, quick: bool) -> Self {
        match (lab, quick) {
            (false, false) => Self::standard(),
            (false, true) => Self::quick(),
            (true, false) => Self::lab(),
            (true, true) => Self::lab_quick(),
        }
    }
}
