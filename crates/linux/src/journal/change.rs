//! What can be changed, and how each is put back. Undoing a change that was never made, or undoing
//! it twice, does nothing.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use isobench_model::iocost::{IocostState, Setting};

use isobench_telemetry::block::{DeviceNumber, Disk, Identity};
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::pseudo_file::{self, KernelError, under};
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::iocost::Iocost;
use crate::{cgroup, limits, pods, private, program, swap, systemd, udev};

/// The swap file's name within a scratch folder.
pub const SWAP_FILE: &str = "swap";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskRef {
    pub identity: Option<Identity>,
    pub number: DeviceNumber,
}

impl DiskRef {
    pub fn of(disk: &Disk) -> Self {
        Self { identity: disk.identity.clone(), number: disk.number }
    }

    pub fn find(&self, root: &Path, same_boot: bool) -> Option<Disk> {
        self.find_in(&Disk::all(root), same_boot).cloned()
    }

    /// Finds the disk by its identity. Its number counts only within one boot, and never against the identity.
    pub fn find_in<'a>(&self, disks: &'a [Disk], same_boot: bool) -> Option<&'a Disk> {
        let mut alike: Vec<&Disk> =
            disks.iter().filter(|disk| self.identity.is_none() || disk.identity == self.identity).collect();
        if self.identity.is_none() || alike.len() > 1 {
            alike.retain(|disk| same_boot && disk.number == self.number);
        }
        alike.pop()
    }
}

/// The names and fields are those of the journal's file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Change {
    /// A sysctl or module parameter. Here and below, `applied` is what a udev rule may set again after a reboot.
    Setting {
        path: PathBuf,
        found: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        applied: Option<String>,
    },
    /// A file under the disk's `queue`.
    Queue {
        disk: DiskRef,
        name: String,
        found: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        applied: Option<String>,
    },
    Iocost {
        disk: DiskRef,
        found: Box<IocostState>,
        applied: Option<Setting>,
        /// Release 4afea9f kept here where the parameters came from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        source: Option<String>,
    },
    /// A controller that was turned on for the children of the root cgroup.
    Controller {
        name: String,
    },
    Cgroup {
        systemd: bool,
    },
    /// A folder that is removed with all in it, its swap file too.
    Scratch {
        path: PathBuf,
    },
    /// A folder that is removed only if it is empty.
    Folder {
        path: PathBuf,
    },
    File {
        path: PathBuf,
    },
    /// udev's compiled database, which may not have existed in `/etc`.
    HwdbIndex {
        existed: bool,
    },
    /// systemd has read the drop-ins that follow in the journal, and has to see them go.
    Reload {
        slices: BTreeSet<String>,
    },
    /// A unit's `io.max` or `io.latency`, which systemd leaves in force when its drop-in goes.
    Limit {
        cgroup: PathBuf,
        file: String,
        disk: DiskRef,
    },
    /// The IO weights of Kubernetes' pods, which come and go.
    PodWeights,
}

