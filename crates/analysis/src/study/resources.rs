//! Distributions of resource use and of IO latency over a set of samples.

use isobench_model::dist::{LatencyTable, ReadWrite, Table};
use isobench_model::io_latency::IoHistogram;
use isobench_model::kernel_stats::StatFile;
use isobench_model::percentile::{LATENCY_PERCENTILES, PERCENTILES, Percentile, Statistic, TIME_PERCENTILES};
use isobench_model::records::{ResourceStat, StatTable};
use isobench_model::sample::{CgroupSample, Group, Sample, SomeFull};
use isobench_model::units::Micros;

use crate::stats::dist;

pub(super) fn root_stat(samples: &[&Sample], cpus: u32) -> ResourceStat {
    let vmstat = kernel_stats(samples, StatFile::Vm, |sample| &sample.vmstat);
    ResourceStat { vmstat, ..cgroup_stat(samples, cpus, |sample| &sample.groups[Group::ROOT]) }
}

pub(super) fn cgroup_stat(
    samples: &[&Sample],
    cpus: u32,
    cgroup: fn(&Sample) -> &CgroupSample,
) -> ResourceStat {
    let level = |value: &dyn Fn(&CgroupSample) -> f64| {
        dist(samples.iter().map(|sample| value(cgroup(sample))), &PERCENTILES)
    };
    let rate = |amount: &dyn Fn(&CgroupSample) -> f64| {
        dist(samples.iter().map(|sample| sample.per_second(amount(cgroup(sample)))), &PERCENTILES)
    };
    let stalled = |time: fn(&CgroupSample) -> Option<Micros>| {
        let shares =
            samples.iter().filter_map(|sample| Some(sample.per_second(time(cgroup(sample))?.seconds().0)));
        dist(shares, &PERCENTILES)
    };
    let cpus = f64::from(cpus.max(1));
    ResourceStat {
        cpu_util: rate(&|group| group.cpu.seconds().0 / cpus),
        cpu_sys: rate(&|group| group.cpu_system.seconds().0 / cpus),
        mem_bytes: level(&|group| group.memory.as_f64()),
        swap_bytes: level(&|group| group.swap.as_f64()),
        io_util: rate(&|group| group.io_cost().0),
        io_bps: ReadWrite(rate(&|group| group.io("rbytes") as f64), rate(&|group| group.io("wbytes") as f64)),
        psi_cpu: stalled(|group| group.cpu_pressure),
        psi_mem: SomeFull(
            stalled(|group| Some(group.memory_pressure?.0)),
            stalled(|group| Some(group.memory_pressure?.1)),
        ),
        psi_io: SomeFull(
            stalled(|group| Some(group.io_pressure?.0)),
            stalled(|group| Some(group.io_pressure?.1)),
        ),
        mem_stat: kernel_stats(samples, StatFile::Memory, |sample| &cgroup(sample).memory_stat),
        io_stat: kernel_stats(samples, StatFile::Io, |sample| &cgroup(sample).io_stat),
        vmstat: StatTable::default(),
    }
}

fn kernel_stats(
    samples: &[&Sample],
    file: StatFile,
    values: impl Fn(&Sample) -> &[Option<u64>],
) -> StatTable {
    let over_time = |index: usize, is_counter: bool| {
        let series = samples.iter().filter_map(|sample| {
            let value = (*values(sample).get(index)?)? as f64;
            Some(if is_counter { sample.per_second(value) } else { value })
        });
        dist(series, &PERCENTILES)
    };
    file.names()
        .iter()
        .enumerate()
        .map(|(index, name)| ((*name).to_owned(), over_time(index, file.is_counter(name))))
        .collect()
}

/// Seconds with no such IO are left out.
pub(crate) fn io_latency(samples: &[&Sample]) -> ReadWrite<LatencyTable> {
    ReadWrite::from_fn(|direction| {
        let seconds = samples.iter().map(|sample| sample.io_latency.get(direction));
        let together = IoHistogram::sum(seconds.clone());
        let row = |key: Percentile| {
            let percent = key.percent();
            let mut row = dist(
                seconds.clone().filter_map(|second| Some(second.percentile(percent)?.0)),
                &TIME_PERCENTILES,
            );
            row.0.insert(Statistic::Cumulative, together.percentile(percent).unwrap_or_default().0);
            (key, row)
        };
        Table(LATENCY_PERCENTILES.map(row).into())
    })
}
