//! Microbenchmarks of the CPU, memory, network and files, and their harness.
//!
//! [`run`] goes through the benchmarks several times, and gives each turn to a fresh worker process.
//! A worker can be killed at its deadline whatever it is stuck in, and leaves nothing behind. It is
//! the calling executable, whose `main` must hand [`worker::SUBCOMMAND`] to [`worker::main`].

mod compare;
mod cpu;
mod error;
pub mod file;
mod files;
mod harness;
pub mod lab;
mod machine;
mod memory;
mod net;
mod os;
mod pool;
mod probe;
mod reading;
pub mod render;
pub mod result;
mod schedule;
mod settings;
mod smt_contention;
mod suite;
mod timing;
pub mod worker;
mod worker_runner;

pub use compare::compare;
pub use error::MicroError;
pub use net::{DEFAULT_PORT, Server};
pub use settings::{MIN_ROUNDS, Settings};
pub use suite::{Run, run};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
