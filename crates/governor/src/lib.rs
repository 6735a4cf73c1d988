//! Learns a disk from the machine's own IO, and decides what iocost allows on it.
//!
//! A [`Governor`] is told of each [`Tick`] and is asked for its [`Limits`]. It reads no clock and no file, so an hour of
//! a disk's life is a test of milliseconds.

mod decision;
mod first_look;
mod governor;
mod learned;
mod load;
mod tick;

pub use decision::{Decision, Limits, Mode, Reason};
pub use governor::Governor;
pub use learned::{Learned, OPEN};
pub use load::{Kind, Load};
pub use tick::{Party, TICK, Tick};
