//! The systemd unit of the daemon, which runs the governor and follows targets.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use isobench_linux::journal::{Change as Undo, Journal, Owner, RUN_DIR, STATE_DIR};
use isobench_linux::systemd::{self, UNIT_FOLDERS};
use isobench_report::{printable, quoted};

use crate::change::{Change, FileChange};
use crate::deployment::{Deployment, DiskPolicy, Lifetime, Protection};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::stored::Exported;
use crate::units::{EXPORT_NOTE, NOTE};

pub use crate::change::UNIT;

/// The internal subcommands that the unit runs at its start and after its end.
pub const SERVE: &str = "serve-daemon";
pub const LEAVE: &str = "leave-fixed";
const WANTED_BY: &str = "multi-user.target.d/99-isobench-daemon.conf";
/// What lies in these folders is gone after a boot.
const PASSING: [&str; 3] = ["/tmp", "/run", "/dev/shm"];

pub fn learned_path() -> PathBuf {
    Path::new(STATE_DIR).join("learned.json")
}

/// This program's file, if it is safe for systemd to run as root.
pub(crate) fn program(persists: bool) -> Result<PathBuf> {
    let path = std::env::current_exe().unwrap_or_default();
    let is_open = |path: &Path| {
        // A folder's group may write to it on some systems, and others cannot replace a file in a sticky one.
        fs::metadata(path).map_or(true, |found| found.uid() != 0 || found.mode() & 0o1002 == 0o002)
    };
    let flaw = if path.ancestors().any(is_open) {
        "another user than root could replace"
    } else if persists && PASSING.iter().any(|folder| path.starts_with(folder)) {
        "would be gone after a boot"
    } else if !path.to_string_lossy().chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c)) {
        "has a name that a unit cannot hold"
    } else {
        return Ok(path);
    };
    let path = quoted(&path.to_string_lossy());
    refuse!(
        "systemd would run {UNIT} from {path}, which {flaw}; run `sudo install {path} /usr/local/bin/isobench`, and then this command with that copy"
    )
}

/// The set-up is in the text, so that the daemon is restarted when that changes.
fn unit_text(
    note: &str,
    program: &Path,
    Protection { request, units, .. }: &Protection,
    wanted: &Deployment,
) -> String {
    let followed = units.iter().filter(|unit| !unit.path.is_unit());
    // An export does not know where the program is, and systemd looks for it in the usual folders.
    let condition = if program.is_absolute() {
        format!("ConditionFileIsExecutable={}\n", program.display())
    } else {
        String::new()
    };
    let disk = |policy: &DiskPolicy| {
        let (disk, adaptive) = (policy.known_as()?, policy.control.adaptive()?);
        let start = adaptive.start.map(|model| format!(", from {model}")).unwrap_or_default();
        let target = adaptive.target.map(|target| format!(", to {target}")).unwrap_or_default();
        Some(format!("Governs {disk}{start}{target}"))
    };
    let lines = (request.services.iter().map(|unit| format!("Protects {unit}")))
        .chain(request.background.iter().map(|unit| format!("Holds back {unit}")))
        .chain(followed.map(|unit| format!("Gives {} {}", unit.path, unit.properties().join(" "))))
        .chain(wanted.disks.iter().filter_map(disk));
    let (set_up, program): (String, _) =
        (lines.map(|line| format!("# {}.\n", printable(&line))).collect(), program.display());
    format!(
        "{note}{set_up}[Unit]
Description=isobench's protection of services
{condition}StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={program} {SERVE}
# However it ends, the disks are left with a fixed setting.
ExecStopPost={program} {LEAVE}
Restart=always
RestartSec=1
WatchdogSec=30
WatchdogSignal=SIGKILL
TimeoutStopSec=20
# It has to run when nothing else does, so no slice may hold it back.
Slice=-.slice
MemoryMin=16M
MemoryMax=64M
OOMScoreAdjust=-1000
# A user owns the cgroups of their own units.
CapabilityBoundingSet=CAP_IPC_LOCK CAP_SYS_NICE CAP_DAC_OVERRIDE
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths=-{STATE_DIR}
RuntimeDirectory={}
RuntimeDirectoryPreserve=yes
DevicePolicy=closed
RestrictAddressFamilies=AF_UNIX
RestrictNamespaces=yes
MemoryDenyWriteExecute=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
",
        RUN_DIR.trim_start_matches("/run/")
    )
}

