//! Builds the bootable stick: one FAT partition that holds a boot loader, a kernel and this executable.

mod fat;
mod loader;

use std::fs::File;
use std::io::Seek;
use std::path::Path;

use isobench_model::units::Bytes;

use crate::cache::Cache;
use crate::init::plan::Role;
use crate::kernel::{self, STICK};
use crate::{LabError, disk, initramfs};

/// The room for results beyond the boot files, which is enough for dozens.
const RESULT_ROOM: Bytes = Bytes::mib(128);

pub struct ImageConfig {
    /// The kernel, in any form that [`crate::GuestConfig::kernel`] takes.
    pub kernel: Option<String>,
    /// Whether the boot menu's default is the serial line, and not the screen.
    pub serial_console: bool,
    /// The subcommand that init runs. It gets one argument: the serial number of the stick's FAT partition.
    pub subcommand: String,
    /// The names and texts of files for the top of the partition.
    pub files: Vec<(&'static str, String)>,
}

pub struct Image {
    /// The file has no name, and its position is at the start.
    pub file: File,
    pub kernel_release: String,
}

pub fn build_image(config: &ImageConfig, notice: &mut dyn FnMut(&str)) -> Result<Image, LabError> {
    if !cfg!(target_arch = "x86_64") {
        return Err(LabError::Architecture(std::env::consts::ARCH));
    }
    let (mtools, mkfs, cache) = (fat::Mtools::find()?, disk::find_mkfs()?, Cache::of_user()?);
    let kernel = kernel::find(config.kernel.as_deref(), &STICK, &cache, notice)?;
    let modules = kernel.read_modules(&STICK, notice)?;
    let serial = rand::random::<u32>();
    let args = vec![config.subcommand.clone(), serial.to_string()];

    let mut tree = fat::Tree::new(&cache)?;
    tree.copy(loader::PATH, &mut open(&loader::find(&cache, notice)?)?)?;
    tree.copy(loader::KERNEL_PATH, &mut open(&kernel.image)?)?;
    let mut archive = initramfs::build(&cache, Role::Stick, args, &modules, &[&mkfs])?;
    archive.rewind().map_err(LabError::system("read the initramfs"))?;
    // Firmware reads a stick slowly.
    let mut packed = flate2::read::GzEncoder::new(archive, flate2::Compression::fast());
    tree.copy(loader::INITRAMFS_PATH, &mut packed)?;
    for (name, text) in loader::menu(config.serial_console).iter().chain(&config.files) {
        tree.copy(name, &mut text.as_bytes())?;
    }
    Ok(Image { file: mtools.pack(&tree, RESULT_ROOM, serial, &cache)?, kernel_release: kernel.release })
}

fn open(path: &Path) -> Result<File, LabError> {
    File::open(path).map_err(LabError::file("read", path))
}
