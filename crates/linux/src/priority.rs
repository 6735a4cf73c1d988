//! Keeping the measuring process responsive on a machine that is out of memory.

use std::io;

use isobench_telemetry::pseudo_file::KernelError;
use rustix::mm::{MlockAllFlags, mlockall};
use rustix::process::{Signal, set_parent_process_death_signal, setpriority_process};
use rustix::thread::{CapabilitySet, CapabilitySets};

/// Heap that is faulted in beforehand, so that later allocations need nothing from the kernel.
const HEAP_RESERVE: usize = 2 << 20;

/// How willing the kernel's OOM killer is to pick a process.
#[derive(Clone, Copy, Debug)]
pub enum OomPreference {
    Never = -1000,
    /// The process is picked ahead of other people's.
    Early = 500,
    First = 1000,
}

pub fn set_oom_preference(preference: OomPreference) -> Result<(), KernelError> {
    crate::settings::write("/proc/self/oom_score_adj", preference as i32)
}

/// Locks this process's memory, present and future. Call it before starting threads, and give
/// them small stacks: those are locked whole.
pub fn lock_in_memory() -> Result<(), KernelError> {
    #[cfg(target_env = "gnu")]
    for (parameter, value) in [(libc::M_ARENA_MAX, 1), (libc::M_TRIM_THRESHOLD, -1), (libc::M_MMAP_MAX, 0)] {
        // SAFETY: mallopt takes two integers and only tunes the allocator.
        unsafe { libc::mallopt(parameter, value) };
    }
    mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE)
        .map_err(|cause| KernelError::call("lock the sampler in memory", cause))?;
    drop(std::hint::black_box(vec![1u8; HEAP_RESERVE]));
    Ok(())
}

/// Keeps each page in memory once it has been used, and runs ahead of ordinary tasks. Both are refused without root, and are only a help.
pub fn stay_responsive() {
    // Under a limit on locked memory, a later allocation would fail.
    if rustix::process::geteuid().is_root()
        && rustix::thread::capabilities(None)
            .is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK))
    {
        let _ = mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT);
    }
    let _ = run_thread_first();
}

/// Does what `nice -n 19 ionice -c 3` does. Any user may lower both.
pub fn yield_to_all() {
    const IOPRIO_WHO_PROCESS: libc::c_long = 1;
    const IOPRIO_IDLE: libc::c_long = 3 << 13;
    const ITSELF: libc::c_long = 0;
    let _ = setpriority_process(None, 19);
    // SAFETY: the call takes three integers.
    unsafe { libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, ITSELF, IOPRIO_IDLE) };
}

/// Gives up the capabilities of this thread, and of those that it starts later.
pub fn drop_capabilities() -> Result<(), KernelError> {
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
    .map_err(|cause| KernelError::call("give up capabilities", cause))
}

/// Lets the calling thread run ahead of every ordinary task.
pub fn run_thread_first() -> Result<(), KernelError> {
    // SAFETY: sched_param is plain integers, for which zero is valid.
    let mut parameters: libc::sched_param = unsafe { std::mem::zeroed() };
    parameters.sched_priority = 1;
    // SAFETY: the thread is our own, and the parameters outlive the call.
    match unsafe { libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &parameters) } {
        0 => Ok(()),
        // A kernel with real-time group scheduling refuses this outside the root cgroup.
        _ => setpriority_process(Some(rustix::thread::gettid()), -20)
            .map_err(|cause| KernelError::call("raise the sampler's priority", cause)),
    }
}

/// Has the kernel kill this process when the thread that started it ends. Fails if it has already.
pub fn die_with(parent: u32) -> Result<(), KernelError> {
    let failed = |cause: io::Error| KernelError::call("tie a process to its parent", cause);
    set_parent_process_death_signal(Some(Signal::KILL)).map_err(|cause| failed(cause.into()))?;
    if std::os::unix::process::parent_id() == parent {
        Ok(())
    } else {
        Err(failed(io::Error::other("it has ended")))
    }
}

/// Overrides the machine's setting, since a workload that swapped 2 MiB at a time would be another workload.
pub fn refuse_huge_pages() {
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

/// Takes this thread's memory from all NUMA nodes in turn. A kernel without NUMA refuses, and has no need.
pub fn interleave_memory() {
    const MPOL_INTERLEAVE: libc::c_long = 3;
    const MPOL_F_MEMS_ALLOWED: libc::c_long = 4;
    const NONE: libc::c_long = 0;
    let mut nodes: [libc::c_ulong; 32] = [0; 32];
    let bits = 8 * size_of_val(&nodes);
    // SAFETY: both calls take a mask of so many bits, which outlives them.
    unsafe {
        if libc::syscall(libc::SYS_get_mempolicy, NONE, nodes.as_mut_ptr(), bits, NONE, MPOL_F_MEMS_ALLOWED)
            == 0
        {
            libc::syscall(libc::SYS_set_mempolicy, MPOL_INTERLEAVE, nodes.as_ptr(), bits);
        }
    }
}