pub(crate) fn paths_in(folder: &str) -> [PathBuf; 2] {
    [UNIT, WANTED_BY].map(|name| Path::new(folder).join(name))
}

impl Machine {
    pub fn runs_daemon(&self) -> bool {
        self.is_in_use(UNIT)
    }

    /// The disks whose iocost the daemon has set in this boot.
    pub(crate) fn governed(&self) -> impl Iterator<Item = &isobench_telemetry::block::Disk> {
        self.daemons_journal.iter().filter_map(|entry| match entry {
            Undo::Iocost { disk, .. } => disk.find_in(&self.disks, true),
            _ => None,
        })
    }
}

/// The daemon has to let go before a disk gets another control. Only `protect` can ask for that.
pub(crate) fn release(wanted: &Deployment, machine: &Machine) -> Option<Change> {
    let is_lost = |disk| {
        wanted.policy_for(disk, &machine.disks).is_none_or(|policy| policy.control.adaptive().is_none())
    };
    (wanted.protection.is_some() && machine.governed().any(is_lost)).then_some(Change::Release)
}

pub(crate) fn change(wanted: &Deployment, machine: &Machine) -> Option<Change> {
    let protection = wanted.protection.as_ref()?;
    let governs = wanted.disks.iter().any(|policy| policy.control.adaptive().is_some());
    let (is_needed, is_export) =
        (governs || protection.request.follows(), protection.lifetime == Lifetime::Exported);
    let (program, note) =
        (protection.program.as_ref().filter(|_| is_needed), if is_export { EXPORT_NOTE } else { NOTE });
    let texts = program.map(|program| {
        [unit_text(note, program, protection, wanted), format!("{note}[Unit]\nWants={UNIT}\n")]
    });
    let in_folder = |folder: &'static str| {
        let texts = texts
            .clone()
            .filter(|_| folder == protection.lifetime.unit_folder())
            .map(|texts| texts.map(Some));
        paths_in(folder).into_iter().zip(texts.unwrap_or_default())
    };
    let file = |(path, wanted): (PathBuf, _)| FileChange { found: machine.text(&path), path, wanted };
    let record =
        is_export.then(|| file((Exported::PATH.into(), Exported::text(protection).filter(|_| is_needed))));
    let files: Vec<FileChange> = (UNIT_FOLDERS.into_iter().flat_map(in_folder).map(file))
        .filter(|file| file.wanted.is_some() || file.found.iter().all(|text| text.starts_with(note)))
        .chain(record)
        .filter(|file| file.found != file.wanted && !protection.is_exported)
        .collect();
    (!files.is_empty() || (is_needed && !is_export && !machine.runs_daemon())).then_some(Change::Daemon {
        files,
        is_needed,
        governs,
    })
}

/// Stops the daemon and undoes all that it did. Returns a line for each thing put back.
pub(crate) fn stop(machine: &Machine, journal: &Journal) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    // The daemon of an export belongs to configuration management, and goes on.
    if machine.runs_daemon() && machine.path(Exported::PATH).exists() {
        return Ok(lines);
    }
    if systemd::is_reachable(&machine.root) && is_installed(machine) {
        systemd::control("stop", UNIT)?;
        // A unit that had to be killed would stay listed as failed.
        let _ = systemd::control("reset-failed", UNIT);
        lines.push(format!("stopped {UNIT}"));
    }
    lines.extend(journal.undo(Owner::Daemon)?);
    lines.extend(journal.undo(Owner::Follower)?);
    lines.dedup();
    Ok(lines)
}

pub(crate) fn is_installed(machine: &Machine) -> bool {
    let is_ours =
        |folder| machine.text(Path::new(folder).join(UNIT)).is_some_and(|text| text.starts_with(NOTE));
    UNIT_FOLDERS.iter().any(is_ours) || (machine.runs_daemon() && !machine.daemons_journal.is_empty())
}

pub(crate) fn check(machine: &Machine) -> Result<()> {
    if !systemd::is_running(&machine.root) {
        refuse!(
            "--adapt and targets that are no units need systemd, which is not running; `isobench apply` sets fixed parameters"
        );
    }
    match UNIT_FOLDERS
        .iter()
        .map(|folder| Path::new(folder).join(UNIT))
        .find(|path| machine.text(path).is_some_and(|text| !text.starts_with(NOTE)))
    {
        Some(path) => refuse!("{} is masked, or was not written by protect; remove it", path.display()),
        None => Ok(()),
    }
}
