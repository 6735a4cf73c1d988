//! What isobench asks of systemd.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs, process};

use isobench_model::units::Bytes;
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::{KernelError, processes, pseudo_file};

use crate::cgroup::OUR_SCOPE;
use crate::program;

/// The property that keeps systemd-oomd from killing a unit.
pub const OOMD_OMIT: &str = "ManagedOOMPreference=omit";
const COMMAND_SCOPE: &str = "isobench-command-";

pub const ROOT_SLICE: &str = "-.slice";
/// The folders of lasting drop-ins, and of those that go at the next boot. If both have a name, the first wins.
pub const UNIT_FOLDERS: [&str; 2] = ["/etc/systemd/system", "/run/systemd/system"];
/// This name sorts after the drop-ins of `systemctl set-property`, and so overrides them.
pub const DROP_IN: &str = "90-isobench.conf";

pub fn is_running(root: &Path) -> bool {
    root.join("run/systemd/system").exists()
}

/// Whether `systemctl` would speak to the systemd of this root, which a copy of a machine lacks.
pub fn is_reachable(root: &Path) -> bool {
    root == Path::new("/") && is_running(root)
}

/// Has systemd read its drop-ins again, and write them to the units in these slices, which are paths of cgroups.
///
/// systemd 257 writes to a running unit only when a sibling next starts, so an empty scope is started beside it.
pub fn reload<'a>(slices: impl IntoIterator<Item = &'a String>) -> Result<(), KernelError> {
    program::run("systemctl", &["daemon-reload"])?;
    for slice in slices.into_iter().filter(|slice| Path::new(MOUNT_POINT).join(slice).exists()) {
        let name = slice.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(ROOT_SLICE);
        program::run(
            "systemd-run",
            &["--scope", "--quiet", "--collect", &format!("--slice={name}"), "true"],
        )?;
    }
    // systemd writes the values just after it answers, and before it answers the next question.
    properties(ROOT_SLICE, &["Id"]).map(drop)
}

/// Runs `systemctl` and waits for its job.
pub fn control(verb: &str, unit: &str) -> Result<(), KernelError> {
    program::run("systemctl", &[verb, "--", unit]).map(drop)
}

/// Lines of `NAME=VALUE`, with several for a property that is a list.
pub fn show(unit: &str, names: &[&str]) -> Result<String, KernelError> {
    program::run("systemctl", &["show", "--property", &names.join(","), "--", unit])
}

/// A property that the unit lacks is left out.
pub fn properties(unit: &str, names: &[&str]) -> Result<BTreeMap<String, String>, KernelError> {
    Ok(show(unit, names)?
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}

/// A drop-in that `protect` wrote.
#[derive(Debug)]
pub struct DropIn {
    pub unit: String,
    pub path: PathBuf,
    pub text: String,
}

impl DropIn {
    pub fn all(root: &Path) -> Vec<Self> {
        let folders = UNIT_FOLDERS
            .into_iter()
            .flat_map(|folder| pseudo_file::entries(&pseudo_file::under(root, folder)));
        let read = |folder: PathBuf| {
            let (unit, path) =
                (pseudo_file::name_of(&folder).strip_suffix(".d")?.to_owned(), folder.join(DROP_IN));
            Some(Self { text: fs::read_to_string(&path).ok()?, unit, path })
        };
        folders.filter_map(read).collect()
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }
}

pub fn runs_oomd(root: &Path) -> bool {
    processes::names(root).iter().any(|name| name == "systemd-oomd")
}

/// Starts this command again, as the same process, in a scope that systemd-oomd leaves alone. oomd kills a
/// terminal's whole scope, and this process has to outlive the run to undo it. Returns if there is no need.
pub fn leave_oomds_reach() {
    let is_there =
        processes::cgroup_of("/proc/self".as_ref()).is_some_and(|cgroup| cgroup.starts_with(COMMAND_SCOPE));
    // Some versions of systemd-run would expand a `$` in an argument.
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

/// A `systemd-run` that puts the command after it in a new scope at the top, as the same process. Without root, the
/// scope is one of the user's own systemd. There is none if systemd refuses a trial.
pub fn scope_runner(unit: &str, properties: &[String]) -> Option<Command> {
    let runner = |flags: &[&str]| {
        let mut command = Command::new("systemd-run");
        command.args((!rustix::process::geteuid().is_root()).then_some("--user"));
        command.args(["--scope", "--quiet", "--collect", "--slice=-.slice"]).args(flags);
        command.args(properties.iter().flat_map(|property| ["-p", property]));
        command
    };
    let works =
        |flags: &&[&str]| runner(flags).arg("true").output().is_ok_and(|output| output.status.success());
    // systemd 258 expands a `$` in an argument unless it gets this flag, which came with 254.
    let mut command = runner([&["--expand-environment=no"][..], &[]].into_iter().find(works)?);
    command.args(["--unit", unit, "--"]);
    Some(command)
}

/// Sets `memory.low` through systemd, which owns that file and rewrites it at each reload.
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
        // `wait` first closes the child's input, which ends the child.
        let _ = self.0.wait();
    }
}
