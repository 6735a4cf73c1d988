//! Turns the knobs into a scenario. Sizes follow from the machine, so that a scene is alike on a slow disk and a fast one.

use isobench_experiments::memory;
use isobench_experiments::tour_calibration::TourCalibration;
use isobench_model::control::{BfqWeights, IoControl, Limits};
use isobench_model::dist::Direction;
use isobench_model::iocost::{IocostParams, Model, Qos};
use isobench_model::load::{Noise, Request};
use isobench_model::scenario::{Name, Program, Role, Scenario, Setup, Shares, Weights, Workload};
use isobench_model::sysinfo::Enforce;
use isobench_model::units::{Bytes, Seconds};

use crate::knobs::{Control, Favoured, Knobs, Neighbour, Scale, Squeeze};

/// The service alone takes at most this share of the disk.
const MOST_NEED: f64 = 0.25;
/// The service needs between a half and all, so that equal weights give it too little and high ones enough.
const NEEDED_SHARE: f64 = 0.75;
/// With its heap in swap, the service would need the disk's reads so many times over.
const THRASHING_NEED: f64 = 2.0;
/// Each of the service's threads computes on one CPU.
const MOST_CPUS: u32 = 32;
const EQUAL_WEIGHT: u32 = 100;
/// io.latency's target is the time of so many of the service's requests, one after another.
const TARGET_REQUESTS: f64 = 4.0;
const LEAST_TARGET: Seconds = Seconds::millis(1.0);

/// Counters that make the rig start something afresh when they change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Serials {
    pub service: u32,
    pub neighbours: u32,
    /// A new round drops the requests that wait, so that a change does not pay for the backlog before it.
    pub round: u32,
}

#[derive(Clone, Copy)]
pub struct Calibrated(pub TourCalibration);

impl Neighbour {
    pub const ALL: [Self; 5] = [Self::Backup, Self::Leak, Self::CpuHog, Self::Syncer, Self::Writer];

    /// The name of the neighbour's cgroup.
    pub fn name(self) -> Name {
        Name::new(match self {
            Self::Backup => "backup",
            Self::Leak => "leak",
            Self::CpuHog => "cpu-hog",
            Self::Syncer => "syncer",
            Self::Writer => "writer",
        })
    }
}

impl Calibrated {
    /// The disk time that one request costs, by the model.
    fn request_cost(&self) -> Seconds {
        let TourCalibration { model, .. } = self.0;
        let commit = model.random_cost(Direction::Write, Model::PAGE).0 / Request::QUERIES_PER_COMMIT as f64;
        Seconds(model.random_cost(Direction::Read, Request::QUERY_PAGE).0 + commit)
    }

    /// The service's requests a second.
    pub fn rate(&self) -> f64 {
        self.0.sizes.rate.min(MOST_NEED / self.request_cost().0).floor().max(1.0)
    }

    pub fn heap(&self) -> Bytes {
        memory::heap_beside_leak(self.0.memory)
    }

    /// The scale as a share of the disk's measured speed.
    pub fn factor(&self, scale: Scale) -> f64 {
        let need = self.rate() * self.request_cost().0;
        match scale {
            Scale::Starving => need / 2.0,
            Scale::Tight => need / NEEDED_SHARE,
            Scale::Safe => 0.5,
            Scale::Full => 1.0,
            Scale::Excessive => 3.0,
        }
    }

    pub fn shares(knobs: &Knobs) -> Shares {
        let weights = |favoured, high, low| match favoured {
            Favoured::Service => (high, low),
            Favoured::Nobody => (EQUAL_WEIGHT, EQUAL_WEIGHT),
            Favoured::Neighbours => (low, high),
        };
        let (high, low) = (Weights::PROTECTED, Weights::NEIGHBOUR);
        let (io, cpu) =
            (weights(knobs.io_weights, high.io, low.io), weights(knobs.cpu_weights, high.cpu, low.cpu));
        Shares { protected: Weights { io: io.0, cpu: cpu.0 }, neighbours: Weights { io: io.1, cpu: cpu.1 } }
    }

