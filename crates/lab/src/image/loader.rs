//! systemd-boot, and its menu.

use std::path::{Path, PathBuf};

use crate::LabError;
use crate::cache::Cache;
use crate::init::plan;
use crate::kernel::apt;

/// Where firmware looks on a removable disk.
pub const PATH: &str = "EFI/BOOT/BOOTX64.EFI";
pub const KERNEL_PATH: &str = "boot/vmlinuz";
pub const INITRAMFS_PATH: &str = "boot/initrd.gz";

const PACKAGE: &str = "systemd-boot-efi";
const INSTALLED: &str = "usr/lib/systemd/boot/efi/systemd-bootx64.efi";
/// ramfs cannot be swapped out. A panic reboots, and the run then resumes.
const KERNEL_OPTIONS: &str = "loglevel=3 rootfstype=ramfs psi=1 panic=10";

/// Finds the host's own systemd-boot, or else fetches the distribution's.
pub fn find(cache: &Cache, notice: &mut dyn FnMut(&str)) -> Result<PathBuf, LabError> {
    let installed = Path::new("/").join(INSTALLED);
    if installed.is_file() {
        return Ok(installed);
    }
    let fetched = cache.dir(PACKAGE, |dir| {
        let target = cache.path(PACKAGE);
        notice(&format!("downloading {PACKAGE} with apt into {}; nothing is installed", target.display()));
        apt::download_and_unpack(&[PACKAGE.to_owned()], dir)
    });
    fetched.map(|dir| dir.join(INSTALLED)).map_err(|cause| LabError::ToolFailed {
        program: "fetching systemd-boot",
        output: format!("{cause}; install your distribution's package of it"),
    })
}

pub fn menu(serial_console: bool) -> [(&'static str, String); 3] {
    let entry = |title: &str, console: &str| {
        format!(
            "title isobench ({title})\nlinux /{KERNEL_PATH}\ninitrd /{INITRAMFS_PATH}\n\
             options console={console} {KERNEL_OPTIONS} {}\n",
            plan::init_environment()
        )
    };
    let default = if serial_console { "serial" } else { "screen" };
    [
        ("loader/loader.conf", format!("default {default}.conf\ntimeout 3\n")),
        ("loader/entries/screen.conf", entry("screen and keyboard", "tty0")),
        ("loader/entries/serial.conf", entry("first serial port, 115200 baud", "ttyS0,115200")),
    ]
}
