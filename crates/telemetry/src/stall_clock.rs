//! The time for which a user's service is blocked in the kernel. Unlike its pressure, that includes waits for a journal.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use isobench_model::units::Micros;

use crate::pseudo_file;
use crate::threads::{Procfs, ThreadId};

/// The rig locks each thread's whole stack in memory.
const THREAD_STACK: usize = 256 << 10;
const TICK: Duration = Duration::from_millis(23);
/// The clock's own thread rests this many times as long as a tick took, so that it takes little from the service.
const REST: u32 = 20;

/// The sampler opens no files, so this has a thread of its own, which ends with it.
pub struct StallClock(Arc<AtomicU64>);

impl StallClock {
    /// Watches the threads in these cgroups' own folders.
    pub fn start(cgroups: Vec<PathBuf>) -> std::io::Result<Self> {
        let total = Arc::<AtomicU64>::default();
        let shared = Arc::downgrade(&total);
        thread::Builder::new()
            .name("stalls".to_owned())
            .stack_size(THREAD_STACK)
            .spawn(move || count(&cgroups, &shared))?;
        Ok(Self(total))
    }

    /// The time since the last call.
    pub fn take(&self) -> Micros {
        Micros(self.0.swap(0, Ordering::Relaxed))
    }
}

fn count(cgroups: &[PathBuf], total: &Weak<AtomicU64>) -> Option<()> {
    let (mut procfs, mut last) = (Procfs::open(Path::new("/")).ok()?, Instant::now());
    loop {
        let now = Instant::now();
        let listed: Vec<String> = cgroups
            .iter()
            .filter_map(|cgroup| pseudo_file::read(cgroup.join("cgroup.threads")).ok())
            .collect();
        // A thread's own id also leads to its files.
        let threads = listed
            .iter()
            .flat_map(|ids| ids.lines())
            .filter_map(|id| id.parse().ok())
            .map(|thread| ThreadId { process: thread, thread });
        let length = (now - std::mem::replace(&mut last, now)).as_micros() as u64;
        total
            .upgrade()?
            .fetch_add(if procfs.is_any_stalled(threads) { length } else { 0 }, Ordering::Relaxed);
        thread::sleep(TICK.max(REST * now.elapsed()));
    }
}
