//! Statistics, fitting, solving and merging, without IO.

pub mod merge;
pub mod stats;
pub mod study;
pub mod tune;
