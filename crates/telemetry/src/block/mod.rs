//! A whole disk, as sysfs shows it.

mod stat;
pub mod udev;

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use isobench_model::environment::{PcieLink, PcieLinks};
use isobench_model::extension::Provenance;
use isobench_model::sysinfo::Drive;
use isobench_model::units::Bytes;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

pub use self::stat::DiskCounters;
use crate::pseudo_file::{self, KernelError};

/// The files that can identify a disk, best first. A serial number is shared by the namespaces of one NVMe drive.
const IDENTITIES: [&str; 4] = ["wwid", "device/wwid", "serial", "device/serial"];
/// SCSI's Unit Serial Number page, which is all that a disk without a WWID has.
pub const SCSI_SERIAL: &str = "device/vpd_pg80";
pub const MULTIPATH: &str = "under NVMe's native multipath a disk has no queue for iocost to attach to";
pub const MULTIPATH_CURE: &str = "boot with nvme_core.multipath=N";
const VPD_HEADER: usize = 4;
const SECTOR: u64 = 512;
/// The prefixes of a parent device's name in sysfs which show that a hypervisor or a network provides the disk.
const VIRTUAL_PARENTS: [&str; 5] = ["virtio", "vmbus", "vbd-", "session", "nvme-fabrics"];

/// A device's major and minor numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeviceNumber(pub u32, pub u32);

impl DeviceNumber {
    pub fn of(device: u64) -> Self {
        Self(rustix::fs::major(device), rustix::fs::minor(device))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once(':')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }

    pub fn sysfs(self, root: &Path) -> PathBuf {
        root.join("sys/dev/block").join(self.to_string())
    }
}

impl fmt::Display for DeviceNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0, self.1)
    }
}

/// Names one disk across reboots, which its number and its kernel name do not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The file under the disk's sysfs directory that holds `value`.
    pub attribute: String,
    pub value: String,
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub name: String,
    pub number: DeviceNumber,
    pub size: Bytes,
    pub logical_block: Bytes,
    pub rotational: bool,
    /// The model is empty if the disk reports none, as with virtio.
    pub model: String,
    pub firmware: String,
    pub identity: Option<Identity>,
    sysfs: PathBuf,
}

impl Disk {
    /// The disks that a device backs, sorted by name. `root` is `/` outside tests.
    pub fn all(root: &Path) -> Vec<Self> {
        let listed = pseudo_file::entries(&root.join("sys/block"));
        listed.iter().filter_map(|path| Self::at(path).ok()).filter(Self::is_physical).collect()
    }

    /// Reads a disk from its sysfs directory, or from that of one of its partitions.
    pub fn at(path: &Path) -> Result<Self, KernelError> {
        let mut sysfs =
            fs::canonicalize(path).map_err(|cause| KernelError::Read { path: path.to_owned(), cause })?;
        if sysfs.join("partition").exists() {
            sysfs.pop();
        }
        let text = pseudo_file::read(sysfs.join("dev"))?;
        let number = DeviceNumber::parse(&text);
        let label = |names: &[&str]| {
            names.iter().find_map(|name| pseudo_file::read(sysfs.join(name)).ok()).unwrap_or_default()
        };
        let scsi_serial = std::iter::once_with(|| {
            let page = fs::read(sysfs.join(SCSI_SERIAL)).unwrap_or_default();
            let serial = String::from_utf8_lossy(page.get(VPD_HEADER..).unwrap_or_default());
            (SCSI_SERIAL, serial.trim_matches([' ', '\0']).to_owned())
        });
        let identity = (IDENTITIES.into_iter().map(|attribute| (attribute, label(&[attribute]))))
            .chain(scsi_serial)
            .find(|(_, value)| !value.is_empty())
            .map(|(attribute, value)| Identity { attribute: attribute.to_owned(), value });
        Ok(Self {
            identity,
            name: pseudo_file::name_of(&sysfs),
            number: number.ok_or_else(|| KernelError::Malformed {
                path: sysfs.join("dev"),
                expected: "MAJOR:MINOR",
                text,
            })?,
            size: Bytes(pseudo_file::read_number::<u64>(sysfs.join("size"))?.saturating_mul(SECTOR)),
            logical_block: Bytes(pseudo_file::read_number(sysfs.join("queue/logical_block_size"))?),
            rotational: pseudo_file::read_number::<u8>(sysfs.join("queue/rotational"))? != 0,
            model: label(&["device/model"]),
            firmware: label(&["device/firmware_rev", "device/rev"]),
            sysfs,
        })
    }

