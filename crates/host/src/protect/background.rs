//! The limits that the background units get on a disk, beside their weights.

use std::fs;
use std::path::{Path, PathBuf};

use isobench_linux::journal::DiskRef;
use isobench_linux::limits::MAX;
use isobench_linux::systemd::{self, DropIn};
use isobench_model::recipe::{EXT4_EXTENT, IO_MAX_SLICE, Recipe};
use isobench_model::scenario::Weights;
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file::{entries, name_of};
use isobench_telemetry::stack::Stack;

use super::arrangement::{Arrangement, UnitControl};
use super::unit::UnitPath;
use crate::HostError;
use crate::apply::root;

/// A name for the disk that lasts across boots, and that a unit file can hold as it is.
pub(super) fn lasting_name(disk: &Disk) -> Option<String> {
    let node = Path::new("/dev").join(&disk.name);
    let links = entries(Path::new("/dev/disk/by-id"))
        .into_iter()
        .filter(|link| fs::canonicalize(link).is_ok_and(|target| target == node));
    links.map(|link| link.to_string_lossy().into_owned()).filter(|link| is_plain(link)).min()
}

fn is_plain(path: &str) -> bool {
    path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:+".contains(c))
}

pub(super) fn device_path(disk: &Disk) -> String {
    lasting_name(disk).unwrap_or_else(|| format!("/dev/{}", disk.name))
}

/// A limit that a unit has on a disk, and that `protect` did not give it.
struct OwnLimit {
    setting: String,
    path: String,
    value: u64,
}

impl OwnLimit {
    fn all(unit: &UnitPath, disk: &Disk) -> Result<Vec<Self>, HostError> {
        let ours = DropIn::all(root());
        let is_ours = |line: &str| {
            ours.iter()
                .filter(|each| each.unit == unit.name())
                .any(|each| each.text.lines().any(|own| own == line))
        };
        let read = |line: &str| {
            let (setting, rest) = line.split_once('=')?;
            let (path, value) = rest.rsplit_once(' ')?;
            // systemd follows a path down to its disk only where there is one.
            let stack = Stack::holding(root(), &fs::canonicalize(path).ok()?).ok()?;
            let limit =
                Self { setting: setting.to_owned(), path: path.to_owned(), value: value.parse().ok()? };
            matches!(&stack.disks[..], [only] if only.number == disk.number).then_some(limit)
        };
        let settings = ["IOReadBandwidthMax", "IOWriteBandwidthMax", "IOReadIOPSMax", "IOWriteIOPSMax"];
        Ok(systemd::show(&unit.askable_name(), &settings)?
            .lines()
            .filter(|line| !is_ours(line))
            .filter_map(read)
            .collect())
    }
}

impl Arrangement {
    pub fn has_background(&self) -> bool {
        self.units.iter().any(|unit| unit.is_background)
    }

    /// Gives the background units the recipe's limits on a disk of this machine, unless their own are lower.
    pub fn limit_on(&mut self, disk: &Disk, recipe: &Recipe) -> Result<(), HostError> {
        self.warnings.extend(journal_warning(disk, recipe, self.has_background()));
        self.limit(&device_path(disk), Some(disk), recipe)
    }

    /// The same for a disk of another machine, which has this path there.
    pub(super) fn limit_elsewhere(&mut self, device: &str, recipe: &Recipe) -> Result<(), HostError> {
        self.limit(device, None, recipe)
    }

    fn limit(&mut self, device: &str, disk: Option<&Disk>, recipe: &Recipe) -> Result<(), HostError> {
        let count = self.units.iter().filter(|unit| unit.is_background).count().max(1) as u64;
        let iops = |index: usize| recipe.background_iops[index].map(|iops| (iops / count).max(2));
        let limits = [
            ("IOWriteBandwidthMax", "wbps", recipe.write_limit().map(|rate| rate.0)),
            ("IOReadIOPSMax", "riops", iops(0)),
            ("IOWriteIOPSMax", "wiops", iops(1)),
        ];
        for unit in self.units.iter_mut().filter(|unit| unit.is_background) {
            let own = disk.map_or(Ok(Vec::new()), |disk| OwnLimit::all(&unit.path, disk))?;
            // systemd writes a whole line of io.max for each path, so one under a second name would wipe the other.
            let device =
                own.iter().map(|own| own.path.as_str()).rfind(|path| is_plain(path)).unwrap_or(device);
            for (setting, key, value) in limits {
                let Some(value) = value else { continue };
                if !own.iter().any(|own| own.setting == setting && own.value <= value) {
                    unit.controls.push(UnitControl {
                        line: Some(format!("{setting}={device} {value}")),
                        file: MAX,
                        shown: disk.map(|disk| (disk.number.to_string(), format!("{key}={value}"))),
                        disk: disk.map(DiskRef::of),
                    });
                }
            }
        }
        Ok(())
    }
}

/// Says what is left of ext4's priority inversion on this disk, if that can be felt.
fn journal_warning(disk: &Disk, recipe: &Recipe, has_background: bool) -> Option<String> {
    let least_share =
        f64::from(Weights::NEIGHBOUR.io) / f64::from(Weights::NEIGHBOUR.io + Weights::PROTECTED.io);
    let longest_hold = EXT4_EXTENT.as_f64() / (least_share * recipe.write_rate?.as_f64());
    // Each journal's folder is named for its device and its inode, as in `dm-0-8`.
    let is_on_disk = |journal: &PathBuf| {
        let device = Path::new("/sys/class/block").join(name_of(journal).rsplit_once('-')?.0);
        Some(Stack::under(&[device]).ok()?.disks.iter().any(|own| own.number == disk.number))
    };
    let has_journal = entries(Path::new("/proc/fs/jbd2")).iter().any(|each| is_on_disk(each) == Some(true));
    let cure = match (recipe.write_limit(), has_background) {
        (Some(_), false) => "Naming the neighbour with --background removes most of that wait",
        (Some(_), true) => {
            "The limit on the background's writes removes most of that wait, but not while the service fills the disk itself"
        }
        (None, _) => "No setting shortens that wait on a disk of this speed",
    };
    (has_journal && longest_hold > IO_MAX_SLICE.0).then(|| {
        format!(
            "on {}, ext4 holds a journal handle while iocost makes a neighbour's writeback sleep, and each commit waits for \
             that handle. {cure}. Only another filesystem, such as xfs, removes all of it",
            disk.name
        )
    })
}
