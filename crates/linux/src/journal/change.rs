//! What can be changed, and how each is put back. Undoing a change that was never made, or undoing
//! it twice, does nothing.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use isobench_model::iocost::{IocostParams, IocostState};
use isobench_telemetry::block::{DeviceNumber, Disk, Identity};
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::pseudo_file::{self, KernelError, under};
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::iocost::Iocost;
use crate::{cgroup, private, program, swap, udev};

/// Within a scratch folder.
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

    /// A number counts only within one boot, and never against the identity.
    fn find(&self, root: &Path, same_boot: bool) -> Option<Disk> {
        let mut alike = Disk::all(root);
        alike.retain(|disk| self.identity.is_none() || disk.identity == self.identity);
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
    /// A sysctl or module parameter.
    Setting {
        path: PathBuf,
        found: String,
    },
    /// A file under the disk's `queue`.
    Queue {
        disk: DiskRef,
        name: String,
        found: String,
    },
    /// `applied` is for parameters that a udev rule may set again after a reboot.
    Iocost {
        disk: DiskRef,
        found: Box<IocostState>,
        applied: Option<IocostParams>,
    },
    /// Turned on for the children of the root cgroup.
    Controller {
        name: String,
    },
    Cgroup {
        systemd: bool,
    },
    /// Removed with all in it, its swap file too.
    Scratch {
        path: PathBuf,
    },
    /// Removed if it is empty.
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
}

impl Change {
    /// Says what it did, if anything. A reboot has already reset whatever lives in the kernel.
    pub(super) fn undo(&self, root: &Path, same_boot: bool) -> Result<Option<String>, KernelError> {
        let cgroups = Cgroup::at(under(root, MOUNT_POINT));
        match self {
            Self::Setting { .. } | Self::Queue { .. } | Self::Controller { .. } | Self::Cgroup { .. }
                if !same_boot =>
            {
                Ok(None)
            }
            Self::Setting { path, found } => put_back(&under(root, path), found),
            Self::Queue { disk, name, found } => match disk.find(root, same_boot) {
                Some(disk) => put_back(&disk.queue_file(name), found),
                None => Ok(None),
            },
            Self::Iocost { disk, found, applied } => {
                let Some(disk) = disk.find(root, same_boot) else { return Ok(None) };
                let iocost = Iocost::new(cgroups, disk.number);
                let Some(present) = iocost.is_supported().then(|| iocost.state()).transpose()? else {
                    return Ok(None);
                };
                let is_ours = same_boot || (applied.is_some() && present.active() == *applied);
                if !is_ours || present.is_set_as(found) {
                    return Ok(None);
                }
                iocost.restore(found).map(|()| Some(format!("put back iocost on {}", disk.name)))
            }
            // It stays on if somebody else has come to use it meanwhile.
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
                    // Removed behind its back, the unit would stay loaded. This fails if it has gone already.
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

fn put_back(path: &Path, found: &str) -> Result<Option<String>, KernelError> {
    if !pseudo_file::current(path).is_ok_and(|present| present != found) {
        return Ok(None);
    }
    crate::settings::write(path, found).map(|()| Some(format!("put {found} back in {}", path.display())))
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
