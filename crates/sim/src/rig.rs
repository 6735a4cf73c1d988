//! The simulated machine: its clock, its memory, what commands cost, and what is written.

use std::collections::VecDeque;

use isobench_model::dist::{Direction, ReadWrite};
use isobench_model::io_job::{FILL_TIME, IoJob, IoOutcome, LEAST_FILE};
use isobench_model::io_latency::{IoHistogram, bucket_of};
use isobench_model::kernel_stats::StatFile;
use isobench_model::load::{Noise, Requests};
use isobench_model::profile::MemoryProfile;
use isobench_model::rig::{Inspection, OUT_OF_SWAP, Rig, RigError, RigEvent, Ticket};
use isobench_model::sample::{Death, Group, HogSample, REQUEST_PERCENTILES, Sample, ServiceSample};
use isobench_model::scenario::{Change, Hog, Name, Program, Scenario, Workload};
use isobench_model::service::{FILE_SHARE, ServiceConfig, ServiceLoad};
use isobench_model::sysinfo::SystemReport;
use isobench_model::units::{Bytes, Micros, Seconds, UnixTime};

use crate::drive::{Drive, UNTHROTTLED};
use crate::generator;
use crate::service::{Second, Service, WarmStart};

const TOTAL_MEMORY: Bytes = Bytes::gib(16);
/// What workloads can have, as in the public runs, and the kernel's cautious estimate of it.
const AVAILABLE: Bytes = Bytes::mib(14_800);
const ESTIMATED: Bytes = Bytes::mib(14_400);
/// The swap that `tune` makes on such a machine, and the share of it that the watchdog keeps free.
const SWAP: Bytes = Bytes::gib(24);
const MIN_FREE_SWAP: f64 = 0.1;
/// Without the hog, a drive empties its cache at this share of its write bandwidth.
const CACHE_RECOVERY: f64 = 0.1;
/// What iocost charges the service in a second, when it holds it back and when it does not.
const CHARGED: (Micros, Micros) = (Micros(1_000_000), Micros(200_000));
/// A warm service prepares this many times its footprint, as the real one does.
const WARM_HEADROOM: f64 = 1.4;
/// The time that the public runs show between a probe's start and its sizing's.
const RESTART: Seconds = Seconds(6.0);
const HOG_CLEANUP: Seconds = Seconds(2.0);
const GENERATOR_START: Seconds = Seconds(0.5);
const GENERATOR_NOISE: f64 = 0.01;
const BASE_LATENCY: Seconds = Seconds::millis(50.0);
const IOS_A_SECOND: u64 = 1000;

pub struct SimulatedRig {
    drive: Drive,
    warm_start: WarmStart,
    service: Service,
    present: Scenario,
    latest: Ticket,
    running: Option<(ServiceConfig, ServiceLoad)>,
    /// The hog, and what it has written so far.
    hog: Option<(Hog, Bytes)>,
    /// The service's anonymous memory. Each page that was ever swapped out keeps its slot.
    heap: Bytes,
    cached: Bytes,
    /// The generators that have been started, and are yet to run.
    generators: Vec<Name>,
    /// What the files of the service and of the generator hold so far.
    files: (Bytes, Bytes),
    now: UnixTime,
    /// Time that has passed but is not yet a whole second.
    owed: Seconds,
    backlog: VecDeque<RigEvent>,
    pub swap: Bytes,
    /// If set, a buffered writer's pages reach the disk only every so many seconds, and stall the database for that second.
    pub batch_period: Option<u64>,
    pub elapsed: Seconds,
    pub written: Bytes,
}

impl SimulatedRig {
    pub fn new(drive: Drive, warm_start: WarmStart, seed: u64) -> Self {
        Self {
            service: Service::new(drive.clone(), warm_start, seed),
            drive,
            warm_start,
            present: Scenario::default(),
            latest: Ticket::default(),
            running: None,
            hog: None,
            heap: Bytes(0),
            cached: Bytes(0),
            generators: Vec::new(),
            swap: SWAP,
            batch_period: None,
            files: (Bytes(0), Bytes(0)),
            now: UnixTime(1_700_000_000),
            owed: Seconds(0.0),
            backlog: VecDeque::new(),
            elapsed: Seconds(0.0),
            written: Bytes(0),
        }
    }

