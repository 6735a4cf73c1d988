//! Puts parameters in force on a disk, until `restore`.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use isobench_linux::cgroup::Cgroup;
use isobench_linux::iocost::{DEBUG_STATS, Iocost};
use isobench_linux::journal::{Change, DiskRef, Journal, Owner};
use isobench_linux::udev::{self, Persistence};
use isobench_linux::{pods, settings};
use isobench_model::iocost::{IocostState, Setting};
use isobench_model::recipe::Recipe;
use isobench_model::volume::Volume;
use isobench_store as store;
use isobench_telemetry::block::{Disk, Identity};
use isobench_telemetry::cgroup::MOUNT_POINT;
use isobench_telemetry::{KernelError, pseudo_file};

use crate::survey::{MULTIPATH, MULTIPATH_CURE, list};
use crate::{HostError, vrate};

pub(crate) fn root() -> &'static Path {
    Path::new("/")
}

pub(crate) fn iocost_of(disk: &Disk) -> Iocost {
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

/// For parameters that do not say which disk they are for.
pub fn only_disk() -> Result<Disk, HostError> {
    let mut all = Disk::all(root());
    all.retain(|disk| disk.size.0 > 0);
    let numbered: Vec<String> = all.iter().map(|disk| format!("{disk}, which is {}", disk.number)).collect();
    <[Disk; 1]>::try_from(all).map(|[only]| only).map_err(|all| {
        let choice = if all.is_empty() { "no disk".to_owned() } else { numbered.join("; ") };
        HostError::Refused(format!("name the disk with -D; this machine has {choice}"))
    })
}

/// Why iocost cannot control this disk, though it may control the machine's others.
pub fn obstacle(disk: &Disk) -> Option<String> {
    match disk.has_queue() {
        true if disk.is_multipath_path() => {
            Some("it is one path of a multipath device, whose IO bypasses iocost here".to_owned())
        }
        true => None,
        false if disk.is_multipath_head() => Some(format!("{MULTIPATH}; {MULTIPATH_CURE}")),
        false => Some("it has no queue for iocost to attach to".to_owned()),
    }
}

/// Fails if an [`Assignment`] to this disk could not be carried out. It changes nothing.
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

/// What one disk is to get.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub disk: Disk,
    pub setting: Setting,
    /// Where it comes from, as `status` will say.
    pub source: String,
    /// The caps that the setting was worked out from, if any.
    pub volume: Option<Volume>,
    /// What `protect` sets beside it.
    pub recipe: Recipe,
}

impl Assignment {
    pub fn new(disk: Disk, setting: Setting, source: String) -> Self {
        Self { disk, setting, source, volume: None, recipe: Recipe::of(&setting) }
    }

    pub fn of_volume(disk: Disk, volume: Volume, has_background: bool) -> Self {
        let (params, recipe) = volume.set_up(has_background);
        Self {
            disk,
            setting: Setting::User(params),
            source: volume.to_string(),
            volume: Some(volume),
            recipe,
        }
    }

    /// Whether [`Self::carry_out`] would leave everything as it is.
    pub fn is_done(&self, to_persist: bool) -> bool {
        self.is_in_force() && (!to_persist || self.is_persisted())
    }

    pub fn is_in_force(&self) -> bool {
        state_of(&self.disk).is_some_and(|state| state.has(&self.setting) && state.stray_vrate().is_none())
    }

    fn hwdb_entry(&self, identity: &Identity) -> Option<Persistence> {
        // systemd's helper knows only six values of the model.
        let Setting::User(params) = &self.setting else { return None };
        Persistence::hwdb(root(), &self.disk, identity, params)
    }

    fn is_persisted(&self) -> bool {
        let Some(identity) = &self.disk.identity else { return false };
        let rule = Persistence::rule(identity, &self.setting);
        if rule.path.exists() {
            return holds(&rule.path, &rule.text);
        }
        self.hwdb_entry(identity).is_some_and(|entry| {
            holds(&entry.path, &entry.text) && entry.hwdb_key.as_deref().is_some_and(udev::hwdb_answers)
        })
    }

    pub fn carry_out(&self, journal: &Journal, to_persist: bool) -> Result<(), HostError> {
        self.put_in_force(journal)?;
        if to_persist {
            self.persist(journal)?;
            settle_udev();
        }
        Ok(())
    }

    fn put_in_force(&self, journal: &Journal) -> Result<(), HostError> {
        let iocost = iocost_of(&self.disk);
        let (found, disk, source) = (iocost.state()?, DiskRef::of(&self.disk), Some(self.source.clone()));
        let (applied, volume) = (Some(self.setting), self.volume);
        journal.record(
            Owner::Apply,
            &[Change::Iocost { disk, found: Box::new(found.clone()), applied, source, volume }],
        )?;
        let outcome = iocost.set(&self.setting).map_err(HostError::from).and_then(|()| {
            vrate::bring_within(journal, &iocost, &self.disk, &self.setting)?;
            let state = iocost.state()?;
            let shown = match (state.active(), state.stray_vrate()) {
                (None, _) => "iocost off".to_owned(),
                (Some(shown), _) if !state.has(&self.setting) => format!("{} {}", shown.model, shown.qos),
                (_, Some(vrate)) => format!("a vrate of {vrate}%"),
                (_, None) => return Ok(()),
            };
            Err(HostError::Refused(format!(
                "the kernel shows {shown} instead, so the old settings were put back"
            )))
        });
        if outcome.is_err() {
            iocost.restore(&found)?;
        }
        outcome
    }

