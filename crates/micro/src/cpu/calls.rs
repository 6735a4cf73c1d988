//! `loop` and `call`. Empty assembly keeps the optimiser from removing or unrolling the work, and
//! unlike `black_box` adds no store to it.

use std::arch::asm;

use crate::error::Unable;
use crate::harness::{Harness, excess};
use crate::reading::Reading;

/// Starts what follows on a cache line, so that its speed does not change with the linker's layout.
macro_rules! align {
    () => {
        // SAFETY: this emits at most no-ops.
        unsafe { asm!(".p2align 6", options(nomem, nostack, preserves_flags)) }
    };
}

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

/// The work of calling a function that needs the named arguments and does nothing.
macro_rules! calling {
    ($($argument:ident)*) => {{
        #[inline(never)]
        extern "C" fn callee($($argument: u64),*) {
            align!();
            $(
                // SAFETY: the assembly is only a comment.
                unsafe { asm!("/* {} */", in(reg) $argument, options(nomem, nostack, preserves_flags)) };
            )*
        }
        |count| repeat(count, |_value| {
            $(let $argument = _value;)*
            callee($($argument),*)
        })
    }};
}

pub fn empty_loop(harness: &mut Harness) -> Result<(), Unable> {
    let [times] = harness.batches(harness.window(8), [&mut |count| repeat(count, |_| ())])?;
    harness.record(Reading::times("iteration", times));
    Ok(())
}

pub fn calls(harness: &mut Harness) -> Result<(), Unable> {
    let [inlined, called @ ..] = harness.batches(
        harness.window(20),
        [
            &mut |count| repeat(count, |_| ()),
            &mut calling!(),
            &mut calling!(a),
            &mut calling!(a b),
            &mut calling!(a b c),
            &mut calling!(a b c d),
            &mut calling!(a b c d e),
            &mut calling!(a b c d e f),
            &mut calling!(a b c d e f g),
        ],
    )?;
    harness.record(Reading::times("inlined", inlined.clone()).noting("the baseline, taken out of the rest"));
    for (arguments, times) in called.iter().enumerate() {
        harness.record(excess(format!("args-{arguments}"), times, &inlined));
    }
    Ok(())
}