impl Change {
    /// Undoes the change and says what it did, if anything. A reboot has already reset whatever lives in the kernel.
    pub(super) fn undo(&self, root: &Path, same_boot: bool) -> Result<Option<String>, KernelError> {
        let cgroups = Cgroup::at(under(root, MOUNT_POINT));
        let put_back = |path: &Path, found: &str, applied: &Option<String>| {
            let present = pseudo_file::current(path).ok();
            if present.as_ref().is_none_or(|present| present == found) || !(same_boot || present == *applied)
            {
                return Ok(None);
            }
            crate::settings::write(path, found)
                .map(|()| Some(format!("put {found} back in {}", path.display())))
        };
        match self {
            Self::Controller { .. } | Self::Cgroup { .. } | Self::PodWeights if !same_boot => Ok(None),
            Self::Setting { path, found, applied } => put_back(&under(root, path), found, applied),
            Self::Queue { disk, name, found, applied } => match disk.find(root, same_boot) {
                Some(disk) => put_back(&disk.queue_file(name), found, applied),
                None => Ok(None),
            },
            Self::Iocost { disk, found, applied, .. } => {
                let Some(disk) = disk.find(root, same_boot) else { return Ok(None) };
                let iocost = Iocost::new(cgroups, disk.number);
                let Some(present) = iocost.is_supported().then(|| iocost.state()).transpose()? else {
                    return Ok(None);
                };
                let is_ours = same_boot || applied.is_some_and(|applied| present.has(&applied));
                if !is_ours || present.is_set_as(found) {
                    return Ok(None);
                }
                iocost.restore(found).map(|()| Some(format!("put back iocost on {}", disk.name)))
            }
            // The controller stays on if somebody else has come to use it meanwhile.
            Self::Controller { name } => {
                let is_on = cgroups.get("cgroup.subtree_control")?.split(' ').any(|on| on == name);
                let turned_off = is_on && cgroups.set("cgroup.subtree_control", format!("-{name}")).is_ok();
                Ok(turned_off.then(|| format!("turned the {name} controller off again")))
            }
            Self::Cgroup { systemd } => {
                let ours = Cgroup::at(cgroups.file(if *systemd {
                    cgroup::OUR_SCOPE
                } else {
                    cgroup::OUR_DIRECTORY
                }));
                let existed = ours.path().exists();
                ours.kill_all()?;
                if *systemd {
                    // The unit would stay loaded if only its cgroup went. Stopping fails if it has gone already.
                    let _ = program::run("systemctl", &["stop", cgroup::OUR_SCOPE]);
                }
                ours.remove_all()?;
                Ok(existed.then(|| format!("removed {}", ours.path().display())))
            }
            Self::Scratch { path } => removal(path, remove_scratch(&under(root, path))),
            Self::Folder { path } => {
                Ok(fs::remove_dir(under(root, path)).ok().map(|()| format!("removed {}", path.display())))
            }
            Self::File { path } => removal(path, fs::remove_file(under(root, path))),
            Self::Reload { .. } if !systemd::is_reachable(root) => Ok(None),
            Self::Reload { slices } => systemd::reload(slices).map(|()| Some("reloaded systemd".to_owned())),
            Self::Limit { cgroup, file, disk } => match disk.find(root, same_boot) {
                Some(disk) => {
                    limits::lift(&Cgroup::at(cgroups.path().join(cgroup)), file, disk.number).map(|()| None)
                }
                None => Ok(None),
            },
            Self::PodWeights => {
                let count = pods::unweigh(&cgroups);
                Ok((count > 0).then(|| format!("put back the IO weights of {count} cgroups of Kubernetes")))
            }
            // Entries that were added since are in no other index.
            Self::HwdbIndex { existed } if *existed || udev::has_local_hwdb(root) => {
                udev::compile_hwdb(root).map(|()| Some("rebuilt udev's hwdb".to_owned()))
            }
            Self::HwdbIndex { .. } => {
                removal(udev::HWDB_INDEX.as_ref(), fs::remove_file(under(root, udev::HWDB_INDEX)))
            }
        }
    }
}

fn removal(path: &Path, outcome: io::Result<()>) -> Result<Option<String>, KernelError> {
    match outcome {
        Ok(()) => Ok(Some(format!("removed {}", path.display()))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(KernelError::call(format!("remove {}", path.display()), cause)),
    }
}

fn remove_scratch(path: &Path) -> io::Result<()> {
    // Without this, a filesystem that is not mounted yet would pass for one that is clean.
    if path.parent().is_some_and(|parent| !parent.exists()) {
        return Err(io::Error::other("the folder above it is missing; mount its filesystem, or create it"));
    }
    let folder = private::open_folder(path)?;
    swap::turn_off(&private::path_of(&folder).join(SWAP_FILE))?;
    fs::remove_dir_all(path)
}