    fn persist(&self, journal: &Journal) -> Result<(), HostError> {
        let identity = self
            .disk
            .identity
            .as_ref()
            .ok_or_else(|| HostError::Refused(format!("{} has no identity", self.disk)))?;
        let rule = Persistence::rule(identity, &self.setting);
        // An earlier rule would have the last word over any hwdb entry, so it is replaced in kind.
        if let Some(entry) = self.hwdb_entry(identity).filter(|_| !rule.path.exists()) {
            journal.record(
                Owner::Apply,
                &[Change::HwdbIndex { existed: Path::new(udev::HWDB_INDEX).exists() }],
            )?;
            install(journal, &entry.path, &entry.text)?;
            if udev::compile_hwdb(root()).is_ok() && entry.hwdb_key.as_deref().is_some_and(udev::hwdb_answers)
            {
                return Ok(());
            }
        }
        install(journal, &rule.path, &rule.text)
    }
}

/// `None` where the kernel has no iocost.
pub fn state_of(disk: &Disk) -> Option<IocostState> {
    iocost_of(disk).state().ok()
}

/// The file by which an earlier `--persist` sets this disk's parameters.
pub fn persisted(disk: &Disk) -> Option<PathBuf> {
    Persistence::paths(disk.identity.as_ref()?).into_iter().find(|path| path.exists())
}

pub(crate) fn holds(path: &Path, text: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|present| present == text)
}

pub(crate) fn install(journal: &Journal, path: &Path, text: &str) -> Result<(), HostError> {
    let folder = path.parent().unwrap_or(path);
    let new_folder = (!folder.exists()).then(|| Change::Folder { path: folder.to_owned() });
    let entries: Vec<_> = new_folder.into_iter().chain([Change::File { path: path.to_owned() }]).collect();
    journal.record(Owner::Apply, &entries)?;
    write_with_folders(path, text)
}

pub(crate) fn write_with_folders(path: &Path, text: &str) -> Result<(), HostError> {
    let folder = path.parent().unwrap_or(path);
    let made = DirBuilder::new().mode(0o755).recursive(true).create(folder);
    made.map_err(|cause| KernelError::call(format!("create {}", folder.display()), cause))?;
    Ok(store::replace_unfollowed(path, |out| out.write_all(text.as_bytes()))?)
}

pub(crate) fn settle_udev() {
    rustix::fs::sync();
    udev::reload();
}

/// Has the kernel show how long each cgroup waits for iocost.
pub(crate) fn show_waits(journal: &Journal) -> Result<(), HostError> {
    set_parameter(journal, DEBUG_STATS, "Y")
}

/// Sets a kernel module's parameter until `restore`.
pub(crate) fn set_parameter(journal: &Journal, path: &str, value: &str) -> Result<(), HostError> {
    let (found, applied) = (pseudo_file::read(path)?, Some(value.to_owned()));
    journal.record(Owner::Apply, &[Change::Setting { path: path.into(), found, applied }])?;
    Ok(settings::write(path, value)?)
}

pub(crate) fn hides_waits() -> bool {
    pseudo_file::read(DEBUG_STATS).is_ok_and(|value| value != "Y")
}

pub fn has_pods() -> bool {
    pods::top(&Cgroup::at(MOUNT_POINT)).is_some()
}

/// Gives Kubernetes' QoS classes their IO weights. Returns whether any lacked its own. Without a journal, it only looks.
pub fn weigh_pods(journal: Option<&Journal>) -> Result<bool, HostError> {
    let cgroups = Cgroup::at(MOUNT_POINT);
    let is_due = !pods::unweighted(&cgroups).is_empty();
    let Some(journal) = journal else { return Ok(is_due) };
    // A container may have that file only to read.
    if hides_waits() && rustix::fs::access(DEBUG_STATS, rustix::fs::Access::WRITE_OK).is_ok() {
        show_waits(journal)?;
    }
    if is_due && !Journal::applied(root())?.contains(&(Change::PodWeights, true)) {
        journal.record(Owner::Apply, &[Change::PodWeights])?;
    }
    pods::weigh(&cgroups)?;
    Ok(is_due)
}

/// Undoes a run that was cut off, then every `apply`. Returns a line for each thing put back.
pub fn restore(journal: &Journal) -> Result<Vec<String>, HostError> {
    let (of_run, of_apply) = (journal.undo(Owner::Run), journal.undo(Owner::Apply));
    if udev::is_running(root()) {
        udev::reload();
    }
    Ok([of_run?, of_apply?].concat())
}
