//! What a run is asked to do.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use isobench_model::lab_disk::LabDisk;
use isobench_model::units::{Bytes, Seconds};
use serde::{Deserialize, Serialize};

use crate::result::{Bench, CoreKind};

/// The fewest rounds whose range holds their true median nine times in ten.
pub const MIN_ROUNDS: u32 = 5;
/// How much longer an emulated machine may take.
const LAB_PATIENCE: u32 = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// An empty list means all but `file-cache`.
    pub benches: Vec<Bench>,
    pub rounds: u32,
    pub quick: bool,
    pub cpu: Option<usize>,
    pub node: Option<usize>,
    pub core: Option<CoreKind>,
    pub peer: Option<SocketAddr>,
    /// Where files are made, if not in the current folder. JSON cannot hold every path.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    /// The size of the files of `file-read` and `file-write`.
    pub file_size: Option<Bytes>,
    /// The time that each worker may take.
    pub deadline: Option<Seconds>,
    /// The lab's disk, which is set only for a run inside the lab's guest.
    pub lab_disk: Option<LabDisk>,
}

impl Settings {
    /// The benchmarks to run, each once, in the order of the results.
    pub fn chosen(&self) -> Vec<Bench> {
        let is_chosen = |bench: &Bench| match self.benches.is_empty() {
            true => *bench != Bench::FileCache,
            false => self.benches.contains(bench),
        };
        Bench::ALL.into_iter().filter(is_chosen).collect()
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.as_deref().unwrap_or(Path::new("."))
    }

    /// How long one worker may take over `bench`.
    pub fn deadline_of(&self, bench: Bench) -> Duration {
        let patience = if self.lab_disk.is_some() { LAB_PATIENCE } else { 1 };
        // The file is written once, and read or written in every round, each at no less than 10 MiB a second.
        let passes = 1 + u64::from(self.rounds);
        let file_seconds = self.file_size.map_or(0, |size| passes * size.0 / Bytes::mib(10).0);
        let usual = Duration::from_secs(match bench {
            Bench::FileCache => 3600,
            _ if bench.uses_files() => 12 * u64::from(self.rounds) + file_seconds,
            _ if bench.uses_network() && self.peer.is_some() => 60,
            _ => 20,
        });
        self.deadline.map_or(usual * patience, Seconds::duration)
    }
}
