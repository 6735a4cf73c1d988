//! Statistics, fitting, solving, merging and comparing, without IO.

pub mod compare;
pub mod merge;
pub mod stats;
pub mod study;
pub mod trust;
pub mod tune;
