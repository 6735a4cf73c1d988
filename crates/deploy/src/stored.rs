//! The file that records a machine's deployment, and what stands in for it where there is none.

use std::path::{Path, PathBuf};

use isobench_linux::journal::{self, Change, DiskRef, JournalError, STATE_DIR};
use isobench_linux::private;
use isobench_linux::systemd::{DropIn, UNIT_FOLDERS};
use isobench_linux::udev::rule::WANTED;
use isobench_model::imported::Form;
use isobench_model::iocost::{IocostState, Setting};
use isobench_model::scenario::Weights;
use isobench_store::{self as store, FileError};
use isobench_telemetry::block::{Disk, udev};
use isobench_telemetry::iocost;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::candidate::AUTO_SOURCE;
use crate::deployment::{Control, Deployment, DiskName, DiskPolicy, Lifetime, Protection, Source};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::units::{EXPORT_NOTE, Request, UnitSettings};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stored {
    format_version: u32,
    /// `now` holds only in this boot.
    boot_id: String,
    now: Deployment,
    at_boot: Deployment,
}

#[derive(Deserialize)]
struct Head {
    format_version: u32,
}

impl Stored {
    pub fn path() -> PathBuf {
        Path::new(STATE_DIR).join("deployment.json")
    }

    pub fn load(machine: &Machine) -> Result<Self> {
        let (path, boot_id) =
            (machine.path(Self::path()), journal::boot_id(&machine.root).unwrap_or_default());
        if !private::exists(&path).map_err(|cause| JournalError::Unusable { path: path.clone(), cause })? {
            return Ok(Self::from_journal(machine, boot_id));
        }
        let cure = "remove it, then run the same `isobench protect` or `isobench apply` again";
        let stored: Self = parse(&path, &store::read_text(&path)?, cure)?;
        Ok(if stored.boot_id == boot_id {
            stored
        } else {
            Self { boot_id, now: stored.at_boot.clone(), ..stored }
        })
    }

    /// Up to release 4afea9f, only the undo journal told which parameters a disk was given.
    fn from_journal(machine: &Machine, boot_id: String) -> Self {
        let mut stored = Self { format_version: FORMAT_VERSION, boot_id, ..Self::default() };
        for (change, same_boot) in &machine.journal {
            let Change::Iocost { disk, applied: Some(setting), source, .. } = change else { continue };
            let Some(disk) = disk.find_in(&machine.disks, *same_boot) else { continue };
            let lifetime = match machine.persisted_by(disk) {
                Some(_) => Lifetime::Persistent,
                None if *same_boot => Lifetime::ThisBoot,
                None => continue,
            };
            let disks =
                vec![bare_policy(disk, *setting, source.as_deref().unwrap_or("`isobench apply`"), lifetime)];
            stored.update(&Deployment { disks, ..Deployment::default() }, &machine.disks);
        }
        stored
    }

    pub fn update(&mut self, later: &Deployment, disks: &[Disk]) {
        self.now.update(later, disks);
        self.at_boot.update(&later.persistent(), disks);
    }
}

/// What the daemon needs to know on a machine that got its files from `protect -o`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Exported {
    format_version: u32,
    protection: Protection,
}

impl Exported {
    pub const PATH: &str = "/etc/isobench/protection.json";

    pub fn text(protection: &Protection) -> Option<String> {
        let exported = Self { format_version: FORMAT_VERSION, protection: protection.clone() };
        serde_json::to_string_pretty(&exported).ok().map(|text| text + "\n")
    }

    fn load(machine: &Machine) -> Result<Option<Protection>> {
        let path = machine.path(Self::PATH);
        let text = path.exists().then(|| store::read_text(&path)).transpose()?;
        let exported: Option<Self> =
            text.map(|text| parse(&path, &text, "export it again with `isobench protect -o`")).transpose()?;
        Ok(exported.map(|exported| exported.protection))
    }
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str, cure: &str) -> Result<T> {
    match (serde_json::from_str(text), serde_json::from_str(text)) {
        (_, Ok(Head { format_version: version })) if version > FORMAT_VERSION => {
            Err(FileError::NewerFormat { path: path.to_owned(), version }.into())
        }
        (Ok(content), _) => Ok(content),
        (Err(error), _) => refuse!("{} is damaged ({}); {cure}", path.display(), store::brief(&error)),
    }
}

fn bare_policy(disk: &Disk, setting: Setting, text: &str, lifetime: Lifetime) -> DiskPolicy {
    let (disk, source) =
        (DiskName::Here(DiskRef::of(disk)), Source { text: text.to_owned(), ..Source::default() });
    DiskPolicy { disk, control: Control::Iocost(setting), source, queue: None, lifetime, is_exported: false }
}

