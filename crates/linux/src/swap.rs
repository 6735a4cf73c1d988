//! Swap areas, and a swap file of our own.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use isobench_model::units::Bytes;
use rustix::fs::{FallocateFlags, IFlags, fallocate, ioctl_getflags, ioctl_setflags};

/// SWAP_FLAG_PREFER, with the highest priority there is.
const BEFORE_ALL_OTHERS: libc::c_int = 0x8000 | 0x7fff;

/// Makes a new file, and has the kernel fill it before any other area.
pub fn add_file(path: &Path, size: Bytes) -> io::Result<()> {
    let page = rustix::param::page_size();
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    // btrfs swaps only to files that are never copied on write, and only an empty file can be marked
    // so. Other filesystems refuse the mark, and have no need of it.
    let _ = ioctl_getflags(&file)
        .and_then(|flags| ioctl_setflags(&file, (flags | IFlags::NOCOW) - IFlags::COMPRESSED));
    fallocate(&file, FallocateFlags::empty(), 0, size.0)?;
    file.write_all(&header(page, u32::try_from(size.0 / page as u64).map_err(io::Error::other)?))?;
    file.sync_all()?;
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` is a C string that outlives the call.
    match unsafe { libc::swapon(path.as_ptr(), BEFORE_ALL_OTHERS) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Brings back into memory whatever is in the swap file. A file that is absent or not in use is no error.
pub fn turn_off(path: &Path) -> io::Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` is a C string that outlives the call.
    while unsafe { libc::swapoff(path.as_ptr()) } != 0 {
        match io::Error::last_os_error() {
            error if error.kind() == io::ErrorKind::Interrupted => {}
            error if error.raw_os_error() == Some(libc::EINVAL) => break,
            error => return Err(error),
        }
    }
    Ok(())
}

/// The first page of a swap area, as mkswap writes it: version, last page and signature.
fn header(page: usize, pages: u32) -> Vec<u8> {
    const SIGNATURE: &[u8] = b"SWAPSPACE2";
    let mut header = vec![0; page];
    header[1024..1028].copy_from_slice(&1u32.to_ne_bytes());
    header[1028..1032].copy_from_slice(&pages.saturating_sub(1).to_ne_bytes());
    header[page - SIGNATURE.len()..].copy_from_slice(SIGNATURE);
    header
}
