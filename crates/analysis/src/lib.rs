//! Statistics, fitting, solving, merging and comparing, without IO.

pub mod compare;
pub mod control_comparison;
pub mod failures;
pub mod merge;
pub mod price;
pub mod stats;
pub mod study;
pub mod trust;
pub mod tune;
