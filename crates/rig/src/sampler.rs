//! The thread that samples once a second, however badly the machine is doing.
//!
//! It runs at real-time priority in a locked process, and neither forks nor opens a file.

use std::path::Path;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use isobench_linux::priority;
use isobench_model::kernel_stats::StatFile;
use isobench_model::rig::{RigError, RigEvent};
use isobench_model::sample::{CgroupSample, Group, Sample, SomeFull};
use isobench_model::units::{Bytes, Seconds, UnixTime};
use isobench_telemetry::block::{DeviceNumber, Disk};
use isobench_telemetry::cgroup::{CgroupCounters, MOUNT_POINT};
use isobench_telemetry::counters::Pressure;
use isobench_telemetry::latency::LatencyProbe;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::{Monitor, Reading};

use crate::outsiders::Outsiders;
use crate::tree::Tree;
use crate::watchdog::{OomPolicy, Vitals};
use crate::workloads::Workloads;
use crate::{THREAD_STACK, failed};

/// The monitor reads the cgroups in this order.
const GROUPS: [Group; 3] = [Group::ROOT, Group::WORKLOAD, Group::SYSTEM];

/// The time of day, but never set back.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    start: Instant,
    start_time: Seconds,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            start_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into(),
        }
    }

    fn seconds(&self) -> f64 {
        self.start_time.0 + self.start.elapsed().as_secs_f64()
    }

    pub fn now(&self) -> UnixTime {
        UnixTime(self.seconds() as u64)
    }
}

struct Sampler {
    clock: Clock,
    monitor: Monitor,
    disk: DeviceNumber,
    workloads: Arc<Mutex<Workloads>>,
    oom_policy: OomPolicy,
    last: Reading,
    last_time: f64,
    /// Free swap that is not ours to fill.
    other_swap: Bytes,
}

/// The thread ends when nobody listens any more.
pub(crate) fn start(
    clock: Clock,
    tree: &Tree,
    disk: &Disk,
    other_swap: Bytes,
    runs_service: bool,
    workloads: Arc<Mutex<Workloads>>,
    sender: Sender<Result<RigEvent, RigError>>,
) -> Result<(), RigError> {
    let cgroups = [&tree.root, &tree.workload, &tree.system]
        .map(|cgroup| cgroup.path().strip_prefix(MOUNT_POINT).unwrap_or(cgroup.path()));
    let mut monitor = Monitor::open(Path::new("/"), disk.number, &cgroups).map_err(failed)?;
    // The IO generator times its own IOs.
    if runs_service {
        monitor =
            monitor.with_latency_probe(LatencyProbe::attach(disk.number.0, disk.number.1).map_err(failed)?);
    }
    let last = monitor.read().map_err(failed)?;
    if runs_service && last.cgroups.iter().any(|cgroup| cgroup.memory_pressure.is_none()) {
        return Err(failed("the kernel reports no pressure; boot it with psi=1"));
    }
    let mut sampler = Sampler {
        clock,
        monitor,
        disk: disk.number,
        workloads,
        oom_policy: OomPolicy::default(),
        last,
        last_time: clock.seconds(),
        other_swap,
    };

    let thread =
        std::thread::Builder::new().name("sampler".to_owned()).stack_size(THREAD_STACK).spawn(move || {
            if let Err(error) = priority::run_thread_first() {
                let _ = sender.send(Err(RigError::Lost(error.to_string())));
                return;
            }
            while sender.send(sampler.next_sample().map(|sample| RigEvent::Sample(Box::new(sample)))).is_ok()
            {
            }
        });
    thread.map(drop).map_err(|cause| failed(format!("cannot start the sampler: {cause}")))
}

impl Sampler {
    fn next_sample(&mut self) -> Result<Sample, RigError> {
        // After a late sample, wait at least half a second, so that no rate rests on a sliver.
        let due = self.last_time.round() + 1.0;
        std::thread::sleep(Seconds(due - self.clock.seconds()).duration());

        let mut workloads = self.workloads.lock().unwrap_or_else(PoisonError::into_inner);
        let time = self.clock.seconds();
        let elapsed = Seconds(time - std::mem::replace(&mut self.last_time, time));
        let mut sample = Sample { at: UnixTime(time.round() as u64 - 1), elapsed, ..Sample::default() };
        workloads.observe(&mut sample);
        let reading = self.monitor.read().map_err(failed)?;
        sample.disturbances = workloads.tamper_check.disturbances().map_err(failed)?;
        sample.outside = workloads.outsiders.as_mut().map(Outsiders::since_last_look);
        fill(&mut sample, reading.since(&self.last), self.disk);
        let [workload, system] = [Group::WORKLOAD, Group::SYSTEM].map(|name| &sample.groups[name]);

        if let Some(compensation) = &mut workloads.compensation {
            compensation.update(&reading.meminfo, workload.memory + system.memory).map_err(failed)?;
            workloads.ask_balloon_to_resize();
        }

        workloads.limit_hog_swap(system.swap);
        if let Some(policy) = workloads.watchdog {
            let service = sample.service.as_ref().map(|_| vitals(&reading.cgroups[1], workload));
            let hog = sample.hog.map(|_| vitals(&reading.cgroups[2], system));
            let free_swap = (reading.meminfo.swap_free - self.other_swap).as_f64()
                / (workload.swap + system.swap + reading.meminfo.swap_free - self.other_swap).as_f64();
            if let Some((victim, reason)) = self.oom_policy.victim(policy, service, hog, free_swap) {
                workloads.kill(&victim, reason);
            }
        }
        self.last = reading;
        Ok(sample)
    }
}

fn vitals(reading: &CgroupCounters, sample: &CgroupSample) -> Vitals {
    let reclaimed = StatFile::Memory.pick(&sample.memory_stat, "pgscan") > Some(0);
    Vitals { pressure: reading.memory_pressure.unwrap_or_default().full_avg10, reclaimed }
}

/// A cgroup lacks a size only where the kernel counts none of that kind, and a run that needs it is refused there.
fn fill(sample: &mut Sample, usage: Reading, disk: DeviceNumber) {
    let stalls =
        |pressure: Option<Pressure>| pressure.map(|Pressure { some, full, .. }| SomeFull(some, full));
    sample.vrate = usage.cgroups[0].io_on(disk).and_then(|io| io.vrate);
    let groups = usage.cgroups.into_iter().map(|cgroup| CgroupSample {
        cpu: cgroup.cpu.unwrap_or_default(),
        cpu_system: cgroup.cpu_system.unwrap_or_default(),
        memory: cgroup.memory.unwrap_or_default(),
        swap: cgroup.swap.unwrap_or_default(),
        cpu_pressure: cgroup.cpu_pressure.map(|stalled| stalled.some),
        memory_pressure: stalls(cgroup.memory_pressure),
        io_pressure: stalls(cgroup.io_pressure),
        io_stat: cgroup.io_on(disk).map(|io| io.in_order()).unwrap_or_default().to_vec(),
        memory_stat: cgroup.memory_stat,
    });
    (sample.groups, sample.vmstat) = (GROUPS.into_iter().zip(groups).collect(), usage.vmstat);
    let (Meminfo { total, free, swap_total, swap_free, .. }, root) =
        (usage.meminfo, &mut sample.groups[Group::ROOT]);
    (root.memory, root.swap) = (total - free, swap_total - swap_free);
    (sample.disk_ios, sample.io_latency) =
        (usage.disk_ios.unwrap_or_default(), usage.io_latency.unwrap_or_default());
}
