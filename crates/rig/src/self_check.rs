//! Proves, in a few seconds, that this kernel and this storage stack do what the method relies on.
//!
//! Versions cannot tell: device-mapper long charged IO to whichever thread passed it on, and a
//! filesystem may turn direct IO into buffered IO without a word.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use isobench_linux::cgroup::Cgroup;
use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, IoOutcome, Pattern};
use isobench_model::iocost::{IocostParams, Model, Qos};
use isobench_model::kernel_stats::StatFile;
use isobench_model::rig::RigError;
use isobench_model::scenario::{Name, Program};
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::cgroup::IoCounters;
use isobench_telemetry::stack::Stack;
use isobench_telemetry::{memory, pseudo_file};
use isobench_workloads::self_check_writer;

use crate::failed;
use crate::tree::Tree;
use crate::worker::{Folder, Work, Worker, wait_until};

const NAME: Name = Name::new("self-check");
/// These parameters are slower than any disk that is worth tuning.
pub(crate) const THROTTLING: IocostParams = IocostParams {
    model: Model {
        rbps: 8 << 20,
        rseqiops: 2000,
        rrandiops: 2000,
        wbps: 8 << 20,
        wseqiops: 2000,
        wrandiops: 2000,
    },
    qos: Qos::PINNED,
};
const WRITES: IoJob = IoJob {
    direction: Direction::Write,
    block: Bytes::kib(256),
    ramp: Seconds(0.3),
    duration: Seconds(0.7),
    ..READS
};
const READS: IoJob = IoJob {
    direction: Direction::Read,
    pattern: Pattern::Random,
    file_size: Bytes::mib(2),
    block: Bytes::kib(4),
    jobs: 1,
    depth: 4,
    ramp: Seconds(0.0),
    duration: Seconds(0.3),
    tail: Seconds(0.0),
    skip: Bytes(0),
    iops_cap: None,
};
const DEADLINE: Duration = Duration::from_secs(40);
/// The longest wait for a charge, since a kernel thread may pass IO on later.
const CHARGING_TIME: Duration = Duration::from_secs(5);

pub(crate) struct SelfCheck<'a> {
    pub tree: &'a Tree,
    pub stack: Stack,
    pub folder: Folder,
}

/// Each check returns what is wrong and its cure, if anything is.
impl SelfCheck<'_> {
    pub fn direct_io(&self) -> Result<Option<String>, RigError> {
        let before = self.total(&self.tree.root, "rios");
        let (worker, outcome) = self.generate(READS)?;
        let reached = self.total(&self.tree.root, "rios").saturating_sub(before);
        Ok(if reached < outcome.ios / 2 {
            Some(format!(
                "direct IO does not reach the disk, so the model would be that of the page cache: {} reads became {reached} \
                 on {}. A filesystem does that with blocks over 4 KiB, with its own encryption and with journalled data; \
                 use -d with a folder on one that has none of those",
                outcome.ios,
                self.disks()
            ))
        } else if self.total(worker.cgroup(), "rios") < outcome.ios / 2 {
            Some(self.uncharged("reads"))
        } else {
            (self.total(worker.cgroup(), "wbytes") < READS.file_size.0 / 2)
                .then(|| self.uncharged("direct writes"))
        })
    }

    /// The caller must have put [`THROTTLING`] in force.
    pub fn throttling(&self) -> Result<Option<String>, RigError> {
        let (worker, outcome) = self.generate(WRITES)?;
        let (done, allowed) = (Bytes::from_f64(outcome.bytes_per_second()), Bytes(THROTTLING.model.wbps));
        Ok((done > allowed.scaled(2.0) || self.total(worker.cgroup(), "cost.usage") == 0).then(|| {
            format!(
                "iocost does not throttle {}: a cgroup wrote {done}/s under a limit of {allowed}/s; use another kernel",
                self.disks()
            )
        }))
    }

    /// This process sends the writer's pages to the disk, as the kernel's flusher and kswapd do in a run.
    pub fn writeback_and_swap(&self, is_throttled: bool) -> Result<Option<String>, RigError> {
        let mut worker = Worker::spawn(
            &self.tree.system,
            &NAME,
            Work::SelfCheckWriter,
            self.folder.clone(),
            Stdio::null(),
        )?;
        let file = self.folder.path.join(self_check_writer::FILE_NAME);
        wait_until(DEADLINE, "the self-check's file", || {
            worker.end().map_or(Ok(file.exists()), |cause| Err(failed(cause)))
        })?;
        let cgroup = worker.cgroup().clone();
        let charges = || (self.total(&cgroup, "wbytes"), self.total(&cgroup, "cost.usage"));
        let is_charged = |(written, cost): (u64, u64)| {
            let has_grown = |now: (u64, u64)| {
                now.0 >= written + self_check_writer::SIZE.0 / 2 && (now.1 > cost || !is_throttled)
            };
            wait_until(CHARGING_TIME, "", || Ok(has_grown(charges()))).is_ok()
        };

        File::open(&file).and_then(|file| file.sync_all()).map_err(failed)?;
        let mut flaw = (!is_charged((0, 0))).then(|| self.uncharged("buffered writes"));
        // At a swappiness of 0, the kernel swaps nothing for a cgroup's limit.
        if flaw.is_none() && pseudo_file::read_number::<u32>(memory::SWAPPINESS).map_err(failed)? > 0 {
            let before = charges();
            cgroup.set("memory.high", 0).and_then(|()| cgroup.set("memory.high", "max")).map_err(failed)?;
            flaw = (!is_charged(before)).then(|| self.uncharged("swapping"));
        }
        worker.stop()?;
        fs::remove_file(file).map_err(failed)?;
        Ok(flaw)
    }

    fn generate(&self, job: IoJob) -> Result<(Worker, IoOutcome), RigError> {
        let work = Work::Program(Program::Io { job, weight: None });
        let mut worker = Worker::spawn(&self.tree.workload, &NAME, work, self.folder.clone(), Stdio::null())?;
        let outcome = worker.await_outcome(DEADLINE)?;
        Ok((worker, outcome))
    }

    /// The sum of one key of `io.stat`, over all the disks under the files.
    fn total(&self, cgroup: &Cgroup, key: &str) -> u64 {
        let text = cgroup.get("io.stat").unwrap_or_default();
        self.stack
            .disks
            .iter()
            .filter_map(|disk| StatFile::Io.pick(&IoCounters::on(disk.number, &text).in_order(), key))
            .sum()
    }

    fn disks(&self) -> String {
        self.stack.disks.iter().map(|disk| disk.name.as_str()).collect::<Vec<_>>().join(" and ")
    }

    fn uncharged(&self, what: &str) -> String {
        let cure = match self
            .stack
            .layers
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(" on ")
            .as_str()
        {
            "" => "use another kernel, or -d with a folder on another filesystem".to_owned(),
            layers => format!(
                "{layers} passes it on under another name. Use -d with a folder on a plain partition, or for LVM and LUKS a \
                 kernel with commit 2df8b310bcfe, which the stable ones have had since February 2026"
            ),
        };
        format!(
            "the kernel does not charge a cgroup for its {what} on {}, so iocost cannot throttle that; {cure}",
            self.disks()
        )
    }
}
