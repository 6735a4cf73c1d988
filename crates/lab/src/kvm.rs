//! Decides whether KVM works. /dev/kvm can open and still hang the guest, so only a boot tells.

use std::fs::{self, File};
use std::io;
use std::time::Duration;

use isobench_model::units::Bytes;

use crate::cache::{Cache, fingerprint};
use crate::kernel::Kernel;
use crate::qemu::Machine;
use crate::tool::Tool;
use crate::{Accel, LabError};

const DEVICE: &str = "/dev/kvm";
/// A KVM that needs longer than this is no faster than emulation.
const PROBE_DEADLINE: Duration = Duration::from_secs(6);
/// The file whose presence in a probe's cache entry means success.
const BOOTS: &str = "boots";

/// Settles `wanted` as TCG or KVM.
pub fn choose(
    wanted: Accel,
    qemu: &Tool,
    kernel: &Kernel,
    cache: &Cache,
    notice: &mut dyn FnMut(&str),
) -> Result<Accel, LabError> {
    match wanted {
        Accel::Tcg => return Ok(Accel::Tcg),
        Accel::Kvm => {
            return open_device().map(|_| Accel::Kvm).map_err(LabError::file("open", DEVICE.as_ref()));
        }
        Accel::Auto => {}
    }
    if let Err(error) = open_device() {
        notice(&format!("emulating the guest's CPUs: cannot open {DEVICE}: {error}"));
        return Ok(Accel::Tcg);
    }
    let host = rustix::system::uname();
    let key = [&fingerprint(&qemu.path)?, &*host.release().to_string_lossy(), &kernel.release].join("_");
    let verdict = cache.dir(&format!("kvm/{key}"), |dir| {
        notice("checking whether KVM boots a guest here");
        if boots(qemu, kernel)? {
            fs::write(dir.join(BOOTS), "").map_err(LabError::file("write in", dir))?;
        }
        Ok(())
    })?;
    if verdict.join(BOOTS).exists() {
        return Ok(Accel::Kvm);
    }
    let verdicts = cache.path("kvm");
    notice(&format!("emulating the guest's CPUs: KVM did not boot (remove {} to retry)", verdicts.display()));
    Ok(Accel::Tcg)
}

fn open_device() -> io::Result<File> {
    File::options().read(true).write(true).open(DEVICE)
}

/// Given no root file system, a kernel that has come all the way up panics about that.
fn boots(qemu: &Tool, kernel: &Kernel) -> Result<bool, LabError> {
    let mut trial = Machine::new(kernel, Accel::Kvm, Bytes::mib(256), 2)?.start(qemu)?;
    trial.wait(PROBE_DEADLINE);
    let reasons = ["Unable to mount root", "No working init"];
    Ok(trial.console.panic().is_some_and(|panic| reasons.iter().any(|reason| panic.contains(reason))))
}
