//! Makes the guest's disk: a sparse, nameless file holding an empty btrfs.

use std::fs::File;
use std::os::fd::AsRawFd;

use isobench_model::units::Bytes;

use crate::LabError;
use crate::cache::Cache;
use crate::tool::{Tool, inherited_path};

pub fn find_mkfs() -> Result<Tool, LabError> {
    Tool::find("mkfs.btrfs", "install the btrfs-progs package")
}

pub fn create(mkfs: &Tool, cache: &Cache, size: Bytes) -> Result<File, LabError> {
    let image = cache.nameless_file()?;
    let whole_blocks = size.0 - size.0 % Bytes::kib(4).0;
    image.set_len(whole_blocks).map_err(LabError::system("size the lab's disk image"))?;
    // A second copy of the metadata would only spend the disk's few IOs.
    let options = ["--quiet", "--nodiscard", "--metadata", "single", "--data", "single"];
    mkfs.run(mkfs.command(&[image.as_raw_fd()]).args(options).arg(inherited_path(&image)))?;
    Ok(image)
}
