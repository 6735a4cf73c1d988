//! The interactive tour: pages of prose, each with a live scene and the keys that change it.
//!
//! A key turns a [`knobs::Knob`]. The knobs give the rig its scenario, and the screen its kernel lines.

mod chapter;
mod chart;
mod director;
mod knobs;
mod show;
mod stage;
#[cfg(test)]
mod tests;
mod view;
mod writes;

pub use chapter::{Book, Chapter};
pub use director::{TourError, run};
