//! What only some filesystems do.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::Mode;
use rustix::ioctl::{Opcode, Setter, Updater, ioctl, opcode};

use crate::private;

/// `struct fstrim_range`.
#[repr(C)]
struct TrimRange {
    start: u64,
    length: u64,
    least_extent: u64,
}

/// `struct btrfs_ioctl_vol_args`.
#[repr(C)]
struct VolumeName {
    descriptor: i64,
    name: [u8; 4088],
}

const FITRIM: Opcode = opcode::read_write::<TrimRange>(b'X', 121);
const BTRFS_IOC_SUBVOL_CREATE: Opcode = opcode::write::<VolumeName>(0x94, 14);

/// Tells the drive which blocks of the filesystem are free, as fstrim does. Returns whether that worked.
pub fn trim(folder: &File) -> bool {
    let mut range = TrimRange { start: 0, length: u64::MAX, least_extent: 0 };
    // SAFETY: this is the structure that FITRIM reads and writes.
    unsafe { ioctl(folder, Updater::<FITRIM, TrimRange>::new(&mut range)) }.is_ok()
}

/// Makes a private folder, which on btrfs is a subvolume. A swap file in a subvolume blocks no snapshot of the
/// folder above, and no snapshot makes its files copy on write.
pub fn make_scratch(path: &Path) -> io::Result<File> {
    match path.parent().zip(path.file_name()).map(|(parent, name)| make_subvolume(parent, name)) {
        Some(Ok(())) => {
            let folder = private::open_folder(path)?;
            folder.set_permissions(Permissions::from_mode(0o700)).map(|()| folder)
        }
        _ => private::make_folder(path),
    }
}

fn make_subvolume(parent: &Path, name: &OsStr) -> io::Result<()> {
    let (parent, mut request) = (File::open(parent)?, VolumeName { descriptor: 0, name: [0; 4088] });
    request.name.iter_mut().zip(name.as_bytes()).for_each(|(slot, byte)| *slot = *byte);
    // The umask alone decides a new subvolume's mode.
    let umask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    // SAFETY: this is the structure that the call reads, and other filesystems do not know its number.
    let made = unsafe { ioctl(&parent, Setter::<BTRFS_IOC_SUBVOL_CREATE, VolumeName>::new(request)) };
    rustix::process::umask(umask);
    Ok(made?)
}
