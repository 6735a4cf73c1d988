//! `timer` and `syscall`.

use std::hint::black_box;

use crate::error::Unable;
use crate::harness::Harness;
use crate::reading::RoundSamples;

const WINDOW_MILLIS: u64 = 16;

/// The loop stays in: it runs in the shadow of operations this slow, so taking it out would be wrong.
fn repeated<T>(mut operation: impl FnMut() -> T) -> impl FnMut(u64) -> Result<(), Unable> {
    move |count| {
        for _ in 0..count {
            black_box(operation());
        }
        Ok(())
    }
}

pub fn timer(harness: &mut Harness) -> Result<(), Unable> {
    let window = harness.window(WINDOW_MILLIS / 2);
    let [clock] = harness.batches(window, [&mut repeated(library_clock)])?;
    harness.record(RoundSamples::times("clock", clock).noting("clock_gettime"));
    match CYCLE_COUNTER {
        Some(instructions) => {
            let [counter] = harness.batches(window, [&mut repeated(cycle_counter)])?;
            harness.record(RoundSamples::times("cycle-counter", counter).noting(instructions));
        }
        None => harness.skip("cycle-counter", Unable("none is known for this architecture".to_owned())),
    }
    Ok(())
}

pub fn syscall(harness: &mut Harness) -> Result<(), Unable> {
    // SAFETY: getppid takes nothing and changes nothing.
    let mut getppid = repeated(|| unsafe { libc::syscall(libc::SYS_getppid) });
    let [getppid, kernel, library] = harness.batches(
        harness.window(WINDOW_MILLIS),
        [&mut getppid, &mut repeated(kernel_clock), &mut repeated(library_clock)],
    )?;
    harness.record(RoundSamples::times("getppid", getppid));
    harness.record(RoundSamples::times("clock-gettime", kernel));
    harness.record(
        RoundSamples::times("vdso-clock-gettime", library).noting("enters the kernel only if it must"),
    );
    Ok(())
}

fn library_clock() -> libc::c_int {
    let mut time = std::mem::MaybeUninit::<libc::timespec>::uninit();
    // SAFETY: the call only writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, time.as_mut_ptr()) }
}

fn kernel_clock() -> libc::c_long {
    let mut time = std::mem::MaybeUninit::<libc::timespec>::uninit();
    // SAFETY: the call only writes one `timespec`.
    unsafe { libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC, time.as_mut_ptr()) }
}

const CYCLE_COUNTER: Option<&str> = if cfg!(target_arch = "x86_64") {
    Some("lfence, rdtsc")
} else if cfg!(target_arch = "aarch64") {
    Some("isb, cntvct_el0")
} else {
    None
};

/// Reads the counter behind the fence that timing needs. CPUID would fence too, but it traps in a virtual machine.
#[inline(always)]
fn cycle_counter() -> u64 {
    let ticks: u64;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: both instructions exist on every x86-64, and touch only the registers named.
    unsafe {
        std::arch::asm!("lfence", "rdtsc", out("rax") ticks, out("rdx") _, options(nomem, nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: Linux lets every process read the virtual counter.
    unsafe {
        std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        ticks = 0;
    }
    ticks
}
