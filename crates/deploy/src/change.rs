//! One way in which a machine differs from its deployment, with what it has now.

use std::path::PathBuf;

use isobench_linux::iocost::DEBUG_STATS;
use isobench_linux::limits::{DIRTY_SHARE, QUEUE_DEPTH, STRICT_DIRTY_SHARE};
use isobench_linux::queue::{SCHEDULER, WBT};
use isobench_model::iocost::{IocostParams, IocostState, Setting};
use isobench_telemetry::block::Disk;

pub use crate::units::Difference;
use crate::units::{Override, UnitSettings};

/// The daemon's unit.
pub const UNIT: &str = "isobench.service";

#[derive(Clone, Debug)]
pub enum Change {
    /// The scheduler, BFQ's heuristics or writeback throttling. A new scheduler resets the other two, so they follow
    /// it even where they are right now.
    Queue {
        disk: Disk,
        name: &'static str,
        found: String,
        wanted: &'static str,
    },
    /// The largest IO or the queue's depth. Without a `most`, an earlier limit is lifted.
    QueueLimit {
        disk: Disk,
        name: &'static str,
        found: u64,
        wanted: u64,
        most: Option<u64>,
    },
    Iocost {
        disk: Disk,
        found: Box<IocostState>,
        wanted: Setting,
        source: String,
    },
    /// A rule or an hwdb entry that sets the parameters at each boot. `found` is the earlier one.
    Persist {
        disk: Disk,
        found: Option<PathBuf>,
        wanted: Setting,
    },
    /// Another udev rule, with what it sets.
    Rule(FileChange, String),
    /// The kernel hides how long each cgroup waits for iocost.
    ShowWaits {
        found: String,
    },
    SwapBios {
        found: u64,
        wanted: u64,
    },
    /// Some of Kubernetes' cgroups still have the default weight.
    PodWeights,
    Unit {
        unit: Box<UnitSettings>,
        /// The unit's settings, each with its old value.
        summary: String,
        drop_in: Option<FileChange>,
        differences: Vec<Difference>,
        overrides: Vec<Override>,
    },
    /// The daemon has to give a followed target its settings.
    Followed {
        unit: Box<UnitSettings>,
        summary: String,
        differences: Vec<Difference>,
    },
    /// An earlier drop-in to remove, with the name of its unit.
    StaleDropIn(FileChange, String),
    /// systemd has to read the drop-ins under this folder.
    Reload(&'static str),
    /// The governor has to stop and undo its settings, since a disk gets another control.
    Release,
    /// The daemon's unit is installed and started, or removed.
    Daemon {
        files: Vec<FileChange>,
        is_needed: bool,
        governs: bool,
    },
}

/// Either text is `None` where there is no file.
#[derive(Clone, Debug)]
pub struct FileChange {
    /// The path is absolute, and lies under the machine's root.
    pub path: PathBuf,
    pub found: Option<String>,
    pub wanted: Option<String>,
}

impl Change {
    pub fn disk(&self) -> Option<&Disk> {
        match self {
            Self::Queue { disk, .. }
            | Self::QueueLimit { disk, .. }
            | Self::Iocost { disk, .. }
            | Self::Persist { disk, .. } => Some(disk),
            _ => None,
        }
    }

    pub(crate) fn files(&self) -> &[FileChange] {
        match self {
            Self::Rule(file, _) | Self::StaleDropIn(file, _) => std::slice::from_ref(file),
            Self::Unit { drop_in, .. } => drop_in.as_slice(),
            Self::Daemon { files, .. } => files,
            _ => &[],
        }
    }

    /// What the user is asked to agree to, unless the change only keeps a value as it is.
    pub fn describe(&self) -> Option<String> {
        let text = match self {
            Self::Queue { found, wanted, .. } if found == wanted => return None,
            Self::Queue { name: SCHEDULER, found, wanted, .. } => {
                format!("set the scheduler to {wanted} (now {found})")
            }
            Self::Queue { name: WBT, .. } => "turn writeback throttling off".to_owned(),
            Self::Queue { .. } => "turn BFQ's low_latency off".to_owned(),
            Self::QueueLimit { name, found, wanted, most, .. } => {
                let shown = name.trim_start_matches("../");
                let action = match *name {
                    _ if *most != Some(*wanted) => format!("put {shown} back to {wanted}"),
                    DIRTY_SHARE => format!(
                        "allow {wanted}% of the machine's dirty pages, so that few writes wait in io.max"
                    ),
                    STRICT_DIRTY_SHARE => "hold it to that share at all times".to_owned(),
                    QUEUE_DEPTH => {
                        format!("queue at most {wanted} IOs, so that swapping cannot bury the service")
                    }
                    _ => format!("split IOs at {wanted} KiB, so that none holds the disk for long"),
                };
                format!("{action} ({shown} is now {found})")
            }
            Self::Iocost { wanted, source, found, .. } => {
                let lines = |IocostParams { model, qos }| {
                    format!("\n    io.cost.model: {model}\n    io.cost.qos:   {qos}")
                };
                let new = match wanted {
                    Setting::AutoModel(qos) => format!("\n    io.cost.qos:   {qos}"),
                    _ => wanted.params().map(lines).unwrap_or_default(),
                };
                match found.active().filter(|_| !found.has(wanted)) {
                    Some(old) => format!("give iocost {source}{new}\n    in place of{}", lines(old)),
                    None => format!("turn iocost on with {source}{new}"),
                }
            }
            Self::Persist { .. } => {
                "have udev set the parameters at each boot, by a file in /etc/udev".to_owned()
            }
            Self::Rule(FileChange { path, wanted: None, .. }, subject) => {
                format!("remove {}, which set up {subject}", path.display())
            }
            Self::Rule(_, subject) => format!("have udev set {subject} at each boot, by a file in /etc/udev"),
            Self::ShowWaits { .. } => format!("set {DEBUG_STATS}, so that `isobench status` sees who waits"),
            Self::SwapBios { found, wanted } => format!(
                "set dm-crypt's swap_bios to {wanted}, so that writes do not queue behind a leak's swapping (now {found})"
            ),
            Self::PodWeights => "give Kubernetes' cgroups their IO weights".to_owned(),
            Self::Unit { summary, .. } if summary.is_empty() => return None,
            Self::Unit { unit, summary, .. } | Self::Followed { unit, summary, .. } => {
                format!("give {} {summary}", unit.path.name())
            }
            Self::StaleDropIn(_, unit) => format!("take back what an earlier protect gave {unit}"),
            Self::Release => "stop the governor, and undo its settings".to_owned(),
            Self::Daemon { is_needed: false, .. } => format!("remove {UNIT}"),
            Self::Daemon { files, .. } if files.iter().all(|file| file.found.is_some()) => {
                format!("start {UNIT} anew")
            }
            Self::Daemon { governs: false, .. } => {
                format!(
                    "install and start {UNIT}, which gives each target its settings whenever it is made again"
                )
            }
            Self::Daemon { .. } => format!(
                "install and start {UNIT}, the governor. It learns the disk from its own IO, and while a neighbour competes it sets \
                 iocost's model, the queue's depth, the largest IO, and limits on the background's writes and page cache"
            ),
            Self::Reload(folder) => {
                format!("keep that in drop-ins under {folder}, and reload systemd; no unit is restarted")
            }
        };
        Some(self.disk().map(|disk| format!("on {}, ", disk.name)).unwrap_or_default() + &text)
    }
}