    /// The vrate against the drive's own model, whichever model iocost was given. The public runs have one scale, so
    /// that of writes stands for it.
    fn vrate(&self) -> f64 {
        let scale = |model: u64| model as f64 / self.drive.model.wrandiops as f64;
        self.present
            .setup
            .control
            .iocost()
            .map_or(UNTHROTTLED, |params| (params.qos.max * scale(params.model.wrandiops)).min(UNTHROTTLED))
    }

    fn memory(&self) -> Bytes {
        AVAILABLE - self.present.setup.balloon
    }

    fn pass(&mut self, time: Seconds) {
        self.owed.0 += time.0;
        while self.owed.0 >= 1.0 {
            self.owed.0 -= 1.0;
            let sample = self.second();
            self.backlog.push_back(RigEvent::Sample(Box::new(sample)));
        }
    }

    fn transfer(&mut self, direction: Direction, bytes: Bytes) {
        let bps = if direction == Direction::Write { self.drive.model.wbps } else { self.drive.model.rbps };
        self.written = self.written + if direction == Direction::Write { bytes } else { Bytes(0) };
        self.pass(Seconds(bytes.as_f64() / (bps as f64 * (self.vrate() / 100.0).min(1.0))));
    }

    fn start_service(&mut self, config: ServiceConfig, load: ServiceLoad) {
        self.running = None;
        let headroom = if config.warm { load.footprint.scaled(WARM_HEADROOM) } else { config.max_footprint };
        let prepared = headroom.min(config.max_footprint);
        let files = prepared.scaled(FILE_SHARE);
        self.heap = if config.warm { prepared - files } else { Bytes(0) };
        self.pass(RESTART);
        self.transfer(Direction::Write, files - self.files.0);
        self.files.0 = self.files.0.max(files);
        self.transfer(Direction::Read, files.scaled(0.5));
        if config.warm {
            self.transfer(Direction::Write, prepared - files - self.memory());
        }
        self.service.start();
        self.running = Some((config, load));
        self.pass(Seconds(1.0));
    }

