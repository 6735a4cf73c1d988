//! A few microseconds of work that show how the core is doing. In a virtual machine no kernel interface
//! shows its clock rate, or that a stranger's thread runs on its other half.
//!
//! A chain of multiplications is bound by latency, so only the clock rate moves its time. A run of no-ops
//! is bound by the core's width, and a tight loop by its taken branches. A sibling takes half of each:
//! of the branches even while it is stalled on memory.

use std::arch::asm;

use isobench_analysis::stats::median;
use serde::{Deserialize, Serialize};

use crate::timing::{nanoseconds, repeat, timed};

/// Each part takes a microsecond or three.
const ITERATIONS: u32 = 1000;
const TIGHT_ITERATIONS: u64 = 6000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// This ratio of times rises with a busy sibling, and does not move with the clock rate.
    pub crowding: f64,
    /// The multiplications' nanoseconds.
    pub pace: f64,
}

impl Probe {
    #[inline(never)]
    pub fn now() -> Self {
        let wide = || {
            for _ in 0..ITERATIONS {
                // SAFETY: these are no-ops.
                unsafe { asm!(".rept 32", "nop", ".endr", options(nomem, nostack, preserves_flags)) };
            }
            _ = repeat(TIGHT_ITERATIONS, |_| ());
        };
        let narrow = || {
            let mut value = 3usize;
            for _ in 0..ITERATIONS {
                // SAFETY: the assembly is only a comment.
                unsafe { asm!("/* {} */", inout(reg) value, options(nomem, nostack, preserves_flags)) };
                value = value.wrapping_mul(value);
            }
        };
        // The second try has warm caches, and an interrupt seldom hits both.
        let best = |work: &dyn Fn()| nanoseconds(timed(work).0.min(timed(work).0)).max(1.0);
        let (wide, pace) = (best(&wide), best(&narrow));
        Self { crowding: wide / pace, pace }
    }

    pub fn or_worse(self, other: Self) -> Self {
        Self { crowding: self.crowding.max(other.crowding), pace: self.pace.max(other.pace) }
    }

    pub fn median_of(probes: &[Self]) -> Self {
        let middle = |part: fn(&Self) -> f64| median(probes.iter().map(part));
        Self { crowding: middle(|probe| probe.crowding), pace: middle(|probe| probe.pace) }
    }
}
