//! What can be changed, and how each is put back. Undoing a change that was never made, or undoing
//! it twice, does nothing.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use isobench_model::iocost::{IocostState, Setting};

use isobench_store::DRAFT_PREFIX;
use isobench_telemetry::block::{DeviceNumber, Disk, Identity};
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::mounts::Mount;
use isobench_telemetry::pseudo_file::{self, KernelError, under};
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::iocost::Iocost;
use crate::slot::Slot;
use crate::{cgroup, limits, pods, private, program, swap, systemd, udev};

/// The swap file's name within a scratch folder.
pub const SWAP_FILE: &str = "swap";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskRef {
    pub identity: Option<Identity>,
    pub number: DeviceNumber,
}

/// A disk that is absent has no other name than its serial number or WWID.
impl std::fmt::Display for DiskRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Some(identity) = &self.identity else { return self.number.fmt(f) };
        // A SATA drive pads the parts of its WWID with spaces.
        f.write_str(&identity.value.split_whitespace().collect::<Vec<_>>().join("_"))
    }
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
        /// Where its filesystem was mounted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mount: Option<PathBuf>,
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
    /// The governor's limit on a cgroup's writes. Only the daemon's journal has it.
    GovernedWrites {
        cgroup: PathBuf,
        disk: DiskRef,
    },
    /// The governor's `memory.high` on a cgroup that had none. Only the daemon's journal has it.
    GovernedCache {
        cgroup: PathBuf,
    },
    /// The IO weights that release 4afea9f gave Kubernetes' pods.
    PodWeights,
    /// A setting of a target that is followed. This and the next are only in the follower's journal.
    Held {
        slot: Slot,
        found: u64,
        applied: u64,
    },
    /// The io controller, turned on for a cgroup's children.
    IoController {
        cgroup: String,
    },
}

/// Something to put back. The texts say it before and after, as in "remove" and "removed".
struct Step<'a> {
    verbs: [&'static str; 2],
    object: String,
    /// Returns whether there is something to say.
    take: Box<dyn FnOnce() -> Result<bool, KernelError> + 'a>,
}

fn step<'a>(
    verbs: [&'static str; 2],
    object: impl ToString,
    take: impl FnOnce() -> Result<(), KernelError> + 'a,
) -> Option<Step<'a>> {
    Some(Step { verbs, object: object.to_string(), take: Box::new(|| take().map(|()| true)) })
}

const PUT: [&str; 2] = ["put", "put"];
const LIFT: [&str; 2] = ["lift the limit on", "lifted the limit on"];
const REMOVE: [&str; 2] = ["remove", "removed"];

impl Change {
    /// Undoes the change and says what it did, if anything.
    pub fn undo(&self, root: &Path, same_boot: bool) -> Result<Option<String>, KernelError> {
        let Some(Step { verbs: [_, verb], object, take }) = self.step(root, same_boot)? else {
            return Ok(None);
        };
        Ok(take()?.then(|| format!("{verb} {object}")))
    }

    /// Says what [`Self::undo`] would do now.
    pub fn preview(&self, root: &Path, same_boot: bool) -> Result<Option<String>, KernelError> {
        Ok(self
            .step(root, same_boot)?
            .map(|Step { verbs: [verb, _], object, .. }| format!("{verb} {object}")))
    }

    /// The file or folder that undoing this removes.
    pub(super) fn made_path(&self) -> Option<&Path> {
        match self {
            Self::File { path } | Self::Folder { path } | Self::Scratch { path, .. } => Some(path),
            Self::HwdbIndex { .. } => Some(udev::HWDB_INDEX.as_ref()),
            _ => None,
        }
    }

    /// The cgroup, if this is one of the governor's limits on a neighbour.
    pub fn governed_cgroup(&self) -> Option<&Path> {
        match self {
            Self::GovernedWrites { cgroup, .. } | Self::GovernedCache { cgroup } => Some(cgroup),
            _ => None,
        }
    }

