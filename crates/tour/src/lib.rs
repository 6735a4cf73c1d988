//! The interactive tour: pages of prose, each with a live scene and the keys that change it.
//!
//! A key turns a [`knobs::Knob`]. The knobs give the rig its scenario, and the screen its kernel lines.

mod calibrated;
mod chapter;
mod chart;
mod knobs;
mod state;
mod story;
#[cfg(test)]
mod tests;
mod threads;
mod view;
mod writes;

pub use chapter::{Book, Chapter};
pub use story::play;
pub use threads::{TourError, run};
