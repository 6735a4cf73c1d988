//! The services and neighbours that `try` and `tour` run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::request_latency::Latencies;
use crate::units::{Bytes, Seconds};

/// What each request of an open-loop load does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// A query reads a page of a file and some of a heap, and now and then commits to a log.
    Query {
        file_size: Bytes,
        heap: Bytes,
        /// The pages of the heap that each request reads.
        pages: u32,
    },
    /// A commit writes to a log and syncs it.
    Commit,
    /// The request uses this much CPU time, and does no IO.
    Compute(Seconds),
    Probe {
        shell: Shell,
        script: String,
    },
    /// A GET, or a POST if there is a body. The cause of a failure goes to the log.
    Http {
        address: String,
        body: Option<String>,
        log: PathBuf,
    },
}

impl Request {
    /// What a query reads: a page of PostgreSQL's.
    pub const QUERY_PAGE: Bytes = Bytes::kib(8);
    pub const QUERIES_PER_COMMIT: u64 = 10;
}

/// A neighbour that goes as fast as it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Noise {
    /// The neighbour copies one file to another with direct IO, again and again.
    Copy {
        file_size: Bytes,
        block: Bytes,
        threads: u32,
    },
    /// Each thread overwrites a page and syncs it.
    Syncs {
        threads: u32,
    },
    /// The neighbour overwrites one file through the page cache, again and again.
    Writes {
        file_size: Bytes,
    },
    Spins {
        threads: u32,
    },
}

/// How a user's commands are run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shell {
    pub account: Account,
    /// The commands' folder. The default is a new one on the disk under test.
    pub folder: Option<PathBuf>,
    /// Whether the default takes the place of a folder that the user may not enter.
    pub is_folder_optional: bool,
    pub environment: BTreeMap<String, String>,
    pub log: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub shell: Shell,
    pub script: String,
    pub lifetime: Lifetime,
    /// A pattern that finds a request's latency in a line of its output.
    pub lines: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lifetime {
    /// The command has to succeed within this time, and the rig waits for that.
    Once(Seconds),
    /// The command is tried again until it succeeds within this time, and the rig waits for that.
    UntilSuccess(Seconds),
    /// The command must not end.
    Forever,
    /// The command is started again whenever it has succeeded.
    Repeated,
    /// As `Repeated`, for a load. It is killed after each window, since it holds no data.
    Disposable,
}

impl Lifetime {
    /// The time that a command gets to end after SIGTERM.
    pub const GRACE: Seconds = Seconds(30.0);

    pub fn deadline(self) -> Option<Seconds> {
        match self {
            Self::Once(deadline) | Self::UntilSuccess(deadline) => Some(deadline),
            Self::Forever | Self::Repeated | Self::Disposable => None,
        }
    }
}

/// The requests of one sample.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requests {
    /// The latency of each request that ended or failed, counted from when it was due.
    pub ended: Latencies,
    pub failed: u64,
    /// How long the requests that are due have waited so far.
    pub waiting: Latencies,
}
