//! `loop` and `call`. Empty assembly keeps the optimiser from removing or unrolling the work, and
//! unlike `black_box` adds no store to it.

use std::arch::asm;

use crate::error::Unable;
use crate::harness::{Harness, excess};
use crate::reading::RoundSamples;
use crate::timing::{align, repeat};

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
    harness.record(RoundSamples::times("iteration", times));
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
    harness.record(
        RoundSamples::times("inlined", inlined.clone()).noting("the baseline, taken out of the rest"),
    );
    for (arguments, times) in called.iter().enumerate() {
        harness.record(excess(format!("args-{arguments}"), times, &inlined));
    }
    Ok(())
}