impl Machine {
    /// What the machine is meant to have now. The files of `protect -o` and of release 4afea9f have no record, so their
    /// parameters and weights are read back from them.
    pub fn deployment(&self) -> Result<Deployment> {
        let mut deployment = Stored::load(self)?.now;
        for disk in &self.disks {
            if deployment.policy_for(disk, &self.disks).is_none() {
                deployment.disks.extend(self.exported_policy(disk));
            }
        }
        if deployment.protection.is_none() {
            let in_drop_ins = self.protection_in_drop_ins();
            deployment.protection = match Exported::load(self)? {
                Some(mut exported) => {
                    exported.units.retain(|unit| !unit.path.is_unit());
                    exported.units.extend(in_drop_ins.into_iter().flat_map(|protection| protection.units));
                    Some(Protection {
                        lifetime: Lifetime::Persistent,
                        is_read_back: true,
                        is_exported: true,
                        ..exported
                    })
                }
                None => in_drop_ins,
            };
        }
        Ok(deployment)
    }

    fn exported_policy(&self, disk: &Disk) -> Option<DiskPolicy> {
        let wanted = udev::properties(&self.root, disk).remove(WANTED)?;
        let ((model, qos), number) = (wanted.split_once(';')?, disk.number);
        let setting =
            iocost::parse(&format!("{number} {model}"), &format!("{number} {qos}"), number).setting()?;
        Some(DiskPolicy {
            is_exported: true,
            ..bare_policy(disk, setting, "a udev rule from `isobench protect -o`", Lifetime::ThisBoot)
        })
    }

    /// A drop-in does not say which slice its unit is in, so a unit that does not run is taken to be in the usual one.
    fn protection_in_drop_ins(&self) -> Option<Protection> {
        let first = self.drop_ins.first()?;
        let running = self.running_units();
        let read = |drop_in: &DropIn| {
            let path = running.get(&drop_in.unit).unwrap_or(&drop_in.unit).parse().ok()?;
            let weight = |key| drop_in.value(key)?.parse().ok();
            let weights = weight("IOWeight").zip(weight("CPUWeight")).map(|(io, cpu)| Weights { io, cpu });
            let memory_low = drop_in.value("MemoryLow").and_then(|text| text.parse().ok());
            Some(UnitSettings { weights, memory_low, ..UnitSettings::new(path) })
        };
        let mut units: Vec<UnitSettings> = self.drop_ins.iter().filter_map(read).collect();
        units.sort_by(|one, other| one.path.cmp(&other.path));
        let lifetime = if first.path.starts_with(self.path(UNIT_FOLDERS[0])) {
            Lifetime::Persistent
        } else {
            Lifetime::ThisBoot
        };
        let protection = Protection::new(Request::behind(&units), units, lifetime);
        Some(Protection {
            is_read_back: true,
            is_exported: first.text.starts_with(EXPORT_NOTE),
            ..protection
        })
    }

    /// Where the parameters in force come from. There are none while iocost is off.
    pub fn source_of(&self, disk: &Disk, state: &IocostState, deployed: &Deployment) -> Option<Source> {
        let from_hwdb = || {
            let properties = udev::properties(&self.root, disk);
            let text: String = properties
                .iter()
                .filter(|(name, _)| name.starts_with("IOCOST_"))
                .map(|(name, value)| format!("{name}={value}\n"))
                .collect();
            let solutions = Form::Hwdb.read(&text).ok()?.pop()?.solutions;
            // Reading an entry lengthens its period, which systemd's helper does not.
            let in_force = Setting::User(state.active()?.with_safe_period()).lines();
            let (name, _) =
                solutions.iter().find(|(_, params)| Setting::User(*params).lines() == in_force)?;
            Some(format!("the {name} solution of systemd's hwdb"))
        };
        let is_met = |policy: &&DiskPolicy| {
            policy.control.adaptive().is_some()
                || policy.control.setting().is_some_and(|setting| state.has(&setting))
        };
        let text = match (state.setting()?, deployed.policy_for(disk, &self.disks).filter(is_met)) {
            (Setting::Auto, _) => AUTO_SOURCE.to_owned(),
            (_, Some(policy)) => return Some(policy.source.clone()),
            (_, None) => from_hwdb().unwrap_or_else(|| "an unknown source, such as a script".to_owned()),
        };
        Some(Source { text, ..Source::default() })
    }
}
