//! What stops a run, and what stops only one benchmark.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum MicroError {
    #[error("cannot make a file in {path}: {cause}; give --path a writable folder")]
    Folder { path: PathBuf, cause: io::Error },
    #[error("{cause}; start `isobench micro serve --listen {address}` on the peer")]
    Peer { address: SocketAddr, cause: String },
    #[error(
        "cannot listen on {address}: {cause}; give --listen a free port on one of this machine's addresses"
    )]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("this process may not run on CPU {cpu}; give --cpu one of {allowed:?}")]
    Cpu { cpu: usize, allowed: Vec<usize> },
    #[error("there is no NUMA node {node}; give --node one of {known:?}")]
    Node { node: usize, known: Vec<usize> },
    #[error(
        "cannot take memory from NUMA node {node}: {cause}; choose a node that has memory, and in a container add CAP_SYS_NICE"
    )]
    Binding { node: usize, cause: io::Error },
    #[error("the kernel lists no {0} core among the CPUs that this run may use; leave --core out")]
    Core(&'static str),
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

/// Why something cannot be measured here. It becomes the reason of a skipped entry.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Unable(pub String);

pub trait Attempt<T> {
    /// Words a failure as "cannot ACTION: CAUSE".
    fn trying_to(self, action: impl Display) -> Result<T, Unable>;
}

impl<T, E: Display> Attempt<T> for Result<T, E> {
    fn trying_to(self, action: impl Display) -> Result<T, Unable> {
        self.map_err(|cause| Unable(format!("cannot {action}: {cause}")))
    }
}
