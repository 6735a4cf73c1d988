//! The request service, the memory hog, the balloon and the IO generator.
pub mod iogen;
