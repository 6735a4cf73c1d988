//! What the daemon tells `status`, `top` and `metrics`. The fields are the keys of `--json`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use isobench_governor::{Decision, Kind, Limits, Load, Mode, Reason};
use isobench_linux::journal::RUN_DIR;
use isobench_model::iocost::Model;
use isobench_model::units::{Seconds, UnixTime};
use isobench_telemetry::pseudo_file::{self, under};
use serde::{Deserialize, Serialize};

/// A write of the model may wait some seconds for the disk's queue. A daemon that is silent for longer than this hangs.
const LONGEST_SILENCE: Seconds = Seconds(15.0);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The time since the boot at which this was written.
    pub(crate) uptime: Seconds,
    pub disks: Vec<DiskReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Running,
    /// `tune`, `try` or another run has the machine.
    StandingAside,
    /// The daemon has ended, and has left a fixed setting.
    Stopped,
    Silent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiskReport {
    pub device: String,
    pub state: State,
    pub mode: Mode,
    /// The model that is in force while a neighbour competes.
    pub learned: Option<Model>,
    pub measured: Vec<Kind>,
    pub floor: Load,
    pub target: Option<Seconds>,
    pub at_floor: bool,
    pub limits: Limits,
    /// How often a setting was written that freezes the disk's queue, and the longest that this took.
    pub writes: u64,
    pub longest_write: Seconds,
    /// The latest decision is the last.
    pub decisions: Vec<Logged>,
    pub decided: BTreeMap<Reason, u64>,
    /// Why the limits could not be put in force.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logged {
    pub time: UnixTime,
    pub text: String,
    #[serde(flatten)]
    pub decision: Decision,
}

impl Report {
    pub(crate) fn path() -> PathBuf {
        Path::new(RUN_DIR).join("governor.json")
    }

    /// There is no report until the daemon has run in this boot.
    pub fn read(root: &Path) -> Option<Self> {
        let mut report: Self = serde_json::from_slice(&fs::read(under(root, Self::path())).ok()?).ok()?;
        if pseudo_file::uptime(root).is_some_and(|now| now.0 - report.uptime.0 > LONGEST_SILENCE.0) {
            report
                .disks
                .iter_mut()
                .filter(|disk| disk.state != State::Stopped)
                .for_each(|disk| disk.state = State::Silent);
        }
        Some(report)
    }

    pub(crate) fn publish(root: &Path, disks: Vec<DiskReport>) -> crate::Result<()> {
        let report = Self { uptime: pseudo_file::uptime(root).unwrap_or_default(), disks };
        Ok(isobench_store::replace_unfollowed(&under(root, Self::path()), |out| {
            Ok(serde_json::to_writer(out, &report)?)
        })?)
    }
}
