//! Parameters from elsewhere, exports, and watching a machine, on files and made-up trees.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

#[path = "../common/mod.rs"]
mod common;
mod control_comparison;
mod export;
mod imported;
mod metrics;
mod status;
mod verdicts;
mod why;

use common::Scratch;
use common::machine::Machine;

/// With the machine as `m`, and its disk's entry as `site.hwdb`.
fn with_machine() -> (Scratch, Machine) {
    let scratch = Scratch::new();
    scratch.write("site.hwdb", Machine::hwdb());
    let machine = Machine::at(scratch.path("m")).unwrap();
    (scratch, machine)
}
