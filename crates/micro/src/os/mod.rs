//! The system calls that several benchmarks share.

mod mapping;

use std::io;

use isobench_model::units::Bytes;
use rustix::process::{Pid, WaitOptions, WaitStatus, waitpid};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub use self::mapping::Mapping;
use crate::error::{Attempt, Unable};

/// The unit of `ru_inblock` and `ru_oublock`, whatever the disk's.
const BLOCK: u64 = 512;

pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect())
}

/// Moves the calling thread. What it starts afterwards begins there too.
pub fn pin_to(cpu: usize) -> Result<(), Unable> {
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).trying_to(format_args!("run on CPU {cpu}"))
}

/// Takes all new memory of this thread, and of what it starts, from one NUMA node.
pub fn bind_memory(node: usize) -> io::Result<()> {
    const MPOL_BIND: libc::c_long = 2;
    const WORD: usize = libc::c_ulong::BITS as usize;
    let mut mask: Vec<libc::c_ulong> = vec![0; node / WORD + 1];
    mask[node / WORD] = 1 << (node % WORD);
    // SAFETY: the kernel reads one bit fewer than it is told, which is the whole mask, and keeps no pointer.
    match unsafe { libc::syscall(libc::SYS_set_mempolicy, MPOL_BIND, mask.as_ptr(), WORD * mask.len() + 1) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The kernel's counts for the calling thread.
#[derive(Clone, Copy)]
pub struct Usage {
    pub minor_faults: u64,
    pub major_faults: u64,
    pub switches: u64,
    /// The bytes read from storage, as opposed to the page cache.
    pub fetched: Bytes,
    /// The bytes written to storage, or to the page cache on their way there.
    pub sent: Bytes,
}

impl Usage {
    pub fn now() -> Self {
        // SAFETY: `rusage` is plain integers, for which zero is valid, and the call only fills it in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
            usage
        };
        Self {
            minor_faults: usage.ru_minflt as u64,
            major_faults: usage.ru_majflt as u64,
            switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
            fetched: Bytes(usage.ru_inblock as u64 * BLOCK),
            sent: Bytes(usage.ru_oublock as u64 * BLOCK),
        }
    }

    /// How much each count has grown since `self` was taken.
    pub fn growth(self) -> Self {
        let now = Self::now();
        Self {
            minor_faults: now.minor_faults - self.minor_faults,
            major_faults: now.major_faults - self.major_faults,
            switches: now.switches - self.switches,
            fetched: now.fetched - self.fetched,
            sent: now.sent - self.sent,
        }
    }
}

/// Runs `child` in a new process, which exits with what it returns.
///
/// # Safety
///
/// No other thread may be running, since the child would inherit the locks that it holds.
#[inline]
pub unsafe fn fork(child: impl FnOnce() -> i32) -> Result<Pid, Unable> {
    // SAFETY: the caller is the only thread, and `_exit` keeps the child from running on in its code.
    match unsafe { libc::fork() } {
        // SAFETY: it takes an integer, and runs no destructor or handler.
        0 => unsafe { libc::_exit(child()) },
        pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error).trying_to("fork"),
    }
}

/// Waits for a child, and gives its exit code if it has one.
pub fn reap(child: Pid) -> Result<Option<i32>, Unable> {
    let ended = waitpid(Some(child), WaitOptions::empty()).trying_to("reap a child")?;
    Ok(ended.map(|(_, status)| status).and_then(WaitStatus::exit_status))
}