    fn second(&mut self) -> Sample {
        let mut sample = Sample { at: self.now, elapsed: Seconds(1.0), ..Sample::default() };
        (self.now, self.elapsed) = (self.now.plus(1), Seconds(self.elapsed.0 + 1.0));
        sample.vrate = self.present.setup.control.iocost().map(|params| params.qos.max);
        let wbps = Bytes(self.drive.model.wbps);
        let (cache, written) =
            (wbps.scaled(self.warm_start.cache.0), Bytes::from_f64(self.service.mood.like.hog_writes));
        let service_writes =
            self.running.map_or(Bytes(0), |_| Bytes::from_f64(self.service.mood.like.writes));
        self.cached = match self.hog {
            Some(_) => (self.cached + written).min(cache),
            None => (self.cached + service_writes - wbps.scaled(CACHE_RECOVERY)).min(cache),
        };
        self.hog = self.hog.map(|(hog, before)| (hog, before + written));
        sample.deaths.extend(self.kill_for_swap());
        let has_writer =
            self.present.workloads.values().any(|each| matches!(each.program, Program::Noise(_)));
        let is_batch = self.batch_period.map(|period| has_writer && self.now.0.is_multiple_of(period));
        for workload in self.present.workloads.values() {
            match workload.program {
                // The public runs say nothing of a p99 beside a reader or a writer, so here no neighbour slows it.
                Program::Paced { .. } => {
                    let ended = [if is_batch == Some(true) { Seconds(1.0) } else { BASE_LATENCY }.micros()]
                        .into_iter()
                        .collect();
                    sample.requests = Some(Requests { ended, ..Requests::default() });
                }
                Program::Noise(_) if is_batch != Some(false) => {
                    let noise = wbps.scaled((self.vrate() / 100.0).min(1.0));
                    sample.groups[Group::SYSTEM].io_stat = io_stat("wbytes", noise.0);
                    self.written = self.written + noise;
                }
                _ => {}
            }
        }
        let Some((config, load)) = self.running else { return sample };

        let (like, memory) = (self.service.mood.like, self.memory());
        let over = |memory: Bytes| load.footprint.as_f64() / memory.as_f64();
        let target = MemoryProfile::of_machine(MemoryProfile::STANDARD_GIB).target;
        let is_hog_felt = self.hog.is_some() && self.cached >= cache;
        let Second { rate, is_throttled } = self.service.second(over(memory), over(target), is_hog_felt);
        let latency = Seconds(BASE_LATENCY.0 / rate.max(0.1)).micros();
        sample.service = Some(ServiceSample {
            completions: (rate * load.rps.unwrap_or(config.rps_max.into())).round() as u64,
            latency: vec![latency; REQUEST_PERCENTILES.len()],
            footprint: load.footprint,
            ..ServiceSample::default()
        });
        (sample.groups[Group::WORKLOAD].memory, sample.groups[Group::WORKLOAD].swap) =
            (load.footprint.min(memory), load.footprint - memory);
        sample.hog = self.hog.map(|(_, written)| HogSample { written, ..HogSample::default() });
        // The hog holds whatever memory the service leaves.
        (sample.groups[Group::SYSTEM].memory, sample.groups[Group::SYSTEM].swap) =
            (self.hog.map_or(Bytes(0), |_| memory - load.footprint), self.hog_swap());
        let written = if self.hog.is_some() { written } else { service_writes };
        sample.groups[Group::ROOT].io_stat = io_stat("wbytes", written.0);
        sample.groups[Group::SYSTEM].io_stat = sample.groups[Group::ROOT].io_stat.clone();
        if self.present.setup.control.iocost().is_some() {
            sample.groups[Group::WORKLOAD].io_stat =
                io_stat("cost.usage", if is_throttled { CHARGED.0 } else { CHARGED.1 }.0);
        }
        let histogram = |latency: Seconds| {
            let Micros(micros) = latency.micros();
            IoHistogram(vec![(bucket_of(1000 * micros) as u16, IOS_A_SECOND)])
        };
        sample.io_latency = ReadWrite(histogram(like.read_latency), histogram(like.write_latency));
        sample.disk_ios = ReadWrite(IOS_A_SECOND, IOS_A_SECOND);
        self.written = self.written + written;
        sample
    }

    fn hog_swap(&self) -> Bytes {
        self.hog.map_or(Bytes(0), |(hog, written)| hog.swap_limit.min(written))
    }

    fn kill_for_swap(&mut self) -> Option<Death> {
        let ((_, load), _) = self.running.zip(self.present.setup.watchdog)?;
        self.heap = self.heap.max(load.footprint.scaled(1.0 - FILE_SHARE));
        if self.heap + self.hog_swap() <= self.swap.scaled(1.0 - MIN_FREE_SWAP) {
            return None;
        }
        let workload = if self.hog.take().is_some() { Name::HOG } else { Name::SERVICE };
        self.running = self.running.filter(|_| workload == Name::HOG);
        Some(Death { workload, cause: OUT_OF_SWAP.to_owned(), by_watchdog: true })
    }

