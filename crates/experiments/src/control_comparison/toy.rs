//! A rig whose latencies follow a formula, for testing the procedure and the verdicts.

use std::collections::VecDeque;

use isobench_model::control::IoControl;
use isobench_model::kernel_stats::IO_STAT;
use isobench_model::load::Requests;
use isobench_model::rig::{Inspection, Rig, RigError, RigEvent, Ticket};
use isobench_model::sample::{Group, Sample};
use isobench_model::scenario::{Name, Program, Role, Scenario};
use isobench_model::units::{Bytes, Micros, Seconds, UnixTime};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The disk's bytes a second, all of which the neighbour takes if it may.
pub const DISK: f64 = 1e8;

pub struct Toy {
    /// The factor on the service's latency, by the share of the disk that the neighbour has.
    pub harm: fn(f64) -> f64,
    /// Each window's latencies are off by up to this factor.
    pub noise: f64,
    /// Latencies grow by this share each second.
    pub drift: f64,
    pub most_rate: f64,
    pub lacks_bfq: bool,
    pub has_flushiops: bool,
    pub present: Scenario,
    pub time: u64,
    pub luck: f64,
    pub moved: f64,
    pub rng: Xoshiro256PlusPlus,
    pub latest: Ticket,
    pub answers: VecDeque<RigEvent>,
}

impl Toy {
    pub fn new(seed: u64, harm: fn(f64) -> f64) -> Self {
        let (rng, (present, latest, answers)) = (Xoshiro256PlusPlus::seed_from_u64(seed), Default::default());
        let (noise, drift, most_rate, lacks_bfq, has_flushiops) = (1.05, 0.0, f64::INFINITY, false, false);
        Self {
            harm,
            noise,
            drift,
            most_rate,
            lacks_bfq,
            has_flushiops,
            time: 1,
            luck: 1.0,
            moved: 0.0,
            present,
            rng,
            latest,
            answers,
        }
    }

    /// iocost lends what the service does not use, and io.max does not. The other two do nothing here.
    fn share(&self, is_loaded: bool) -> f64 {
        match self.present.setup.control {
            IoControl::Max(limits) => limits.rbps.map_or(1.0, |limit| limit.as_f64() / DISK),
            control => control
                .iocost()
                .map_or(1.0, |params| params.model.rbps as f64 / DISK - if is_loaded { 0.02 } else { 0.0 }),
        }
    }

    fn sample(&mut self) -> Sample {
        let running = || self.present.workloads.values().filter(|workload| !workload.is_paused);
        let rate = running().find_map(|workload| {
            if let Program::Paced { rate, .. } = workload.program { Some(rate) } else { None }
        });
        let share = if running().any(|workload| workload.role == Role::Neighbour) {
            self.share(rate.is_some())
        } else {
            0.0
        };
        let allowed = self.present.setup.control.iocost().map_or(DISK, |params| params.model.rbps as f64);
        let reading = |bytes: f64| IO_STAT.map(|key| (key == "rbytes").then_some(bytes as u64)).to_vec();
        let mut sample = Sample { at: UnixTime(self.time), elapsed: Seconds(1.0), ..Sample::default() };
        (sample.groups[Group::SYSTEM].io_stat, sample.groups[Group::SYSTEM].cpu) =
            (reading(share * DISK), Seconds(share).micros());
        sample.vrate = self.present.setup.control.iocost().map(|params| params.qos.max);
        sample.groups[Group::WORKLOAD].io_stat = reading((rate.unwrap_or(0.0) * 4096.0).min(allowed));
        self.moved += share * DISK;
        sample.progress.insert(Name::new("neighbour"), Bytes::from_f64(self.moved));
        sample.progress.insert(Name::new("syncer"), Bytes(self.time * 250 * 4096));
        let typical = 1000.0 * self.luck * (self.harm)(share) * (1.0 + self.drift * self.time as f64);
        let count = rate.map_or(0, |rate| rate.min(self.most_rate).min(1000.0) as u32);
        let ended = (0..count).map(|_| Micros((typical * self.rng.random_range(0.5..2.0)) as u64)).collect();
        sample.requests = Some(Requests { ended, ..Requests::default() });
        self.time += 1;
        sample
    }
}

impl Rig for Toy {
    fn inspect(&mut self) -> Result<Inspection, RigError> {
        let mut inspection = Inspection::default();
        inspection.iocost.model.flushiops = self.has_flushiops.then_some(0);
        Ok(inspection)
    }

    fn request(&mut self, wanted: &Scenario) -> Result<Ticket, RigError> {
        let answer = match wanted.setup.control {
            IoControl::Bfq(_) if self.lacks_bfq => Err(RigError::Failed("this kernel has no BFQ".to_owned())),
            _ => Ok(UnixTime(self.time)),
        };
        (self.present, self.luck) = (wanted.clone(), self.noise.powf(self.rng.random_range(-1.0..1.0)));
        self.answers.push_back(RigEvent::Answered(self.latest.advance(), answer));
        Ok(self.latest)
    }

    fn next_event(&mut self) -> Result<RigEvent, RigError> {
        Ok(self.answers.pop_front().unwrap_or_else(|| RigEvent::Sample(Box::new(self.sample()))))
    }
}
