//! What instructions, system calls and the scheduler cost.

pub mod calls;
pub mod clocks;
pub mod switch;
pub mod tasks;
