//! Turns samples into the seconds that a comparison records.

use isobench_model::control_comparison::{Second, Usage};
use isobench_model::dist::ReadWrite;
use isobench_model::request_latency::Latencies;
use isobench_model::sample::{CgroupSample, Group, Sample};
use isobench_model::units::{Bytes, Micros};

use super::pair_workloads::NEIGHBOUR;

/// The meter carries totals from second to second, so it has to see every sample.
#[derive(Clone, Copy, Default)]
pub(super) struct Meter {
    /// What the neighbour has sent to the disk, and the disk has not done.
    queued: ReadWrite<Bytes>,
    /// A disk with `iostats` off has no counters.
    has_disk_counters: bool,
    progress: Bytes,
}

fn usage(cgroup: &CgroupSample) -> Usage {
    Usage {
        ios: ReadWrite(cgroup.io("rios"), cgroup.io("wios")),
        bytes: ReadWrite(Bytes(cgroup.io("rbytes")), Bytes(cgroup.io("wbytes"))),
        cpu: cgroup.cpu,
        io_pressure: cgroup.io_pressure.map(|stalled| stalled.0),
        cpu_pressure: cgroup.cpu_pressure,
    }
}

impl Meter {
    /// Returns the sample's second, and the requests that wait at its end.
    pub fn read(&mut self, sample: Sample, goes_by_pressure: bool) -> (Second, Latencies) {
        let [disk, service, mut neighbour] =
            [Group::ROOT, Group::WORKLOAD, Group::SYSTEM].map(|name| usage(&sample.groups[name]));
        self.has_disk_counters |= disk.moved() > Bytes(0);
        // A cgroup's bytes count as they are sent, and swap or writeback can queue seconds of them at once.
        if self.has_disk_counters {
            let sent = ReadWrite::from_fn(|way| *self.queued.get(way) + *neighbour.bytes.get(way));
            neighbour.bytes = ReadWrite::from_fn(|way| {
                *sent.get(way).min(&(*disk.bytes.get(way) - *service.bytes.get(way)))
            });
            self.queued = ReadWrite::from_fn(|way| *sent.get(way) - *neighbour.bytes.get(way));
        }
        let total = sample.progress.get(&NEIGHBOUR).copied().unwrap_or_default();
        let progress = total - std::mem::replace(&mut self.progress, total);
        let requests = sample.requests.unwrap_or_default();
        let (served, latencies) = match (
            goes_by_pressure,
            service.ios.0 + service.ios.1,
            service.io_pressure.max(sample.blocked),
        ) {
            (false, ..) => (requests.ended.count().saturating_sub(requests.failed), requests.ended),
            (true, ios, None | Some(Micros(0))) => (ios, Latencies::default()),
            (true, ios, Some(Micros(stall))) => (
                ios,
                [Micros((stall + service.cpu_pressure.unwrap_or_default().0) / ios.max(1))]
                    .into_iter()
                    .collect(),
            ),
        };
        let second = Second {
            elapsed: sample.elapsed,
            latencies,
            served,
            failed: requests.failed,
            service,
            neighbour,
            progress,
        };
        (second, requests.waiting)
    }
}

#[cfg(test)]
mod tests {
    use isobench_model::kernel_stats::IO_STAT;

    use super::*;

    #[test]
    fn queued_bytes_count_when_the_disk_does_them() {
        let mut meter = Meter::default();
        let mut done = |written: [u64; 3]| {
            let groups = written.map(|bytes| CgroupSample {
                io_stat: IO_STAT.map(|key| (key == "wbytes").then_some(bytes)).to_vec(),
                ..CgroupSample::default()
            });
            let groups = [Group::ROOT, Group::WORKLOAD, Group::SYSTEM].into_iter().zip(groups).collect();
            meter.read(Sample { groups, ..Sample::default() }, false).0.neighbour.moved().0
        };
        assert_eq!(
            [[0, 1, 5], [10, 1, 25], [10, 1, 0], [10, 1, 0], [10, 1, 0]].map(&mut done),
            [5, 9, 9, 7, 0]
        );
    }
}
