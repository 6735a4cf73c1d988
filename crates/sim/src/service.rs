//! The share of its rate that the service keeps, second by second.

use isobench_model::series::{Point, height};
use isobench_model::units::Seconds;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::drive::{Drive, Observation, UNTHROTTLED, step};

/// The rate at a footprint of exactly MOF, and the power of the footprint that it falls with in the lab.
const RATE_AT_MOF: f64 = 0.925;
const STEEPNESS: f64 = 2.4;
/// The deviation of a second's rate, and what each share of lost rate adds to it.
const JITTER: f64 = 0.01;
const JITTER_GROWTH: f64 = 0.25;
/// The correlation of one second's noise with the next one's.
const PERSISTENCE: f64 = 0.6;
/// A settling time is the method's window, then about this many time constants.
const SETTLE_WINDOW: f64 = 15.0;
const TIME_CONSTANTS: f64 = 3.5;
/// A longer settling is the service's memory still moving, since those runs' sizing rounds were no longer.
const SLOWEST: Seconds = Seconds(15.0);
/// The deviation of a run's log cliff. Two public runs of one model differ by a median of 4%.
const RUN_SCATTER: f64 = 0.05;
const THRESHOLD: f64 = 0.9;
/// The least that the hog takes from the worst twentieth of the seconds.
const LEAST_DIP: f64 = 0.005;
/// Sizing ends up to one step of 2.5% below the true limit, which the stored MOF includes.
const SIZING_BIAS: f64 = 1.0125;

/// What the public runs do not show, since each of their probes starts cold and ends on a worn drive.
#[derive(Clone, Copy, Debug)]
pub struct WarmStart {
    /// What a change of vrate under a running service takes.
    pub switching: Seconds,
    /// The time constant with which the last vrate's limits fade.
    pub carry_over: Seconds,
    /// The time constant with which a hog's harm builds up.
    pub hog_onset: Seconds,
    /// The time constant with which that harm fades, and so reaches into the next trial.
    pub lingering: Seconds,
    /// The hog does no harm until it has filled a cache of so much writing at the drive's full speed.
    pub cache: Seconds,
    /// Whether the service then recovers as slowly as from a cold start.
    pub restarts: bool,
}

impl WarmStart {
    /// The first two times are as in the lab's sweeps. The rest are assumed.
    pub const USUAL: Self = Self {
        switching: Seconds(6.0),
        carry_over: Seconds(5.0),
        hog_onset: Seconds(15.0),
        lingering: Seconds(15.0),
        cache: Seconds(20.0),
        restarts: false,
    };
    /// Harm shows at once, for tests of something else.
    pub const PROMPT: Self =
        Self { hog_onset: Seconds(2.0), lingering: Seconds(2.0), cache: Seconds(0.0), ..Self::USUAL };
    pub const PESSIMISTIC: Self = Self {
        switching: Seconds(15.0),
        carry_over: Seconds(60.0),
        hog_onset: Seconds(45.0),
        lingering: Seconds(60.0),
        cache: Seconds(60.0),
        restarts: true,
    };
}

/// One second of the service.
pub(crate) struct Second {
    /// The share of its rate that the service kept.
    pub rate: f64,
    /// Whether the service lost more to the scale than to the hog.
    pub is_throttled: bool,
}

/// How the drive behaves during one probe. Like the noise in the files, it holds for all of it, so
/// that no search can average it away.
#[derive(Clone, Copy)]
pub(crate) struct Mood {
    pub like: Observation,
    mof: f64,
    /// The largest protected footprint, in the unit of MOF.
    protected: f64,
    failed_isol: Option<f64>,
}

pub(crate) struct Service {
    drive: Drive,
    failures: Vec<Point>,
    warm_start: WarmStart,
    random: Xoshiro256PlusPlus,
    pub mood: Mood,
    /// The mood's limits as they are felt, while the last one's fade.
    felt: (f64, f64),
    warmth: f64,
    level: f64,
    /// What the hog takes from the worst twentieth of the seconds, as far as that has built up.
    harm: f64,
    /// This run meets the drive's curves at so many times the vrate.
    drift: f64,
    noise: [f64; 3],
}

fn approach(value: &mut f64, target: f64, time_constant: Seconds) {
    *value += (target - *value) * (1.0 - (-1.0 / time_constant.0).exp());
}

