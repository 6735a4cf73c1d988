//! All that exists only because isobench reads resctl-bench's files and takes its commands.

pub mod classic;
pub mod file;
pub mod grammar;
pub mod text;