    fn make(&mut self, change: Change) -> Result<(), RigError> {
        let before = self.present.setup;
        self.present.apply(change.clone());
        match change {
            Change::Configure(setup) => {
                // A probe ends where its protection does, even if the next has the same vrate.
                if before.control != setup.control || before.protected > setup.protected {
                    self.service.change_vrate(self.vrate());
                    self.pass(if self.running.is_some() { self.warm_start.switching } else { Seconds(0.0) });
                }
                if self.running.is_some() {
                    self.transfer(Direction::Write, setup.balloon - before.balloon);
                }
            }
            Change::Start(name, workload) => match workload.program {
                Program::Service { config, load, .. } => self.start_service(config, load),
                Program::MemoryHog(hog) => self.hog = Some((hog, Bytes(0))),
                Program::Io { .. } => self.generators.push(name),
                Program::Paced { .. } | Program::Noise(Noise::Writes { .. }) => {}
                Program::Noise(_) | Program::Command(_) => {
                    return Err(RigError::Failed(format!("the {name} is not simulated")));
                }
            },
            Change::Update(_, Workload { program: Program::Service { config, load, .. }, .. }) => {
                self.running.ok_or_else(|| RigError::Failed("no service is running".to_owned()))?;
                self.running = Some((config, load));
            }
            Change::Stop(_, Workload { program: Program::Service { .. }, .. }) => self.running = None,
            Change::Stop(name, _) if name == Name::HOG && self.hog.take().is_some() => self.pass(HOG_CLEANUP),
            Change::Stop(..) | Change::Update(..) => {}
        }
        Ok(())
    }

    /// Generators that were started together share the disk: by their weights if iocost holds them back.
    fn run_generators(&mut self) {
        let job_of = |name: Name| match self.present.workloads.get(&name)?.program {
            Program::Io { job, weight } => Some((name, job, f64::from(weight.unwrap_or(1)))),
            _ => None,
        };
        let runs: Vec<_> = std::mem::take(&mut self.generators).into_iter().filter_map(job_of).collect();
        let Some(&(_, first, _)) = runs.first() else { return };
        let (iops, is_throttled) =
            generator::limit(&self.drive.model, self.present.setup.control.iocost(), &first);
        let (total, count): (f64, _) = (runs.iter().map(|run| run.2).sum(), runs.len() as f64);
        let finish = |(name, job, weight)| {
            RigEvent::Finished(
                name,
                Ok(self.generate(&job, if is_throttled { weight / total } else { count.recip() })),
            )
        };
        let finished: Vec<_> = runs.into_iter().map(finish).collect();
        self.pass(Seconds(GENERATOR_START.0 + generator::running_time(&first, iops / count).0));
        self.backlog.extend(finished);
    }

    fn generate(&mut self, job: &IoJob, share: f64) -> IoOutcome {
        let file_size = Bytes(self.drive.model.wbps).scaled(FILL_TIME.0).max(LEAST_FILE).min(job.file_size);
        self.transfer(Direction::Write, file_size - self.files.1);
        self.files.1 = self.files.1.max(file_size);
        let (iops, _) = generator::limit(&self.drive.model, self.present.setup.control.iocost(), job);
        let iops = share * iops * (1.0 + GENERATOR_NOISE * self.service.normal());
        if job.direction == Direction::Write {
            self.written = self.written + job.block.scaled(iops * job.running_time().0);
        }
        generator::outcome(job, iops)
    }
}

fn io_stat(name: &str, value: u64) -> Vec<Option<u64>> {
    StatFile::Io.names().iter().map(|known| (*known == name).then_some(value)).collect()
}

impl Rig for SimulatedRig {
    fn inspect(&mut self) -> Result<Inspection, RigError> {
        let report = SystemReport {
            kernel_version: "simulated".to_owned(),
            nr_cpus: generator::CPUS,
            total_memory: TOTAL_MEMORY,
            total_swap: self.swap,
            scr_dev_model: format!("simulated {}", self.drive.name),
            enforce: self.present.setup.enforce,
            ..SystemReport::default()
        };
        Ok(Inspection { report, available_memory: ESTIMATED, ..Inspection::default() })
    }

    fn request(&mut self, wanted: &Scenario) -> Result<Ticket, RigError> {
        let outcome = self.present.changes_to(wanted).into_iter().try_for_each(|change| self.make(change));
        self.backlog.push_back(RigEvent::Answered(self.latest.advance(), outcome.map(|()| self.now)));
        self.run_generators();
        Ok(self.latest)
    }

    fn next_event(&mut self) -> Result<RigEvent, RigError> {
        Ok(self.backlog.pop_front().unwrap_or_else(|| RigEvent::Sample(Box::new(self.second()))))
    }
}
