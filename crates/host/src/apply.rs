//! Puts parameters in force on a disk, until `restore`.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use isobench_linux::cgroup::Cgroup;
use isobench_linux::iocost::Iocost;
use isobench_linux::journal::{Change, DiskRef, Journal, Owner};
use isobench_linux::udev::{self, Persistence};
use isobench_model::iocost::IocostParams;
use isobench_store as store;
use isobench_telemetry::KernelError;
use isobench_telemetry::block::Disk;
use isobench_telemetry::cgroup::MOUNT_POINT;

use crate::HostError;
use crate::survey::{MULTIPATH, MULTIPATH_CURE, list};

fn root() -> &'static Path {
    Path::new("/")
}

fn iocost_of(disk: &Disk) -> Iocost {
    Iocost::new(Cgroup::at(MOUNT_POINT), disk.number)
}

/// The one disk of that model, or else the only disk there is.
pub fn disk_for(model: &str) -> Result<Disk, HostError> {
    let all = Disk::all(root());
    let alike: Vec<Disk> = all.iter().filter(|disk| disk.model == model.trim()).cloned().collect();
    match (&alike[..], &all[..]) {
        ([only], _) | ([], [only]) => Ok(only.clone()),
        ([], _) => Err(HostError::Refused(format!(
            "no disk here is a {model:?} (there are {}); name one with -D, and add --force",
            list(&all)
        ))),
        _ => Err(HostError::Refused(format!(
            "several disks are of this model ({}); name one with -D",
            list(&alike)
        ))),
    }
}

/// Why iocost cannot control this disk, though it may control the machine's others.
pub fn obstacle(disk: &Disk) -> Option<String> {
    match disk.has_queue() {
        true => None,
        false if disk.is_multipath_head() => Some(format!("{MULTIPATH}; {MULTIPATH_CURE}")),
        false => Some("it has no queue for iocost to attach to".to_owned()),
    }
}

/// Fails if [`put_in_force`], or with `to_persist` [`persist`], could not work. It changes nothing.
pub fn check(disk: &Disk, to_persist: bool) -> Result<(), HostError> {
    let reason = if let Some(obstacle) = obstacle(disk) {
        format!("cannot apply to {disk}: {obstacle}")
    } else if !iocost_of(disk).is_supported() {
        format!("iocost is not available for {disk}; `isobench doctor` says why")
    } else if to_persist && !udev::is_running(root()) {
        "--persist needs udev, which is not running; run `isobench apply` at each boot instead".to_owned()
    } else if to_persist && disk.identity.is_none() {
        format!(
            "{disk} has no serial number or WWID to know it by after a reboot; give it one, or leave --persist out"
        )
    } else {
        return Ok(());
    };
    Err(HostError::Refused(reason))
}

/// The kernel keeps two decimals, as the text does.
fn is_shown_as(params: &IocostParams, shown: &IocostParams) -> bool {
    (shown.model, shown.qos.to_string()) == (params.model, params.qos.to_string())
}

/// Whether [`put_in_force`], and with `to_persist` [`persist`], would leave everything as it is.
pub fn is_applied(disk: &Disk, params: &IocostParams, to_persist: bool) -> bool {
    let active = iocost_of(disk).state().ok().and_then(|state| state.active());
    active.is_some_and(|shown| is_shown_as(params, &shown)) && (!to_persist || is_persisted(disk, params))
}

fn is_persisted(disk: &Disk, params: &IocostParams) -> bool {
    let Some(identity) = &disk.identity else { return false };
    let is_installed =
        |file: &Persistence| fs::read_to_string(&file.path).is_ok_and(|text| text == file.text);
    let rule = Persistence::rule(identity, params);
    if rule.path.exists() {
        return is_installed(&rule);
    }
    Persistence::hwdb(root(), disk, identity, params).is_some_and(|entry| {
        is_installed(&entry) && entry.hwdb_key.as_deref().is_some_and(udev::hwdb_answers)
    })
}

/// Returns the parameters as the kernel shows them afterwards.
pub fn put_in_force(
    journal: &Journal,
    disk: &Disk,
    params: &IocostParams,
) -> Result<IocostParams, HostError> {
    let iocost = iocost_of(disk);
    let found = iocost.state()?;
    let entry =
        Change::Iocost { disk: DiskRef::of(disk), found: Box::new(found.clone()), applied: Some(*params) };
    journal.record(Owner::Apply, &[entry])?;
    let shown = iocost.enable(params).and_then(|()| iocost.state()).map(|state| state.active());
    match shown {
        Ok(Some(shown)) if is_shown_as(params, &shown) => Ok(shown),
        _ => {
            iocost.restore(&found)?;
            let shown =
                shown?.map_or("iocost off".to_owned(), |shown| format!("{} {}", shown.model, shown.qos));
            Err(HostError::Refused(format!(
                "the kernel shows {shown} instead, so the old settings were put back"
            )))
        }
    }
}

/// The file by which an earlier `--persist` sets this disk's parameters.
pub fn persisted(disk: &Disk) -> Option<PathBuf> {
    Persistence::paths(disk.identity.as_ref()?).into_iter().find(|path| path.exists())
}

/// Returns the file that it wrote.
pub fn persist(journal: &Journal, disk: &Disk, params: &IocostParams) -> Result<PathBuf, HostError> {
    let identity =
        disk.identity.as_ref().ok_or_else(|| HostError::Refused(format!("{disk} has no identity")))?;
    let [rule_path, _] = Persistence::paths(identity);
    // An earlier rule would have the last word over any hwdb entry, so it is replaced in kind.
    if let Some(entry) = Persistence::hwdb(root(), disk, identity, params).filter(|_| !rule_path.exists()) {
        journal
            .record(Owner::Apply, &[Change::HwdbIndex { existed: Path::new(udev::HWDB_INDEX).exists() }])?;
        install(journal, &entry)?;
        if udev::compile_hwdb(root()).is_ok() && entry.hwdb_key.as_deref().is_some_and(udev::hwdb_answers) {
            return Ok(settle(entry));
        }
    }
    let rule = Persistence::rule(identity, params);
    install(journal, &rule)?;
    Ok(settle(rule))
}

fn install(journal: &Journal, persistence: &Persistence) -> Result<(), HostError> {
    let path = &persistence.path;
    let folder = path.parent().unwrap_or(path);
    let new_folder = (!folder.exists()).then(|| Change::Folder { path: folder.to_owned() });
    journal.record(
        Owner::Apply,
        &new_folder.into_iter().chain([Change::File { path: path.clone() }]).collect::<Vec<_>>(),
    )?;
    let made = DirBuilder::new().mode(0o755).recursive(true).create(folder);
    made.map_err(|cause| KernelError::call(format!("create {}", folder.display()), cause))?;
    Ok(store::replace_unfollowed(path, |out| out.write_all(persistence.text.as_bytes()))?)
}

fn settle(persistence: Persistence) -> PathBuf {
    rustix::fs::sync();
    udev::reload();
    persistence.path
}

/// Undoes a run that was cut off, then every `apply`. Returns a line for each thing put back.
pub fn restore(journal: &Journal) -> Result<Vec<String>, HostError> {
    let (of_run, of_apply) = (journal.undo(Owner::Run), journal.undo(Owner::Apply));
    if udev::is_running(root()) {
        udev::reload();
    }
    Ok([of_run?, of_apply?].concat())
}
