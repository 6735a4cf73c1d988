//! The guest's disk and swap file.

use std::fs;

use isobench_linux::swap;
use isobench_model::units::Bytes;
use rustix::mount::MountFlags;

use super::system::{mount, set_if_present};
use super::{SCRATCH_DIR, await_device};
use crate::LabError;

const DISK: &str = "vda";

pub fn mount_scratch() -> Result<(), LabError> {
    let (device, queue) = (format!("/dev/{DISK}"), format!("/sys/block/{DISK}/queue"));
    await_device(|| fs::metadata(&device).and(fs::metadata(&queue)))
        .map_err(LabError::system("find the disk (has the kernel virtio_blk?)"))?;
    // These knobs are set before mounting, since btrfs and swap each check once whether the disk rotates.
    for (knob, value) in [("rotational", "0"), ("scheduler", "none"), ("wbt_lat_usec", "0")] {
        set_if_present(&format!("{queue}/{knob}"), value)?;
    }
    // Data checksums would spend emulated CPU time on every IO.
    mount(&device, SCRATCH_DIR, "btrfs", MountFlags::NOATIME, c"nodatasum,space_cache=v2,discard=async")
}

pub fn enable_swap(size: Bytes) -> Result<(), LabError> {
    if size == Bytes(0) {
        return Ok(());
    }
    let path = format!("{SCRATCH_DIR}/swapfile");
    swap::add_file(path.as_ref(), size).map_err(LabError::file("swap to", path.as_ref()))
}
