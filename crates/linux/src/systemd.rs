//! What a run asks of systemd.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, process};

use isobench_model::units::Bytes;
use isobench_telemetry::{KernelError, processes};

use crate::cgroup::OUR_SCOPE;
use crate::program;

/// Keeps systemd-oomd from a unit.
pub const OOMD_OMIT: &str = "ManagedOOMPreference=omit";
const COMMAND_SCOPE: &str = "isobench-command-";

pub fn runs_oomd(root: &Path) -> bool {
    processes::names(root).iter().any(|name| name == "systemd-oomd")
}

/// Starts this command again, as the same process, in a scope that systemd-oomd leaves alone. That kills
/// a terminal's scope whole, and this process has to outlive the run to undo it. It returns if there is no need.
pub fn leave_oomds_reach() {
    let is_there =
        processes::cgroup_of("/proc/self".as_ref()).is_some_and(|own| own.starts_with(COMMAND_SCOPE));
    // Some versions of systemd-run would expand it.
    let has_dollar = env::args_os().any(|word| word.as_encoded_bytes().contains(&b'$'));
    if is_there || has_dollar || !rustix::process::geteuid().is_root() || !runs_oomd(Path::new("/")) {
        return;
    }
    let Ok(program) = env::current_exe() else { return };
    let _ = Command::new("systemd-run")
        .args(["--scope", "--quiet", "--collect", "--slice=-.slice", "-p", OOMD_OMIT, "--unit"])
        .args([format!("{COMMAND_SCOPE}{}", process::id()), "--".to_owned()])
        .arg(program)
        .args(env::args_os().skip(1))
        .exec();
}

/// systemd owns that file of the scope, and at each reload writes back what it was last told.
pub fn protect_our_scope(memory: Bytes) -> Result<(), KernelError> {
    program::run("systemctl", &["set-property", "--runtime", OUR_SCOPE, &format!("MemoryLow={}", memory.0)])
        .map(drop)
}

/// Keeps the machine from sleeping until it is dropped, or this process ends in any way.
pub struct SleepInhibitor(Child);

impl SleepInhibitor {
    /// Without logind, nothing puts the machine to sleep, and this does nothing.
    pub fn start() -> Option<Self> {
        let mut command = Command::new("systemd-inhibit");
        command
            .args(["--what=sleep:idle", "--who=isobench", "--why=Measuring a disk", "cat"])
            .process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok().map(Self)
    }
}

impl Drop for SleepInhibitor {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        let _ = self.0.wait();
    }
}
