//! The clock and the loop that short timings are made of.

use std::arch::asm;
use std::time::{Duration, Instant};

use crate::error::Unable;

/// Starts what follows on a cache line, so that its speed does not change with the linker's layout.
macro_rules! align {
    () => {
        // SAFETY: this emits at most no-ops.
        unsafe { asm!(".p2align 6", options(nomem, nostack, preserves_flags)) }
    };
}
pub(crate) use align;

/// Runs `body` `count` times, which is at least once.
#[inline(never)]
pub fn repeat(mut count: u64, body: impl Fn(u64)) -> Result<(), Unable> {
    align!();
    loop {
        body(count);
        // SAFETY: the assembly is only a comment.
        unsafe { asm!("/* {} */", inout(reg) count, options(nomem, nostack, preserves_flags)) };
        count -= 1;
        if count == 0 {
            return Ok(());
        }
    }
}

pub fn nanoseconds(time: Duration) -> f64 {
    time.as_nanos() as f64
}

#[inline(always)]
pub fn timed<T>(operation: impl FnOnce() -> T) -> (Duration, T) {
    let start = Instant::now();
    let outcome = operation();
    (start.elapsed(), outcome)
}
