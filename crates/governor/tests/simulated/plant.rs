//! A simulated disk under iocost, with an open-loop service and a closed-loop neighbour.

use isobench_governor::{Decision, Governor, Learned, Limits, Load, OPEN, Party, TICK, Tick};
use isobench_model::dist::Direction;
use isobench_model::iocost::Model;
use isobench_model::units::{Bytes, Seconds};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub iops: f64,
    pub bps: f64,
    /// A volume has two separate caps. Any other disk spends time on both the count and the bytes.
    pub is_capped: bool,
    /// The latency of an idle disk.
    pub base: f64,
    /// The seconds of work that a volume lets through at once.
    pub bucket: f64,
    /// The share of the disk from which writes make garbage collection stall other IOs.
    pub cliff: f64,
}

pub const CAPPED: Disk =
    Disk { iops: 600.0, bps: 10.5e6, is_capped: true, base: 0.0005, bucket: 0.1, cliff: 9.0 };
pub const FAST: Disk = Disk { iops: 60_000.0, bps: 1050e6, base: 0.0001, bucket: 0.001, ..CAPPED };
pub const FLASH: Disk =
    Disk { iops: 20_000.0, bps: 400e6, is_capped: false, base: 0.0001, bucket: 0.0, cliff: 0.6 };
pub const ROTATIONAL: Disk =
    Disk { iops: 150.0, bps: 150e6, is_capped: false, base: 0.006, bucket: 0.0, cliff: 9.0 };
/// Each IO takes long, but hundreds can be in flight.
pub const DISTANT: Disk = Disk { iops: 60_000.0, bps: 2000e6, base: 0.002, bucket: 0.01, ..CAPPED };

impl Disk {
    pub fn at_speed(self, factor: f64) -> Self {
        Self { iops: self.iops * factor, bps: self.bps * factor, ..self }
    }