    fn control(&self, knobs: &Knobs) -> IoControl {
        let (model, shares) = (self.0.model.scaled(self.factor(knobs.scale)), Self::shares(knobs));
        // Reads and writes have a limit each, and share the disk.
        let half = |bps: u64| Some(Bytes(bps / 2));
        match knobs.control {
            Control::None => IoControl::None,
            Control::Iocost => IoControl::Cost(IocostParams { model, qos: Qos::PINNED }),
            Control::IoMax => IoControl::Max(Limits { rbps: half(model.rbps), wbps: half(model.wbps) }),
            Control::IoLatency => IoControl::Latency(
                Seconds((TARGET_REQUESTS * self.request_cost().0).max(LEAST_TARGET.0)).micros(),
            ),
            Control::Bfq => {
                IoControl::Bfq(BfqWeights { service: shares.protected.io, neighbour: shares.neighbours.io })
            }
        }
    }

    pub fn memory_high(&self, squeeze: Squeeze) -> Option<Bytes> {
        let share = match squeeze {
            Squeeze::None => return None,
            Squeeze::Slight => 0.95,
            Squeeze::Hard => 0.25,
        };
        Some(Bytes::mib(self.heap().scaled(share).0 >> 20))
    }

    fn service(&self, knobs: &Knobs, serials: Serials) -> Workload {
        let (TourCalibration { cpus, sizes, .. }, rate) = (self.0, self.rate());
        let pages = (THRASHING_NEED * self.0.model.rrandiops as f64 / rate).ceil() as u32;
        let request = match knobs.computes {
            true => Request::Compute(Seconds(NEEDED_SHARE * f64::from(cpus.min(MOST_CPUS)) / rate)),
            false => Request::Query { file_size: sizes.file_size, heap: self.heap(), pages },
        };
        Workload {
            instance: 2 * serials.service + u32::from(knobs.computes),
            memory: self.memory_high(knobs.squeeze),
            ..Workload::new(Role::Protected, Program::Paced { request, rate, round: serials.round })
        }
    }

    /// A neighbour that is off stands frozen, so that it starts at once. A leak has to end to give its memory back.
    fn neighbour(&self, neighbour: Neighbour, is_on: bool) -> Option<Workload> {
        let TourCalibration { sizes, cpus, memory, .. } = self.0;
        let (file_size, block, threads) = (sizes.file_size, sizes.block, sizes.threads);
        let noise = match neighbour {
            Neighbour::Leak => {
                return is_on
                    .then(|| Workload::new(Role::Neighbour, Program::MemoryHog(memory::leak(memory))));
            }
            Neighbour::Backup => Noise::Copy { file_size, block, threads },
            Neighbour::CpuHog => Noise::Spins { threads: 2 * cpus },
            Neighbour::Syncer => Noise::Syncs { threads },
            Neighbour::Writer => Noise::Writes { file_size: sizes.written_file() },
        };
        Some(Workload {
            is_paused: !is_on,
            memory: (neighbour == Neighbour::Writer).then_some(file_size),
            ..Workload::new(Role::Neighbour, Program::Noise(noise))
        })
    }

    pub fn scenario(&self, knobs: &Knobs, serials: Serials) -> Scenario {
        let setup = Setup {
            enforce: Enforce::EVERYTHING,
            control: self.control(knobs),
            shares: Self::shares(knobs),
            protected: if knobs.lacks_memory_low { Bytes(0) } else { self.0.memory.protected },
            balloon: self.0.balloon,
            ..Setup::default()
        };
        let neighbours = Neighbour::ALL.into_iter().filter_map(|neighbour| {
            let workload = self.neighbour(neighbour, knobs.neighbours.contains(&neighbour))?;
            Some((neighbour.name(), Workload { instance: serials.neighbours, ..workload }))
        });
        Scenario {
            setup,
            workloads: neighbours.chain([(Name::SERVICE, self.service(knobs, serials))]).collect(),
        }
    }
}
