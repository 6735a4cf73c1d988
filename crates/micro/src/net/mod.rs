//! The network benchmarks, and the server that they speak to.

pub mod icmp;
mod protocol;
mod server;
pub mod tcp;

pub use self::server::Server;
use crate::harness::Harness;

pub const DEFAULT_PORT: u16 = 7811;

/// A peer's figures have names of their own, so that none is ever compared with loopback's.
fn metric(harness: &Harness, name: &str) -> String {
    format!("{}-{name}", if harness.settings.peer.is_some() { "peer" } else { "loopback" })
}