    /// Whether a device backs the disk, which is not so for loop, zram and the like.
    pub fn is_physical(&self) -> bool {
        self.sysfs.join("device").exists()
    }

    /// Whether the disk has the request queue that iocost attaches to.
    pub fn has_queue(&self) -> bool {
        self.sysfs.join("mq").exists()
    }

    /// Under NVMe's native multipath, the visible disk has no queue, and the paths that have one are hidden.
    pub fn is_multipath_head(&self) -> bool {
        !self.has_queue() && self.sysfs.iter().any(|part| part == "nvme-subsystem")
    }

    /// Whether a device-mapper multipath device sends this disk whole requests, which bypass its iocost.
    fn is_multipath_path(&self) -> bool {
        pseudo_file::entries(&self.sysfs.join("holders")).iter().any(|holder| holder.join("mq").exists())
    }

    /// Whether the other disk is this one, or both lie under one md array or mapped device.
    pub fn shares_holder_with(&self, other: &Self) -> bool {
        let holders = |disk: &Self| -> Vec<String> {
            let parts =
                pseudo_file::entries(&disk.sysfs).into_iter().filter(|part| part.join("partition").exists());
            let folders = parts.chain([disk.sysfs.clone()]).map(|part| part.join("holders"));
            folders
                .flat_map(|folder| pseudo_file::entries(&folder))
                .map(|holder| pseudo_file::name_of(&holder))
                .collect()
        };
        self.number == other.number || holders(self).iter().any(|holder| holders(other).contains(holder))
    }

    /// Why iocost cannot control this disk, though it may control the machine's others.
    pub fn iocost_obstacle(&self) -> Option<String> {
        match self.has_queue() {
            true if self.is_multipath_path() => {
                Some("it is one path of a multipath device, whose IO bypasses iocost here".to_owned())
            }
            true => None,
            false if self.is_multipath_head() => Some(format!("{MULTIPATH}; {MULTIPATH_CURE}")),
            false => Some("it has no queue for iocost to attach to".to_owned()),
        }
    }

    /// The PCIe links of an NVMe drive. Other disks get `None`, since the links would be their adapter's.
    pub fn pcie_links(&self) -> Option<PcieLinks> {
        let device = self.sysfs.ancestors().find(|device| device.join("max_link_speed").exists())?;
        let link = |which: &str| {
            let speed = pseudo_file::read(device.join(format!("{which}_link_speed"))).ok()?;
            Some(PcieLink {
                gigatransfers: speed
                    .split(' ')
                    .next()?
                    .parse()
                    .ok()
                    .filter(|speed: &f64| speed.is_normal())?,
                lanes: pseudo_file::read_number(device.join(format!("{which}_link_width")))
                    .ok()
                    .filter(|lanes| (1..=32).contains(lanes))?,
            })
        };
        Some(PcieLinks { current: link("current")?, most: link("max")? })
            .filter(|_| self.name.starts_with("nvme"))
    }

    pub fn is_emulated(&self) -> bool {
        self.provenance() == Provenance::Emulated
    }

    pub fn provenance(&self) -> Provenance {
        let is_virtual = |parent: &std::ffi::OsStr| {
            VIRTUAL_PARENTS.iter().any(|name| parent.to_string_lossy().to_lowercase().starts_with(name))
        };
        match Provenance::by_names(&self.name, &self.model) {
            Provenance::Hardware
                if self.sysfs.iter().skip_while(|part| *part != "devices").any(is_virtual) =>
            {
                Provenance::Virtual
            }
            by_names => by_names,
        }
    }

