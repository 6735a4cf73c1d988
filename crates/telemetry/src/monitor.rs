//! Readings of some cgroups, the machine and one disk. Once it is open, a monitor opens no file.

use std::path::Path;

use isobench_model::dist::ReadWrite;
use isobench_model::io_latency::IoHistogram;
use isobench_model::kernel_stats::StatFile;

use crate::block::DeviceNumber;
use crate::cgroup::{CgroupCounters, CgroupFiles, changes};
use crate::latency::LatencyProbe;
use crate::memory::{MEMINFO, Meminfo, VMSTAT};
use crate::pseudo_file::{KeptOpen, under};
use crate::{KernelError, counters};

pub struct Monitor {
    device: DeviceNumber,
    cgroups: Vec<CgroupFiles>,
    meminfo: KeptOpen,
    vmstat: KeptOpen,
    disk_stat: KeptOpen,
    probe: Option<LatencyProbe>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// In the order in which they were named.
    pub cgroups: Vec<CgroupCounters>,
    pub meminfo: Meminfo,
    pub vmstat: Vec<Option<u64>>,
    pub disk_ios: Option<ReadWrite<u64>>,
    /// Of the IOs since the reading before, if there is a probe.
    pub io_latency: Option<ReadWrite<IoHistogram>>,
}

impl Monitor {
    /// `root` stands for `/`. Cgroups are relative to the root of their tree, which is the empty path.
    pub fn open(root: &Path, device: DeviceNumber, cgroups: &[&Path]) -> Result<Self, KernelError> {
        Ok(Self {
            device,
            cgroups: cgroups
                .iter()
                .map(|cgroup| CgroupFiles::open(root, cgroup))
                .collect::<Result<_, _>>()?,
            meminfo: KeptOpen::open(under(root, MEMINFO))?,
            vmstat: KeptOpen::open(under(root, VMSTAT))?,
            disk_stat: KeptOpen::open(device.sysfs(root).join("stat"))?,
            probe: None,
        })
    }

    /// Only this needs privilege.
    pub fn with_latency_probe(self, probe: LatencyProbe) -> Self {
        Self { probe: Some(probe), ..self }
    }

    pub fn read(&mut self) -> Result<Reading, KernelError> {
        let unread = |cause| KernelError::call("read the latency probe", std::io::Error::other(cause));
        Ok(Reading {
            io_latency: self.probe.as_mut().map(LatencyProbe::take).transpose().map_err(unread)?,
            disk_ios: counters::disk_completions(self.disk_stat.read()?),
            cgroups: self
                .cgroups
                .iter_mut()
                .map(|files| files.read(self.device))
                .collect::<Result<_, _>>()?,
            meminfo: Meminfo::parse(self.meminfo.read()?),
            vmstat: counters::in_order(StatFile::Vm.names(), counters::keyed_lines(self.vmstat.read()?)),
        })
    }
}

impl Reading {
    /// With each counter as its growth.
    pub fn since(&self, earlier: &Self) -> Self {
        let grown = |(now, then): (ReadWrite<u64>, ReadWrite<u64>)| {
            ReadWrite::from_fn(|way| now.get(way).saturating_sub(*then.get(way)))
        };
        Self {
            cgroups: self.cgroups.iter().zip(&earlier.cgroups).map(|(now, then)| now.since(then)).collect(),
            meminfo: self.meminfo,
            vmstat: changes(StatFile::Vm, &self.vmstat, &earlier.vmstat),
            disk_ios: self.disk_ios.zip(earlier.disk_ios).map(grown),
            io_latency: self.io_latency.clone(),
        }
    }
}
