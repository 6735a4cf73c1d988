//! Statistics, fitting and solving, without IO.
pub mod tune;