    /// A hash for a disk whose name identifies nothing. It reveals neither the serial number nor the machine.
    pub fn fingerprint(&self, root: &Path) -> Option<String> {
        let named = Drive { sysfs_model: self.model.clone(), ..Drive::default() };
        if named.has_name() && self.provenance() != Provenance::Virtual {
            return None;
        }
        let machine = pseudo_file::read(root.join("etc/machine-id")).ok().filter(|id| !id.is_empty())?;
        let disk = self.identity.as_ref().map_or(&self.name, |identity| &identity.value);
        let digest = Sha1::digest(format!("isobench disk\0{machine}\0{disk}\0{}", self.size.0));
        Some(digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect())
    }

    /// The disk's names, to compare with those in a result.
    pub fn drive(&self, root: &Path) -> Drive {
        Drive {
            device: self.name.clone(),
            sysfs_model: self.model.clone(),
            sysfs_firmware: self.firmware.clone(),
            size: self.size,
            udev: udev::names_of(root, self),
            fingerprint: self.fingerprint(root),
        }
    }

    pub fn counters(&self) -> Option<DiskCounters> {
        DiskCounters::parse(&pseudo_file::read(self.sysfs.join("stat")).ok()?)
    }

    pub fn device_file(&self, name: &str) -> PathBuf {
        self.sysfs.join("device").join(name)
    }

    pub fn queue_file(&self, name: &str) -> PathBuf {
        self.sysfs.join("queue").join(name)
    }
}

pub fn list(disks: &[Disk]) -> String {
    if disks.is_empty() {
        "none".to_owned()
    } else {
        disks.iter().map(Disk::to_string).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.model.as_str() {
            "" => write!(f, "{} ({})", self.name, self.size),
            model => write!(f, "{} ({model}, {})", self.name, self.size),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_leads_to_its_disk() {
        let root = tempfile::tempdir().unwrap();
        let disk = root.path().join("nvme0n1");
        let files = [
            ("dev", "259:0\n"),
            ("size", "2048\n"),
            ("queue/logical_block_size", "4096\n"),
            ("queue/rotational", "0\n"),
            ("device/model", "Some SSD   \n"),
            ("wwid", "eui.0025\n"),
            ("p1/partition", "1\n"),
        ];
        for (name, text) in files {
            fs::create_dir_all(disk.join(name).parent().unwrap()).unwrap();
            fs::write(disk.join(name), text).unwrap();
        }
        let found = Disk::at(&disk.join("p1")).unwrap();
        assert_eq!(
            (found.name.as_str(), found.number, found.size),
            ("nvme0n1", DeviceNumber(259, 0), Bytes::mib(1))
        );
        assert_eq!((found.model.as_str(), found.firmware.as_str()), ("Some SSD", ""));
        assert_eq!(found.identity.unwrap().value, "eui.0025");

        fs::create_dir(root.path().join("etc")).unwrap();
        fs::write(root.path().join("etc/machine-id"), "1234\n").unwrap();
        let fingerprint = |name: &str, text: &str| {
            fs::write(disk.join(name), text).unwrap();
            Disk::at(&disk).unwrap().fingerprint(root.path())
        };
        assert_eq!(fingerprint("wwid", "vol-1"), None);
        let first = fingerprint("device/model", "Amazon Elastic Block Store").unwrap();
        assert_ne!(fingerprint("wwid", "vol-2").unwrap(), first);
        assert_eq!(fingerprint("wwid", "vol-1").unwrap(), first);

        fs::remove_file(disk.join("wwid")).unwrap();
        fs::write(disk.join(SCSI_SERIAL), b"\0\x80\0\x09  S4EWNX0").unwrap();
        assert_eq!(Disk::at(&disk).unwrap().identity.unwrap().value, "S4EWNX0");

        fs::write(disk.join("dev"), "259").unwrap();
        assert!(matches!(Disk::at(&disk), Err(KernelError::Malformed { .. })));
    }
}
