//! The facts about a host. Gathering them changes nothing, needs no root and never fails.

use std::fs;
use std::path::{self, Path, PathBuf};

use isobench_linux::cgroup::Cgroup;
use isobench_linux::iocost::Iocost;
use isobench_model::extension::HostStorage;
use isobench_model::iocost::IocostState;
use isobench_model::units::Bytes;
use isobench_telemetry::block::{Disk, MULTIPATH, list};
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::mounts::Mount;
use isobench_telemetry::pseudo_file;
use isobench_telemetry::stack::{Layer, Stack};

pub struct Survey {
    /// The root is `/` outside tests.
    pub root: PathBuf,
    /// The work directory is absolute and free of links. It need not exist yet.
    pub work_dir: PathBuf,
    pub mount: Option<Mount>,
    pub free_space: Bytes,
    /// The share of the filesystem that is in use.
    pub fill: f64,
    pub stack: Stack,
    /// The disk to measure, or why there is none.
    pub disk: Result<Disk, String>,
    pub meminfo: Meminfo,
    /// The swap areas, each with whether it lies on the disk to measure.
    pub swaps: Vec<(isobench_telemetry::swap::Area, bool)>,
}

impl Survey {
    /// `named` chooses among the disks under `work_dir`.
    pub fn take(work_dir: &Path, named: Option<&str>) -> Self {
        let root = Path::new("/");
        let wanted = path::absolute(work_dir).unwrap_or_else(|_| work_dir.to_owned());
        let nearest = wanted
            .ancestors()
            .find_map(|dir| Some((fs::canonicalize(dir).ok()?, wanted.strip_prefix(dir).ok()?)));
        let (existing, rest) = nearest.unwrap_or((root.to_owned(), Path::new("")));
        let stack = Stack::holding(root, &existing).unwrap_or_default();
        let disk = choose(&stack, named, work_dir);
        let is_on_disk = |area: &isobench_telemetry::swap::Area| {
            let holders = Stack::holding(root, &area.path).unwrap_or_default().disks;
            matches!((&holders[..], &disk), ([holder], Ok(disk)) if holder.number == disk.number)
        };
        let room = rustix::fs::statvfs(&existing).ok();
        Self {
            fill: room.as_ref().map_or(0.0, |fs| 1.0 - fs.f_bfree as f64 / fs.f_blocks.max(1) as f64),
            root: root.to_owned(),
            work_dir: existing.components().chain(rest.components()).collect(),
            mount: Mount::holding(root, &existing).ok(),
            free_space: room.map_or(Bytes(0), |fs| Bytes(fs.f_bavail.saturating_mul(fs.f_frsize))),
            meminfo: Meminfo::read().unwrap_or_default(),
            swaps: isobench_telemetry::swap::areas(root)
                .into_iter()
                .map(|area| (area.clone(), is_on_disk(&area)))
                .collect(),
            stack,
            disk,
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        pseudo_file::under(&self.root, path)
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// The value in force; `None` where the kernel lacks the file.
    pub fn setting(&self, path: &str) -> Option<String> {
        pseudo_file::current(self.path(path)).ok()
    }

    pub fn cgroups(&self) -> Cgroup {
        Cgroup::at(self.path(MOUNT_POINT))
    }

    pub fn runs_systemd(&self) -> bool {
        isobench_linux::systemd::is_running(&self.root)
    }

    pub fn iocost(&self) -> Option<IocostState> {
        Iocost::new(self.cgroups(), self.disk.as_ref().ok()?.number).state().ok()
    }

    pub fn filesystem(&self) -> &str {
        self.mount.as_ref().map_or("unknown", |mount| &mount.filesystem)
    }

    /// The mount table leaves out a mode that is the default, so this asks ext4 itself.
    pub fn journal_mode(&self) -> Option<String> {
        let options =
            pseudo_file::read(self.path("/proc/fs/ext4").join(&self.stack.top).join("options")).ok()?;
        Some(options.lines().find_map(|option| option.strip_prefix("data=")).unwrap_or("none").to_owned())
    }

    /// btrfs's data profiles, such as `single` or `dup`. There are two during a conversion.
    pub fn btrfs_data_profiles(&self) -> Vec<String> {
        let all = pseudo_file::entries(&self.path("/sys/fs/btrfs"));
        let folder = all.iter().find(|filesystem| filesystem.join("devices").join(&self.stack.top).exists());
        let listed =
            folder.map(|folder| pseudo_file::entries(&folder.join("allocation/data"))).unwrap_or_default();
        listed.iter().filter(|path| path.is_dir()).map(|path| pseudo_file::name_of(path)).collect()
    }

    pub fn storage(&self) -> Option<HostStorage> {
        let disk = self.disk.as_ref().ok()?;
        Some(HostStorage {
            drive: disk.model.clone(),
            firmware: disk.firmware.clone(),
            size: disk.size,
            filesystem: self.filesystem().to_owned(),
            journal_mode: self.journal_mode(),
            layers: self.stack.layers.iter().map(Layer::to_string).collect(),
        })
    }

    /// The free swap that the kernel would fill first, if all of that lies on the disk.
    pub fn swap_on_disk(&self) -> Bytes {
        let elsewhere =
            self.swaps.iter().filter(|(_, on_disk)| !on_disk).map(|(area, _)| area.priority).max();
        let first = self.swaps.iter().filter(|(area, on_disk)| *on_disk && Some(area.priority) > elsewhere);
        first.fold(Bytes(0), |sum, (area, _)| sum + area.free)
    }
}

/// Finds a disk by its kernel name, or by any path to its node or to a partition's.
pub fn find_disk(name: &str) -> Result<Disk, String> {
    match &find_disks(name)?[..] {
        [only] => Ok(only.clone()),
        several => Err(format!("{name} lies on {}; name one of them", list(several))),
    }
}

/// As [`find_disk`], but an md array or a mapped device leads to all the disks under it.
pub fn find_disks(name: &str) -> Result<Vec<Disk>, String> {
    let root = Path::new("/");
    let by_node = || {
        let node = fs::canonicalize(Path::new("/dev").join(name))
            .ok()
            .filter(|node| node.starts_with("/dev") && !node.is_dir())?;
        Some(Stack::holding(root, &node).ok()?.disks).filter(|disks| !disks.is_empty())
    };
    let all = Disk::all(root);
    let found = all.iter().find(|disk| disk.name == name).map(|disk| vec![disk.clone()]).or_else(by_node);
    found.ok_or_else(|| format!("there is no disk {name:?}; this machine has {}", list(&all)))
}

fn choose(stack: &Stack, named: Option<&str>, work_dir: &Path) -> Result<Disk, String> {
    let (dir, under) = (work_dir.display(), list(&stack.disks));
    let disk = match (named.map(find_disk).transpose()?, &stack.disks[..]) {
        (_, []) => return Err(format!("{dir} is on no block device")),
        (None, [only]) => only.clone(),
        (None, _) => {
            return Err(format!("{dir} spans {under}, and iocost controls each disk alone, never the whole"));
        }
        (Some(disk), _) if stack.is_on(&disk) => disk,
        (Some(disk), _) => return Err(format!("{dir} is on {under}, not on {disk}")),
    };
    match disk.is_physical() && disk.has_queue() {
        true => Ok(disk),
        false if disk.is_multipath_head() => Err(format!("{dir} is on {disk}, and {MULTIPATH}")),
        false => Err(format!("{dir} is on {disk}, which iocost cannot control")),
    }
}
