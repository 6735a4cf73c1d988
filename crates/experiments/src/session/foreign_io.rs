//! Finds out whether other work takes much of the disk, and whose it is.

use std::collections::{BTreeMap, VecDeque};

use isobench_model::profile::Profile;
use isobench_model::sample::{Group, Sample};
use isobench_model::units::Bytes;

use crate::Interference;

const WINDOW_SECONDS: usize = 20;
const FOREIGN_SHARE: f64 = 0.2;
/// The IO generator's deepest queues.
const MAX_READS_IN_FLIGHT: f64 = 2048.0;

#[derive(Default)]
pub(super) struct ForeignIo {
    /// Our own IO in flight: bytes to read, bytes to write, and the count of reads.
    in_flight: [f64; 3],
    window: VecDeque<Second>,
}

struct Second {
    bytes: Part,
    reads: Part,
    busiest: Option<(String, Bytes)>,
}

#[derive(Clone, Copy)]
struct Part {
    foreign: f64,
    total: f64,
}

impl ForeignIo {
    pub fn start_afresh(&mut self) {
        self.window.clear();
    }

    /// Less than the least IO that a machine needs to work does not count, however idle the disk is.
    pub fn see(&mut self, sample: &Sample, is_measured: bool, profile: &Profile) -> Option<Interference> {
        let (memory, outside) = (profile.memory.share.as_f64(), sample.outside.clone().unwrap_or_default());
        let read = self.unexplained(0, sample, "rbytes", memory);
        let written = self.unexplained(1, sample, "wbytes", memory);
        let reads = self.unexplained(2, sample, "rios", MAX_READS_IN_FLIGHT);
        // The kernel writes our own filesystem's metadata in the name of no cgroup.
        let foreign = read.foreign + outside.written.map_or(written.foreign, Bytes::as_f64);
        if is_measured {
            let bytes = Part { foreign, total: read.total + written.total };
            self.window.push_front(Second { bytes, reads, busiest: outside.busiest });
            self.window.truncate(WINDOW_SECONDS);
        }
        let shares = [
            self.share(|second| second.bytes, profile.sweep.min_bps.as_f64()),
            self.share(|second| second.reads, profile.sweep.min_iops.into()),
        ];
        let share = shares.into_iter().flatten().reduce(f64::max)?;
        Some(Interference::ForeignIo { share, disk: "the disk".to_owned(), cgroup: self.busiest() })
    }

    /// The kernel counts our IO when it is submitted and the disk's when it completes. So only what
    /// completes beyond all that we have in flight is somebody else's.
    fn unexplained(&mut self, index: usize, sample: &Sample, key: &str, most_in_flight: f64) -> Part {
        let total = sample.groups[Group::ROOT].io(key) as f64;
        let balance = self.in_flight[index]
            + (sample.groups[Group::WORKLOAD].io(key) + sample.groups[Group::SYSTEM].io(key)) as f64
            - total;
        self.in_flight[index] = balance.clamp(0.0, most_in_flight);
        Part { foreign: (-balance).max(0.0), total }
    }

    /// The foreign share, if it is too large.
    fn share(&self, part_of: fn(&Second) -> Part, least_rate: f64) -> Option<f64> {
        let parts = self.window.iter().map(part_of);
        let (foreign, total) = parts.fold((0.0, 0.0), |sum, part| (sum.0 + part.foreign, sum.1 + part.total));
        (foreign > FOREIGN_SHARE * total && foreign > least_rate * WINDOW_SECONDS as f64)
            .then(|| foreign / total.max(foreign))
    }

    fn busiest(&self) -> Option<String> {
        let mut totals = BTreeMap::<&String, u64>::new();
        for (name, amount) in self.window.iter().flat_map(|second| &second.busiest) {
            *totals.entry(name).or_default() += amount.0;
        }
        totals.into_iter().max_by_key(|(_, total)| *total).map(|(name, _)| name.clone())
    }
}
