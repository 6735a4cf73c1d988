//! Readings of some cgroups, the machine and one disk. Once it is open, a monitor opens no file.

use std::path::Path;

use isobench_model::dist::ReadWrite;
use isobench_model::io_latency::IoHistogram;
use isobench_model::kernel_stats::StatFile;

use crate::block::DeviceNumber;
use crate::cgroup::{CgroupCounters, FILES, MOUNT_POINT, growth};
use crate::latency::LatencyProbe;
use crate::memory::{MEMINFO, Meminfo, VMSTAT};
use crate::pseudo_file::{KeptOpen, under};
use crate::{KernelError, counters};

pub struct Monitor {
    device: DeviceNumber,
    /// A cgroup that is removed gives errors, and is never confused with a later one of its name.
    cgroups: Vec<Vec<Option<KeptOpen>>>,
    meminfo: KeptOpen,
    vmstat: KeptOpen,
    disk_stat: KeptOpen,
    probe: Option<LatencyProbe>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// The cgroups, in the order in which [`Monitor::open`] got them.
    pub cgroups: Vec<CgroupCounters>,
    pub meminfo: Meminfo,
    pub vmstat: Vec<Option<u64>>,
    pub disk_ios: Option<ReadWrite<u64>>,
    /// The latencies of the IOs since the previous reading, if there is a probe.
    pub io_latency: Option<ReadWrite<IoHistogram>>,
}

impl Monitor {
    /// `root` stands for `/`. Cgroups are relative to the root of their tree, which is the empty path.
    pub fn open(root: &Path, device: DeviceNumber, cgroups: &[&Path]) -> Result<Self, KernelError> {
        Ok(Self {
            device,
            cgroups: cgroups.iter().map(|cgroup| open_files(root, cgroup)).collect::<Result<_, _>>()?,
            meminfo: KeptOpen::open(under(root, MEMINFO))?,
            vmstat: KeptOpen::open(under(root, VMSTAT))?,
            disk_stat: KeptOpen::open(device.sysfs(root).join("stat"))?,
            probe: None,
        })
    }

    /// The probe is the only part of a monitor that needs privilege.
    pub fn with_latency_probe(self, probe: LatencyProbe) -> Self {
        Self { probe: Some(probe), ..self }
    }

    pub fn read(&mut self) -> Result<Reading, KernelError> {
        Ok(Reading {
            io_latency: self.probe.as_mut().map(LatencyProbe::take),
            disk_ios: counters::disk_completions(self.disk_stat.read()?),
            cgroups: self
                .cgroups
                .iter_mut()
                .map(|files| read_files(files, self.device))
                .collect::<Result<_, _>>()?,
            meminfo: Meminfo::parse(self.meminfo.read()?),
            vmstat: counters::in_order(StatFile::Vm.names(), self.vmstat.read()?),
        })
    }
}

fn open_files(root: &Path, cgroup: &Path) -> Result<Vec<Option<KeptOpen>>, KernelError> {
    let path = |name: &str| match name.strip_suffix(".pressure").filter(|_| cgroup.as_os_str().is_empty()) {
        Some(resource) => root.join("proc/pressure").join(resource),
        None => under(root, MOUNT_POINT).join(cgroup).join(name),
    };
    let [required, others @ ..] = FILES.map(|(name, _)| KeptOpen::open(path(&name.to_string_lossy())));
    Ok([Some(required?)].into_iter().chain(others.map(Result::ok)).collect())
}

fn read_files(files: &mut [Option<KeptOpen>], device: DeviceNumber) -> Result<CgroupCounters, KernelError> {
    let mut counters = CgroupCounters::default();
    for (file, (_, parse)) in files.iter_mut().zip(FILES) {
        parse(&mut counters, file.as_mut().map_or(Ok(""), KeptOpen::read)?, &[device]);
    }
    Ok(counters)
}

impl Reading {
    /// This reading, with each counter replaced by its growth since `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        let grown = |(now, then): (ReadWrite<u64>, ReadWrite<u64>)| {
            ReadWrite::from_fn(|way| now.get(way).saturating_sub(*then.get(way)))
        };
        Self {
            cgroups: self.cgroups.iter().zip(&earlier.cgroups).map(|(now, then)| now.since(then)).collect(),
            meminfo: self.meminfo,
            vmstat: growth(StatFile::Vm, &self.vmstat, &earlier.vmstat),
            disk_ios: self.disk_ios.zip(earlier.disk_ios).map(grown),
            io_latency: self.io_latency.clone(),
        }
    }
}