    /// Whether both put back the same thing, so that only the earlier one's value lasts.
    pub fn is_about_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Setting { path, .. }, Self::Setting { path: other, .. }) => path == other,
            (Self::Queue { disk, name, .. }, Self::Queue { disk: other, name: other_name, .. }) => {
                disk == other && name == other_name
            }
            (Self::Iocost { disk, .. }, Self::Iocost { disk: other, .. }) => disk == other,
            (Self::Reload { .. }, Self::Reload { .. }) | (Self::HwdbIndex { .. }, Self::HwdbIndex { .. }) => {
                true
            }
            _ => self == other,
        }
    }

    /// What there is to undo. A reboot has already reset whatever lives in the kernel.
    fn step<'a>(&'a self, root: &'a Path, same_boot: bool) -> Result<Option<Step<'a>>, KernelError> {
        let cgroups = Cgroup::at(under(root, MOUNT_POINT));
        let put_back = |path: PathBuf, found: &'a str, applied: &Option<String>| {
            let present = pseudo_file::current(&path).ok().filter(|present| present != found)?;
            (same_boot || Some(&present) == applied.as_ref()).then_some(())?;
            step(PUT, format!("{found} back in {}", path.display()), move || {
                crate::settings::write(path, found)
            })
        };
        // A file that is absent needs no removing, which a read-only filesystem would refuse.
        let remove = |path: &'a Path| {
            fs::symlink_metadata(under(root, path)).ok()?;
            step(REMOVE, path.display(), move || removal(path, fs::remove_file(under(root, path))))
        };
        Ok(match self {
            Self::Controller { .. } | Self::Cgroup { .. } | Self::PodWeights if !same_boot => None,
            Self::Setting { path, found, applied } => put_back(under(root, path), found, applied),
            Self::Queue { disk, name, found, applied } => {
                disk.find(root, same_boot).and_then(|disk| put_back(disk.queue_file(name), found, applied))
            }
            Self::Iocost { disk, found, applied, .. } => {
                let Some(disk) = disk.find(root, same_boot) else { return Ok(None) };
                let iocost = Iocost::new(cgroups, disk.number);
                let Some(present) = iocost.is_supported().then(|| iocost.state()).transpose()? else {
                    return Ok(None);
                };
                let is_ours = same_boot || applied.is_some_and(|applied| present.has(&applied));
                step(PUT, format!("back iocost on {}", disk.name), move || iocost.restore(found))
                    .filter(|_| is_ours && !present.is_set_as(found))
            }
            // The controller stays on if somebody else has come to use it meanwhile.
            Self::Controller { name } => {
                let is_on = cgroups.controls(name);
                let take =
                    Box::new(move || Ok(cgroups.set("cgroup.subtree_control", format!("-{name}")).is_ok()));
                is_on.then(|| Step {
                    verbs: ["turn", "turned"],
                    object: format!("the {name} controller off again"),
                    take,
                })
            }
            Self::Cgroup { systemd } => {
                let ours = Cgroup::at(cgroups.file(if *systemd {
                    cgroup::OUR_SCOPE
                } else {
                    cgroup::OUR_DIRECTORY
                }));
                let object = ours.path().display().to_string();
                let take = Box::new(move || {
                    let existed = ours.path().exists();
                    ours.kill_all()?;
                    if *systemd {
                        // The unit would stay loaded if only its cgroup went. Stopping fails if it has gone already.
                        let _ = program::run("systemctl", &["stop", cgroup::OUR_SCOPE]);
                    }
                    ours.remove_all().map(|()| existed)
                });
                Some(Step { verbs: REMOVE, object, take })
            }
            Self::Scratch { path, mount } => {
                let take = Box::new(move || match remove_scratch(&under(root, path)) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        removal(path, check_mounted(root, path, mount.as_deref())).map(|()| false)
                    }
                    outcome => removal(path, outcome).map(|()| true),
                });
                Some(Step { verbs: REMOVE, object: path.display().to_string(), take })
            }
            Self::Folder { path } => {
                let take = Box::new(move || {
                    remove_drafts(&under(root, path));
                    Ok(fs::remove_dir(under(root, path)).is_ok())
                });
                under(root, path).exists().then(|| Step {
                    verbs: REMOVE,
                    object: path.display().to_string(),
                    take,
                })
            }
            Self::File { path } => remove(path),
            Self::Reload { slices } => {
                step(["reload", "reloaded"], "systemd", || systemd::reload(slices.iter()))
                    .filter(|_| systemd::is_reachable(root))
            }
            Self::Limit { cgroup, file, disk } => disk.find(root, same_boot).and_then(|disk| {
                let (object, unit) = (
                    format!("{} in {file} on {}", cgroup.display(), disk.name),
                    Cgroup::at(cgroups.path().join(cgroup)),
                );
                let is_set = limits::has_line(&unit, file, disk.number);
                step(["lift the limit of", "lifted the limit of"], object, move || {
                    limits::lift(&unit, file, disk.number)
                })
                .filter(|_| is_set)
            }),
            Self::GovernedWrites { cgroup, disk } => disk.find(root, same_boot).and_then(|disk| {
                let (object, unit) = (
                    format!("{}'s writes on {}", cgroup.display(), disk.name),
                    Cgroup::at(cgroups.path().join(cgroup)),
                );
                let is_set = limits::has_governed_writes(&unit, disk.number);
                step(LIFT, object, move || limits::govern_writes(&unit, disk.number, None)).filter(|_| is_set)
            }),
            Self::GovernedCache { cgroup } => {
                let unit = Cgroup::at(cgroups.path().join(cgroup));
                let (is_set, object) = (
                    same_boot && limits::has_governed_cache(&unit),
                    format!("{}'s page cache", cgroup.display()),
                );
                step(LIFT, object, move || limits::govern_cache(&unit, None)).filter(|_| is_set)
            }
            Self::Held { slot, found, applied } => {
                let is_ours = slot.text(&cgroups).is_some_and(|text| slot.value_in(&text) == *applied);
                step(PUT, format!("back {} of {}", slot.file, slot.cgroup), move || {
                    slot.write(&cgroups, *found)
                })
                .filter(|_| is_ours)
            }
            Self::IoController { cgroup } => {
                let above = Cgroup::at(cgroups.file(cgroup));
                let has_settings = |child: &Cgroup| {
                    child.get("io.weight").is_ok_and(|text| text != "default 100")
                        || child.get(limits::MAX).is_ok_and(|text| !text.is_empty())
                };
                let is_idle = above.controls("io") && !above.descendants().iter().any(has_settings);
                let take = Box::new(move || Ok(above.set("cgroup.subtree_control", "-io").is_ok()));
                is_idle.then(|| Step {
                    verbs: ["turn", "turned"],
                    object: format!("the io controller off again in /{cgroup}"),
                    take,
                })
            }
            Self::PodWeights => {
                let take = Box::new(move || Ok(pods::unweigh(&cgroups) > 0));
                Some(Step {
                    verbs: PUT,
                    object: "back the IO weights of Kubernetes' cgroups".to_owned(),
                    take,
                })
            }
            // Entries that were added since are in no other index.
            Self::HwdbIndex { existed } if *existed || udev::has_local_hwdb(root) => {
                step(["rebuild", "rebuilt"], "udev's hwdb", || udev::compile_hwdb(root))
                    .filter(|_| udev::has_compiled_ours(root))
            }
            Self::HwdbIndex { .. } => remove(udev::HWDB_INDEX.as_ref()),
        })
    }
}