    fn usage(&self, load: Load) -> f64 {
        let (count, bytes) = (load.iops() / self.iops, load.bps() / self.bps);
        if self.is_capped { count.max(bytes) } else { count + bytes }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub size: f64,
    pub writes: f64,
    pub depth: f64,
}

pub const READER: Neighbour = Neighbour { size: 4096.0, writes: 0.0, depth: 32.0 };
pub const COPY: Neighbour = Neighbour { size: 524_288.0, writes: 0.5, depth: 64.0 };
pub const WRITER: Neighbour = Neighbour { size: 1_048_576.0, writes: 1.0, depth: 256.0 };
pub const LOGGER: Neighbour = Neighbour { size: 16_384.0, writes: 1.0, depth: 32.0 };

fn load(iops: f64, size: f64, writes: f64) -> Load {
    Load::from_terms([1.0 - writes, (1.0 - writes) * size, writes, writes * size]).scaled(iops)
}

fn sum(one: Load, other: Load) -> Load {
    one.combined(other, |a, b| a + b)
}

/// One tick, as a user would have felt it.
#[derive(Clone, Copy, Debug)]
pub struct Felt {
    pub latency: f64,
    /// The share of the disk in use.
    pub used: f64,
    pub is_service_held: bool,
    pub wrote: bool,
}

pub struct Plant {
    pub governor: Governor,
    pub disk: Disk,
    pub neighbour: Option<Neighbour>,
    /// The share of the disk that the service asks for.
    pub service: f64,
    pub is_stalled: bool,
    /// The neighbour's writes are counted page by page before they merge, as swap-out's are.
    pub submits_pages: bool,
    pub is_in_debt: bool,
    pub decisions: Vec<Decision>,
    /// The seconds of work in the queue. Under zero, it is the bucket's credit.
    backlog: f64,
    random: Xoshiro256PlusPlus,
}

impl Plant {
    pub fn new(disk: Disk, seed: u64) -> Self {
        Self {
            governor: Governor::new(Learned::default(), None),
            disk,
            neighbour: None,
            service: 0.15,
            is_stalled: false,
            submits_pages: false,
            is_in_debt: false,
            decisions: Vec::new(),
            backlog: 0.0,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    pub fn run(&mut self, seconds: f64) -> Vec<Felt> {
        (0..(seconds / TICK.0).round() as usize).map(|_| self.tick()).collect()
    }

    fn tick(&mut self) -> Felt {
        let (limits @ Limits { model, .. }, disk) = (self.governor.limits(), self.disk);
        let price = |iops: f64, size: f64, writes: f64| {
            let cost = |direction| model.random_cost(direction, Bytes::from_f64(size)).0;
            iops * ((1.0 - writes) * cost(Direction::Read) + writes * cost(Direction::Write))
        };
        let Neighbour { size, writes, depth } = self.neighbour.unwrap_or(Neighbour { depth: 0.0, ..READER });
        let piece = limits.largest_io.map_or(size, |largest| size.min(largest.as_f64()));
        let depth = (depth * size / piece).min(limits.queue_depth.unwrap_or(1023) as f64);

        let asked = self.service / disk.usage(load(1.0, 8192.0, 0.2));
        let owed = if depth > 0.0 { 0.91 } else { 1.0 };
        let served = asked.min(owed / price(1.0, 8192.0, 0.2));
        // iocost keeps some of what the service leaves, in case it wants more.
        let left = (1.0 - 1.1 * price(served, 8192.0, 0.2)).max(1.0 - owed);
        let (wanted, allowed) = (depth / disk.base, left / price(1.0, piece, writes));
        let (services, offered) = (load(served, 8192.0, 0.2), load(wanted.min(allowed), piece, writes));

        let turn = disk.usage(sum(services, offered)) / sum(services, offered).iops().max(1.0);
        let most = depth.max(if self.service > 1.0 {
            16f64.min(limits.queue_depth.unwrap_or(16) as f64)
        } else {
            1.0
        });
        let earlier = self.backlog;
        self.backlog = (earlier + (disk.usage(sum(services, offered)) - 1.0) * TICK.0)
            .clamp(-disk.bucket, (most * turn - disk.base).max(0.0));
        // The neighbour gets what is left of the disk's time.
        let room = 1.0 + (earlier.min(0.0) - self.backlog.min(0.0)).abs() / TICK.0;
        let services = services.scaled((room / disk.usage(services)).min(1.0));
        let part = (0..40).fold(0.0, |part, bit| {
            let more = part + 0.5f64.powi(bit);
            if more <= 1.0 && disk.usage(sum(services, offered.scaled(more))) <= room { more } else { part }
        });
        let done = sum(services, offered.scaled(part));
        let written = disk.usage(Load { read_iops: 0.0, read_bps: 0.0, ..done });
        let collecting = if written > disk.cliff { 50.0 * (disk.base + turn) } else { 0.0 };
        let latency = disk.base + self.backlog.max(0.0) + collecting;

        let seen = done.scaled(if self.is_stalled { 0.0 } else { self.random.random_range(0.92..1.08) });
        let time = |iops: f64, noise: f64| Seconds((iops * TICK.0 * latency * noise * 1e3).round() / 1e3);
        let noise = self.random.random_range(0.7..1.4);
        let is_neighbour_held =
            model != OPEN && allowed < wanted && part > 0.99 && self.backlog < 0.9 * most * turn;
        let mut submitted = offered.scaled(part);
        if self.submits_pages {
            submitted.write_iops = submitted.write_bps / Model::PAGE.as_f64();
        }
        let tick = Tick {
            length: TICK,
            disk: seen,
            read_time: time(seen.read_iops, noise),
            write_time: time(seen.write_iops, noise),
            in_flight: if self.is_stalled { most } else { (done.iops() * latency).round() },
            services: Party { load: services, wait: f64::from(served < asked), debt: 0.0 },
            neighbours: Party {
                load: submitted,
                wait: f64::from(is_neighbour_held),
                debt: f64::from(self.is_in_debt),
            },
        };
        self.decisions.extend(self.governor.step(tick));
        Felt {
            latency,
            used: disk.usage(done),
            is_service_held: served < asked.min(asked / self.service),
            wrote: self.governor.limits() != limits,
        }
    }
}
