//! The thread that samples once a second, however badly the machine is doing.
//!
//! It runs at real-time priority in a locked process, and neither forks nor opens a file.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use isobench_linux::block::Disk;
use isobench_linux::latency::LatencyProbe;
use isobench_linux::priority;
use isobench_model::kernel_stats::StatFile;
use isobench_model::rig::{RigError, RigEvent};
use isobench_model::sample::{CgroupSample, Sample};
use isobench_model::units::{Bytes, Seconds, UnixTime};

use crate::readings::{CgroupReading, Reading, Sources};
use crate::tree::Tree;
use crate::watchdog::{Vitals, Watch};
use crate::workloads::Workloads;
use crate::{THREAD_STACK, failed};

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
    sources: Sources,
    probe: LatencyProbe,
    workloads: Arc<Mutex<Workloads>>,
    watch: Watch,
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
    workloads: Arc<Mutex<Workloads>>,
    sender: Sender<Result<RigEvent, RigError>>,
) -> Result<(), RigError> {
    let probe = LatencyProbe::attach(disk.number.0, disk.number.1).map_err(failed)?;
    let mut sources = Sources::open(tree, disk).map_err(failed)?;
    let last = sources.read().map_err(failed)?;
    let mut sampler = Sampler {
        clock,
        sources,
        probe,
        workloads,
        watch: Watch::default(),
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
        let mut observed = Sample::default();
        workloads.observe(&mut observed);
        let io_latency = self.probe.take().map_err(failed)?;
        let reading = self.sources.read().map_err(failed)?;
        let Sample { service, hog, progress, deaths, .. } = observed;
        let at = UnixTime(time.round() as u64 - 1);
        let disturbances = workloads.surroundings.disturbances().map_err(failed)?;
        let sample = Sample {
            at,
            elapsed,
            service,
            hog,
            progress,
            deaths,
            disturbances,
            io_latency,
            ..reading.since(&self.last)
        };

        if let Some(bystanders) = &mut workloads.bystanders {
            bystanders
                .update(&reading.meminfo, sample.workload.memory + sample.system.memory)
                .map_err(failed)?;
            workloads.ask_balloon_to_resize();
        }

        workloads.limit_hog_swap(sample.system.swap);
        if let Some(policy) = workloads.watchdog {
            let service = sample.service.as_ref().map(|_| vitals(&reading.workload, &sample.workload));
            let hog = sample.hog.map(|_| vitals(&reading.system, &sample.system));
            let free_swap = (reading.meminfo.swap_free - self.other_swap).as_f64()
                / (sample.workload.swap + sample.system.swap + reading.meminfo.swap_free - self.other_swap)
                    .as_f64();
            if let Some((victim, reason)) = self.watch.victim(policy, service, hog, free_swap) {
                workloads.kill(&victim, reason);
            }
        }
        self.last = reading;
        Ok(sample)
    }
}

fn vitals(reading: &CgroupReading, sample: &CgroupSample) -> Vitals {
    let reclaimed = StatFile::Memory.pick(&sample.memory_stat, "pgscan") > Some(0);
    Vitals { pressure: reading.memory_pressure.full_avg10, reclaimed }
}