fn time_constant(settling: Seconds) -> Seconds {
    Seconds(((settling.0 - SETTLE_WINDOW) / TIME_CONSTANTS).clamp(1.0, SLOWEST.0))
}

impl Service {
    pub fn new(drive: Drive, warm_start: WarmStart, seed: u64) -> Self {
        let mut service = Self {
            mood: Mood { like: drive.observations[0], mof: 1.0, protected: 1.0, failed_isol: None },
            failures: drive.failure_curve(),
            drive,
            warm_start,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            felt: (1.0, 1.0),
            warmth: 0.0,
            level: 1.0,
            harm: 0.0,
            drift: 1.0,
            noise: [0.0; 3],
        };
        service.drift = (RUN_SCATTER * service.normal()).exp();
        service.change_vrate(UNTHROTTLED);
        service
    }

    pub fn normal(&mut self) -> f64 {
        self.random.sample(StandardNormal)
    }

    pub fn change_vrate(&mut self, vrate: f64) {
        let vrate = if vrate < UNTHROTTLED { self.drift * vrate } else { vrate };
        let near = self.drive.near(vrate);
        let mut pick = || near[self.random.random_range(0..near.len())];
        let mof = self.drive.mof_at(vrate) + pick().mof_miss;
        // A probe finds the first rung below the limit, on average half a step down.
        let protected = mof - (self.drive.gap.at(vrate) + pick().gap_miss) + step(mof) / 2.0;
        let fails = self.random.random::<f64>() < height(&self.failures, vrate);
        let failed_isol =
            near.iter().chain(&self.drive.observations).find_map(|each| each.failed_isol).filter(|_| fails);
        self.mood = Mood { like: near[0], mof, protected, failed_isol };
        if self.warm_start.restarts {
            self.warmth = 0.0;
        }
    }

    pub fn start(&mut self) {
        (self.felt, self.warmth, self.level) = ((self.mood.mof, self.mood.protected), 0.0, 1.0);
    }

    /// The footprint is in multiples of the memory that the service has, and of what it was sized with.
    pub fn second(&mut self, over_memory: f64, over_target: f64, is_hog_felt: bool) -> Second {
        for index in 0..self.noise.len() {
            self.noise[index] =
                PERSISTENCE * self.noise[index] + (1.0 - PERSISTENCE.powi(2)).sqrt() * self.normal();
        }
        approach(&mut self.felt.0, self.mood.mof, self.warm_start.carry_over);
        approach(&mut self.felt.1, self.mood.protected, self.warm_start.carry_over);
        approach(&mut self.warmth, 1.0, time_constant(self.drive.cold_settling));
        let unhindered = (RATE_AT_MOF * (SIZING_BIAS * self.felt.0 / over_memory).powf(STEEPNESS)).min(1.0);

        if !is_hog_felt {
            approach(&mut self.harm, 0.0, self.warm_start.lingering);
            approach(&mut self.level, unhindered, time_constant(self.drive.resettling));
            let jitter = (1.0 + (JITTER + JITTER_GROWTH * (1.0 - self.level)) * self.noise[0]).max(0.0);
            return Second { rate: self.level * self.warmth * jitter, is_throttled: unhindered < 1.0 };
        }
        // The shock is exponential, and above 1 in one second out of twenty.
        let shock = (self.noise[1].powi(2) + self.noise[2].powi(2)) / 2.0 / 20f64.ln();
        let dip = 1.0 - self.isol_05(over_target);
        approach(&mut self.harm, dip, self.warm_start.hog_onset);
        let rate = (unhindered * (1.0 - self.harm * shock)).max(0.0);
        approach(&mut self.level, rate, Seconds(SETTLE_WINDOW / TIME_CONSTANTS));
        Second { rate, is_throttled: 1.0 - unhindered > self.harm * shock }
    }

    /// Isolation is at the threshold at the limit, and at the run's usual figure half a step inside it.
    fn isol_05(&self, footprint: f64) -> f64 {
        let steps_inside = (self.felt.1 - footprint) / step(self.mood.mof);
        let isol = THRESHOLD + 2.0 * (self.drive.passing_isol - THRESHOLD) * steps_inside;
        isol.clamp(0.0, self.mood.failed_isol.unwrap_or(1.0 - LEAST_DIP))
    }
}
