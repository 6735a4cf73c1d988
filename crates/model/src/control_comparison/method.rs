//! The sizes and durations of a comparison. Fields that end in `_seconds` count samples.

use serde::{Deserialize, Serialize};

use crate::profile::Profile;
use crate::units::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrySizes {
    pub rounds: u32,
    /// The length of a window that counts in the table.
    pub round_seconds: u32,
    /// The length of a tuning window, of most baseline windows, and of the idle time before a burst.
    pub trial_seconds: u32,
    /// The wait between a change of control and the window.
    pub settle_seconds: u32,
    /// How long a neighbour that may work in phases is watched alone, to find their length. Release 4afea9f did not.
    #[serde(default)]
    pub cycle_seconds: u32,
    /// The length of a window that finds the service's peak. Release 4afea9f had none.
    #[serde(default)]
    pub peak_seconds: u32,
    /// Requests a second of the database-like service.
    pub rate: f64,
    /// The size of the service's file, and of each of the copy's files.
    pub file_size: Bytes,
    /// The size of each of the copy's IOs.
    pub block: Bytes,
    /// The threads of a neighbour that copies or syncs.
    pub threads: u32,
}

impl TrySizes {
    pub const MOST_ROUNDS: u32 = 50;
    pub const MOST_SECONDS: u32 = 600;

    pub fn of(profile: &Profile) -> Self {
        let host = Self {
            rounds: 4,
            round_seconds: 7,
            trial_seconds: 5,
            settle_seconds: 3,
            cycle_seconds: 30,
            peak_seconds: 2,
            rate: 500.0,
            file_size: Bytes::gib(1),
            block: Bytes::mib(1),
            threads: 8,
        };
        let lab = Self { rate: 100.0, file_size: Bytes::mib(16), block: Bytes::kib(128), threads: 4, ..host };
        let sized = if profile.name.has_lab_sizes() { lab } else { host };
        match profile.name.is_quick() {
            true => Self { rounds: 3, round_seconds: 6, trial_seconds: 4, settle_seconds: 2, ..sized },
            false => sized,
        }
    }

    /// The size of the buffered writer's file. The writer has `file_size` of memory, so its pages must go to the disk.
    pub fn written_file(&self) -> Bytes {
        self.file_size.scaled(4.0)
    }

    /// The most disk space that a built-in pair takes.
    pub fn space(&self) -> Bytes {
        self.written_file() + self.file_size.scaled(2.0)
    }
}
