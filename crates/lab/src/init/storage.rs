//! The guest's disk and swap file.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use isobench_results::units::Bytes;
use rustix::fs::{FallocateFlags, IFlags, fallocate, ioctl_getflags, ioctl_setflags};
use rustix::mount::MountFlags;

use super::system::{mount, set_if_present};
use super::{SCRATCH_DIR, await_device};
use crate::LabError;

const DISK: &str = "vda";
const PAGE_BYTES: usize = 4096;

pub fn mount_scratch() -> Result<(), LabError> {
    let (device, queue) = (format!("/dev/{DISK}"), format!("/sys/block/{DISK}/queue"));
    await_device(|| fs::metadata(&device).and(fs::metadata(&queue)))
        .map_err(LabError::system("find the disk (has the kernel virtio_blk?)"))?;
    // Before mounting, since btrfs and swap each check once whether the disk rotates.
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
    create_swap_file(&path, size).map_err(LabError::file("create", path.as_ref()))?;
    swap_on(&path).map_err(LabError::file("swap to", path.as_ref()))
}

fn create_swap_file(path: &str, size: Bytes) -> io::Result<()> {
    let pages = u32::try_from(size.0 / PAGE_BYTES as u64).map_err(io::Error::other)?;
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    // btrfs swaps only to files that are never copied on write, and only an empty file can be marked so.
    ioctl_setflags(&file, ioctl_getflags(&file)? | IFlags::NOCOW)?;
    fallocate(&file, FallocateFlags::empty(), 0, size.0)?;
    file.write_all(&swap_header(pages))?;
    file.sync_all()
}

/// The first page of a swap area, as mkswap writes it: version, last page and signature.
fn swap_header(pages: u32) -> [u8; PAGE_BYTES] {
    const SIGNATURE: &[u8] = b"SWAPSPACE2";
    let mut page = [0; PAGE_BYTES];
    page[1024..1028].copy_from_slice(&1u32.to_ne_bytes());
    page[1028..1032].copy_from_slice(&pages.saturating_sub(1).to_ne_bytes());
    page[PAGE_BYTES - SIGNATURE.len()..].copy_from_slice(SIGNATURE);
    page
}

fn swap_on(path: &str) -> io::Result<()> {
    let path = CString::new(path)?;
    // SAFETY: `path` is a C string that outlives the call.
    match unsafe { libc::swapon(path.as_ptr(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
