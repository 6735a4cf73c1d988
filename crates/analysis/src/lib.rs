//! Statistics, fitting and solving, without IO.

pub mod stats;
pub mod study;
pub mod tune;
