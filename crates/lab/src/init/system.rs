//! The guest kernel's interfaces, modules and memory settings.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use rustix::mm::{MlockAllFlags, mlockall};
use rustix::mount::MountFlags;

use super::plan::PlannedModule;
use crate::LabError;

pub fn mount_kernel_interfaces() -> Result<(), LabError> {
    let mounts = [
        ("proc", "/proc", c""),
        ("sysfs", "/sys", c""),
        ("devtmpfs", "/dev", c""),
        ("cgroup2", "/sys/fs/cgroup", c"memory_recursiveprot"),
    ];
    for (kind, target, options) in mounts {
        mount(kind, target, kind, MountFlags::empty(), options)?;
    }
    ["/tmp", "/var/lib"]
        .into_iter()
        .try_for_each(|dir| fs::create_dir_all(dir).map_err(LabError::file("create", dir.as_ref())))
}

pub fn mount(
    source: &str,
    target: &str,
    kind: &str,
    flags: MountFlags,
    options: &CStr,
) -> Result<(), LabError> {
    fs::create_dir_all(target)
        .and_then(|()| Ok(rustix::mount::mount(source, target, kind, flags, options)?))
        .map_err(LabError::file("mount", target.as_ref()))
}

/// Sets up plain LRU reclaim of small pages, straight to the disk.
pub fn configure_memory() -> Result<(), LabError> {
    set_if_present("/sys/kernel/mm/lru_gen/enabled", "n")?;
    set_if_present("/sys/kernel/mm/transparent_hugepage/enabled", "never")?;
    // In so small a guest, one boost evicts a tenth of memory at a stroke.
    set_if_present("/proc/sys/vm/watermark_boost_factor", "0")?;
    set_if_present("/sys/module/zswap/parameters/enabled", "N")
}

/// Loopback is the guest's only network, which the microbenchmarks use.
pub fn raise_loopback() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    // SAFETY: `ifreq` is plain integers and pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: the descriptor is open, and this request reads one `ifreq`.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// A kernel that lacks the knob lacks the feature that it would turn off.
pub fn set_if_present(knob: &str, value: &str) -> Result<(), LabError> {
    match File::options().write(true).open(knob).and_then(|mut file| file.write_all(value.as_bytes())) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.map_err(LabError::file("set", knob.as_ref())),
    }
}

pub fn load_modules(modules: &[PlannedModule]) -> Result<(), LabError> {
    for PlannedModule { path, optional } in modules {
        let loaded = load_module(path);
        if !optional {
            loaded.map_err(LabError::file("load", path))?;
        }
        // The initramfs is guest memory.
        fs::remove_file(path).map_err(LabError::file("remove", path))?;
    }
    Ok(())
}

fn load_module(path: &Path) -> io::Result<()> {
    Ok(rustix::system::finit_module(File::open(path)?, c"", 0)?)
}

/// The OOM killer already spares PID 1. Lowering oom_score_adj would spare its descendants too.
pub fn lock_memory() -> Result<(), LabError> {
    mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE)
        .map_err(|errno| LabError::system("lock init's memory")(errno.into()))
}