fn removal(path: &Path, outcome: io::Result<()>) -> Result<(), KernelError> {
    outcome.map_err(|cause| KernelError::call(format!("remove {}", path.display()), cause))
}

/// A command that was killed while it wrote a file has left a draft beside it.
pub(super) fn remove_drafts(folder: &Path) {
    for path in pseudo_file::entries(folder)
        .iter()
        .filter(|path| pseudo_file::name_of(path).starts_with(DRAFT_PREFIX))
    {
        let _ = fs::remove_file(path);
    }
}

/// A filesystem that is not mounted yet must not pass for one that is clean. The folder above the
/// scratch is a poorer sign of that, since the run makes and removes it too.
fn check_mounted(root: &Path, scratch: &Path, mount: Option<&Path>) -> io::Result<()> {
    let is_mounted = match mount {
        Some(point) => Mount::all(root).iter().any(|mount| mount.point == point),
        None => scratch.parent().is_none_or(|parent| under(root, parent).exists()),
    };
    let advice = "its filesystem is missing; mount it, or create this folder if it is gone for good";
    if is_mounted { Ok(()) } else { Err(io::Error::other(advice)) }
}

fn remove_scratch(path: &Path) -> io::Result<()> {
    let folder = private::open_folder(path)?;
    swap::turn_off(&private::path_of(&folder).join(SWAP_FILE))?;
    fs::remove_dir_all(path)
}
