//! Holds new parameters against what their disk really reads. The disk is never written.

use std::thread;

use isobench_analysis::trust::{ReadSpeed, Waivers};
use isobench_linux::journal::{Change, DiskRef, Journal, Owner};
use isobench_linux::signals;
use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::iocost::Model;
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::KernelError;
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file;
use isobench_workloads::iogen;

use crate::deployment::Lifetime;
use crate::error::{DeployError, Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;
use crate::parameters::Selection;
use crate::select::{Choice, enforce_guards};

const MOST_THREADS: u32 = 8;
/// The reads count as CPU-bound once the threads are busy for more than this share of the time.
const CPU_BOUND: f64 = 0.85;
/// Only the disk's start is read: filesystems fill it first, and blocks that were never written read too fast.
const SPAN: Bytes = Bytes::gib(16);

/// The ramp, the length and the depth of each load, for a comparison of two drives and for a glance at one.
const THOROUGH: (Seconds, Seconds, u32) = (Seconds(0.5), Seconds(2.0), 64);
const BRIEF: (Seconds, Seconds, u32) = (Seconds(0.1), Seconds(0.2), 4);

/// A disk that has to be read before it gets its parameters.
pub struct Check<'a> {
    pub disk: &'a Disk,
    choice: &'a Choice,
    /// Whether the disk is also compared with the drive of another machine that the parameters were measured on.
    compares: bool,
}

/// A disk needs no check for parameters that it has passed one for. Only `protect` `compares`.
pub fn checks<'a>(
    selection: &'a Selection,
    lifetime: Lifetime,
    compares: bool,
    machine: &Machine,
) -> Result<Vec<Check<'a>>> {
    let deployed = machine.deployment()?;
    let check = |(disk, choice): &'a (Disk, Choice)| {
        let setting = choice.control.setting().filter(|setting| setting.params().is_some())?;
        let is_in_force = machine.iocost_state(disk).is_some_and(|state| state.has(&setting));
        let is_known = deployed.policy_for(disk, &machine.disks).is_some_and(|policy| {
            let is_same = policy.control == choice.control
                || policy
                    .control
                    .adaptive()
                    .is_some_and(|adaptive| adaptive.start == choice.starting_model())
                || (policy.source.volume.is_some() && policy.source.volume == choice.source.volume);
            is_same && (policy.lifetime == lifetime || lifetime == Lifetime::ThisBoot)
        });
        let is_new = !is_known && (!is_in_force || lifetime == Lifetime::Persistent);
        is_new.then_some(Check {
            disk,
            choice,
            compares: compares && !is_in_force && choice.expected.is_some(),
        })
    };
    Ok(selection.chosen.iter().filter_map(check).collect())
}

impl Check<'_> {
    pub fn describe(&self) -> String {
        let name = &self.disk.name;
        match self.compares {
            true => format!(
                "read {name} for five seconds, and stop unless it is about as fast as the drive measured"
            ),
            false => format!(
                "read {name} for under a second, and stop if the parameters would leave it under a tenth of its speed"
            ),
        }
    }

    pub fn run(
        &self,
        waivers: Waivers,
        machine: &Machine,
        journal: &Journal,
        notes: &mut Notes,
    ) -> Result<()> {
        let Self { disk, choice, compares } = *self;
        let Some(params) = choice.control.setting().and_then(|setting| setting.params()) else {
            return Ok(());
        };
        let speed = match measure(journal, machine, disk, if compares { THOROUGH } else { BRIEF })? {
            Ok(speed) => speed,
            Err(error) if compares => refuse!("cannot check the speed of {}: {error}", disk.name),
            // A container may lack the disk's node.
            Err(_) => since_boot(machine, disk),
        };
        let mut safety_report = speed.safety_report(&disk.name, params);
        if let Some(expected) = choice.expected.filter(|_| compares) {
            let likeness = expected.safety_report(&disk.name, speed);
            safety_report.objections.extend(likeness.objections);
            safety_report.warnings.extend(likeness.warnings);
        }
        enforce_guards(&safety_report, &choice.source.solution, waivers, notes)
    }
}

/// Measures the disk's read speed with iocost off, and puts iocost back before any signal ends the process.
fn measure(
    journal: &Journal,
    machine: &Machine,
    disk: &Disk,
    effort: (Seconds, Seconds, u32),
) -> Result<Result<ReadSpeed, iogen::IogenError>> {
    let iocost = machine.iocost(disk);
    let found = iocost.state()?;
    if found.active().is_none() {
        return Ok(read(machine, disk, effort));
    }
    let outcome = signals::deferring(|| {
        let entry =
            Change::Iocost { disk: DiskRef::of(disk), found: Box::new(found), applied: None, source: None };
        journal.record(Owner::Run, &[entry])?;
        let speed = iocost.disable().map(|()| read(machine, disk, effort));
        journal.undo(Owner::Run)?;
        Ok::<_, DeployError>(speed?)
    });
    let speed = outcome.map_err(|cause| KernelError::call("watch for signals", cause))??;
    if signals::is_end_requested() {
        refuse!("stopped");
    }
    Ok(speed)
}

fn read(
    machine: &Machine,
    disk: &Disk,
    (ramp, duration, depth): (Seconds, Seconds, u32),
) -> Result<ReadSpeed, iogen::IogenError> {
    let threads = thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32).min(MOST_THREADS);
    let small = IoJob {
        direction: Direction::Read,
        pattern: Pattern::Random,
        file_size: disk.size.min(SPAN),
        block: Model::PAGE,
        jobs: threads,
        depth,
        ramp,
        duration,
        tail: Seconds(0.0),
        skip: Bytes(0),
        iops_cap: None,
    };
    let large = IoJob {
        pattern: Pattern::Sequential,
        block: Bytes::kib(16 * u64::from(depth)),
        jobs: 1,
        depth: 8,
        ..small
    };
    let single = IoJob { jobs: 1, depth: 1, ramp: Seconds(0.0), duration: BRIEF.0, ..small };
    let run = |job| iogen::read_device(&machine.path("/dev").join(&disk.name), job, disk.logical_block);
    let (alone, random, sequential) = (run(&single)?, run(&small)?, run(&large)?);
    let is_cpu_bound = random.cpu.0 > CPU_BOUND * f64::from(threads) * random.elapsed.0;
    let latency = Some(Seconds(alone.iops().recip())).filter(|latency| latency.0.is_finite());
    Ok(ReadSpeed { iops: random.iops(), is_cpu_bound, bps: sequential.bytes_per_second(), latency })
}

/// The disk does at least what it has done on average.
fn since_boot(machine: &Machine, disk: &Disk) -> ReadSpeed {
    let (counters, uptime) = (disk.counters().unwrap_or_default(), pseudo_file::uptime(&machine.root));
    let rate = |count: u64| uptime.map_or(0.0, |uptime| count as f64 / uptime.0);
    ReadSpeed { iops: rate(counters.ios.0), is_cpu_bound: false, bps: rate(counters.bytes.0), latency: None }
}
