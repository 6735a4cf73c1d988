//! Runs the IO generator in cgroups of its own.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use isobench_experiments::rig::RigError;
use isobench_linux::cgroup::Cgroup;
use isobench_model::io_job::{IoJob, IoOutcome, WeightedJob};
use isobench_model::units::Bytes;

use crate::failed;
use crate::kernel_rig::PREPARATION_DEADLINE;
use crate::worker::{Work, Worker};

pub(crate) struct Generator {
    pub parent: Cgroup,
    pub dir: PathBuf,
    pub logical_block: Bytes,
}

pub(crate) fn io_deadline(job: &IoJob) -> Duration {
    PREPARATION_DEADLINE + job.ramp.duration() + job.duration.duration() + job.tail.duration()
}

impl Generator {
    pub fn run(&self, job: IoJob) -> Result<IoOutcome, RigError> {
        outcome(self.start("io-generator", job)?, &job)
    }

    pub fn run_pair(&self, [first, second]: [WeightedJob; 2]) -> Result<[IoOutcome; 2], RigError> {
        let start = |name, WeightedJob { job, weight }| {
            let worker = self.start(name, job)?;
            if worker.cgroup().file("io.weight").exists() {
                worker.cgroup().set("io.weight", weight).map_err(failed)?;
            }
            Ok::<_, RigError>(worker)
        };
        let workers = (start("io-generator", first)?, start("io-rival", second)?);
        Ok([outcome(workers.0, &first.job)?, outcome(workers.1, &second.job)?])
    }

    fn start(&self, name: &str, job: IoJob) -> Result<Worker, RigError> {
        let work = Work::Io { job, dir: self.dir.clone(), logical_block: self.logical_block };
        Worker::spawn(&self.parent, name, work, Stdio::null())
    }
}

fn outcome(worker: Worker, job: &IoJob) -> Result<IoOutcome, RigError> {
    serde_json::from_str(&worker.output(io_deadline(job))?).map_err(failed)
}
