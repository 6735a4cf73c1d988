//! What udev calls a disk.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use isobench_model::sysinfo::UdevNames;

use super::Disk;
use crate::pseudo_file;

/// Where the IDENTIFY data starts in SCSI's ATA Information page.
const IDENTIFY_OFFSET: usize = 60;

const FIRMWARE_WORDS: Range<usize> = 23..27;

const MODEL_WORDS: Range<usize> = 27..47;

/// The model and firmware as udev has them, which for a SATA disk is not as sysfs does. Without
/// udev, as in a container, they are read from the files that udev would read.
pub fn names_of(root: &Path, disk: &Disk) -> Option<UdevNames> {
    let nvme_names = || {
        let read = |name| fs::read_to_string(disk.device_file(name)).ok();
        Some(UdevNames::of_nvme(&read("model")?, &read("firmware_rev")?))
    };
    recorded_names(root, disk).or_else(nvme_names).or_else(|| ata_names(disk))
}

/// The properties that udev recorded at the disk's last event.
pub fn properties(root: &Path, disk: &Disk) -> BTreeMap<String, String> {
    let record = pseudo_file::read(root.join(format!("run/udev/data/b{}", disk.number))).unwrap_or_default();
    let pairs = record.lines().filter_map(|line| line.strip_prefix("E:")?.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

pub fn recorded_names(root: &Path, disk: &Disk) -> Option<UdevNames> {
    let properties = properties(root, disk);
    let model = properties.get("ID_MODEL_FROM_DATABASE").or(properties.get("ID_MODEL"))?;
    Some(UdevNames { model: (*model).to_owned(), firmware: (*properties.get("ID_REVISION")?).to_owned() })
}

/// Reads the names from the drive's IDENTIFY data, whose text has the two characters of each word swapped.
fn ata_names(disk: &Disk) -> Option<UdevNames> {
    let page = fs::read(disk.device_file("vpd_pg89")).ok()?;
    let words = page.get(IDENTIFY_OFFSET..)?.as_chunks::<2>().0;
    let text = |range: Range<usize>| {
        let bytes: Vec<u8> = words.get(range)?.iter().flat_map(|&[second, first]| [first, second]).collect();
        Some(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
    };
    Some(UdevNames::of_ata(&text(MODEL_WORDS)?, &text(FIRMWARE_WORDS)?))
        .filter(|names| !names.model.is_empty())
}
