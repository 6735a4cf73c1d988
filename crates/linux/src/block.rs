//! A whole disk, as sysfs shows it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use isobench_results::units::Bytes;

use crate::mounts::Mount;
use crate::pseudo_file::{self, KernelError};

const SECTOR: u64 = 512;

/// Major, then minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceNumber(pub u32, pub u32);

impl fmt::Display for DeviceNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0, self.1)
    }
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub name: String,
    pub number: DeviceNumber,
    pub size: Bytes,
    pub logical_block: Bytes,
    pub rotational: bool,
    /// Empty where the disk names none, as with virtio.
    pub model: String,
    pub firmware: String,
    sysfs: PathBuf,
}

impl Disk {
    /// The disk under the filesystem that holds `path`. It goes by the mount's source, since a
    /// file on btrfs shows a device number that no disk has.
    pub fn holding(path: &Path) -> Result<Self, KernelError> {
        let source = Mount::holding(path)?.source;
        let node = fs::metadata(&source).map_err(|cause| KernelError::Read { path: source, cause })?.rdev();
        let number = DeviceNumber(rustix::fs::major(node), rustix::fs::minor(node));
        Self::at(&Path::new("/sys/dev/block").join(number.to_string()))
    }

    /// From the sysfs directory of a disk or of one of its partitions.
    fn at(path: &Path) -> Result<Self, KernelError> {
        let mut sysfs =
            fs::canonicalize(path).map_err(|cause| KernelError::Read { path: path.to_owned(), cause })?;
        if sysfs.join("partition").exists() {
            sysfs.pop();
        }
        let text = pseudo_file::read(sysfs.join("dev"))?;
        let number = text
            .split_once(':')
            .and_then(|(major, minor)| Some(DeviceNumber(major.parse().ok()?, minor.parse().ok()?)));
        let label = |names: &[&str]| {
            names.iter().find_map(|name| pseudo_file::read(sysfs.join(name)).ok()).unwrap_or_default()
        };
        Ok(Self {
            name: sysfs.file_name().unwrap_or_default().to_string_lossy().into_owned(),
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

    pub fn queue_file(&self, name: &str) -> PathBuf {
        self.sysfs.join("queue").join(name)
    }

    pub fn stat_file(&self) -> PathBuf {
        self.sysfs.join("stat")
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

        fs::write(disk.join("dev"), "259").unwrap();
        assert!(matches!(Disk::at(&disk), Err(KernelError::Malformed { .. })));
    }
}
