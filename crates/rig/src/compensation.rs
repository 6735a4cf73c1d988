//! Keeps the workloads' memory the same while that of other processes changes.
//!
//! On a host, our pressure swaps idle services out, and they come back when they wake. The balloon
//! takes up what they give and yields what they take.

use isobench_linux::cgroup::Cgroup;
use isobench_model::units::Bytes;
use isobench_telemetry::KernelError;
use isobench_telemetry::counters::keyed;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::pseudo_file::KeptOpen;

/// Changes under this share of the workloads' memory are the counters' noise.
const DEAD_BAND: f64 = 0.02;

pub(crate) struct BalloonCompensation {
    our_stat: KeptOpen,
    at_start: Bytes,
    allowed_for: Bytes,
}

impl BalloonCompensation {
    pub fn new(ours: &Cgroup) -> Result<Self, KernelError> {
        let mut our_stat = KeptOpen::open(ours.file("memory.stat"))?;
        let at_start = theirs(&Meminfo::read()?, our_stat.read()?);
        Ok(Self { our_stat, at_start, allowed_for: at_start })
    }

    pub fn update(&mut self, meminfo: &Meminfo, workloads_memory: Bytes) -> Result<(), KernelError> {
        let now = theirs(meminfo, self.our_stat.read()?);
        if Bytes(now.0.abs_diff(self.allowed_for.0)) > workloads_memory.scaled(DEAD_BAND).max(Bytes::mib(1)) {
            self.allowed_for = now;
        }
        Ok(())
    }

    /// The size that leaves what `asked` would have left at the start.
    pub fn balloon(&self, asked: Bytes) -> Bytes {
        if asked == Bytes(0) { asked } else { asked + self.at_start - self.allowed_for }
    }
}

fn theirs(meminfo: &Meminfo, our_stat: &str) -> Bytes {
    meminfo.swappable - Bytes(["anon", "shmem"].iter().filter_map(|key| keyed(our_stat, key)).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_balloon_makes_up_for_what_others_give_or_take() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("memory.stat"), format!("anon {}\nshmem 0\n", 500 << 20)).unwrap();
        let our_stat = KeptOpen::open(folder.path().join("memory.stat")).unwrap();
        let mut compensation =
            BalloonCompensation { our_stat, at_start: Bytes::mib(100), allowed_for: Bytes::mib(100) };
        for (theirs, balloon) in [(101, 300), (40, 360), (250, 150), (900, 0)] {
            let meminfo = Meminfo { swappable: Bytes::mib(500 + theirs), ..Meminfo::default() };
            compensation.update(&meminfo, Bytes::mib(100)).unwrap();
            assert_eq!(compensation.balloon(Bytes::mib(300)), Bytes::mib(balloon));
        }
    }
}
