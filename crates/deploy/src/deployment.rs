//! What a machine is meant to have. The names of the fields are those of the stored file.

use std::path::PathBuf;

use isobench_linux::journal::DiskRef;
use isobench_linux::systemd::UNIT_FOLDERS;
use isobench_linux::udev::rule::Selector;
use isobench_model::control::IoControl;
use isobench_model::iocost::{Model, Setting};
use isobench_model::recipe::{Recipe, USUAL_DEPTH};
use isobench_model::units::{Bytes, Seconds};
use isobench_model::volume::Volume;
use isobench_telemetry::block::Disk;
use serde::{Deserialize, Serialize};

use crate::units::{Request, UnitSettings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub disks: Vec<DiskPolicy>,
    /// Only `protect` sets units up, so `apply` leaves this empty.
    pub protection: Option<Protection>,
    pub weighs_pods: bool,
    /// The absent disks that an earlier command set up, and that are to be forgotten.
    #[serde(skip)]
    pub forgotten: Vec<DiskRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskPolicy {
    pub disk: DiskName,
    pub control: Control,
    pub source: Source,
    /// Only `protect` sets the disk's queue, so `apply` leaves this empty.
    pub queue: Option<Recipe>,
    pub lifetime: Lifetime,
    /// Whether this was read back from a rule of `protect -o`.
    #[serde(skip)]
    pub is_exported: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiskName {
    Here(DiskRef),
    /// The disks of other machines that an exported rule matches.
    #[serde(skip)]
    Elsewhere(Selector),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    Iocost(Setting),
    /// iocost, with a model that the governor keeps.
    Adaptive(Adaptive),
    /// io.max, io.latency, BFQ or none, which are set on the units.
    Other(IoControl),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Adaptive {
    /// The model that holds until the disk has shown another.
    pub start: Option<Model>,
    /// The mean latency that the user asked for.
    pub target: Option<Seconds>,
}

/// Where a disk's parameters come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub solution: String,
    /// `status` shows this text.
    pub text: String,
    /// The caps that the parameters were worked out from.
    pub volume: Option<Volume>,
    /// The disk's [`Recipe::write_bound`] follows from this.
    pub write_bound: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protection {
    pub request: Request,
    /// The settings that the request came to on this machine. Each slice stands before its units.
    pub units: Vec<UnitSettings>,
    /// The most pages that dm-crypt may have on their way to swap.
    pub swap_bios: Option<u64>,
    pub lifetime: Lifetime,
    /// The disks on which the services had their data when this was set up.
    #[serde(default)]
    pub uses: Vec<DiskUse>,
    /// The file that the daemon runs from, if one is needed.
    #[serde(default)]
    pub program: Option<PathBuf>,
    /// Whether this was read back from drop-ins, which do not hold all of it.
    #[serde(skip)]
    pub is_read_back: bool,
    /// Whether those drop-ins are from `protect -o`.
    #[serde(skip)]
    pub is_exported: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskUse {
    pub unit: String,
    pub disk: DiskRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lifetime {
    ThisBoot,
    Persistent,
    /// The settings are only written as files, for other machines.
    Exported,
}

impl Lifetime {
    pub(crate) fn unit_folder(self) -> &'static str {
        UNIT_FOLDERS[usize::from(self == Self::ThisBoot)]
    }
}

impl Control {
    pub fn setting(self) -> Option<Setting> {
        if let Self::Iocost(setting) = self { Some(setting) } else { None }
    }

    pub fn adaptive(self) -> Option<Adaptive> {
        if let Self::Adaptive(adaptive) = self { Some(adaptive) } else { None }
    }

    pub fn is_iocost(self) -> bool {
        !matches!(self, Self::Other(_))
    }

    pub(crate) fn scheduler(self) -> &'static str {
        if let Self::Other(control) = self { control.scheduler() } else { IoControl::None.scheduler() }
    }
}

impl From<IoControl> for Control {
    fn from(control: IoControl) -> Self {
        control.iocost_setting().map_or(Self::Other(control), Self::Iocost)
    }
}

impl Protection {
    pub(crate) fn new(request: Request, units: Vec<UnitSettings>, lifetime: Lifetime) -> Self {
        Self {
            request,
            units,
            swap_bios: None,
            lifetime,
            uses: Vec::new(),
            program: None,
            is_read_back: false,
            is_exported: false,
        }
    }
}

impl DiskPolicy {
    pub fn known_as(&self) -> Option<&DiskRef> {
        if let DiskName::Here(known) = &self.disk { Some(known) } else { None }
    }

    /// udev applies an exported rule at each boot, although nothing of ours is stored for it.
    pub fn outlasts_boot(&self) -> bool {
        self.lifetime == Lifetime::Persistent || self.is_exported
    }

    /// The short queue that a slow disk gets. A governed disk whose speed is not known may turn out to be slow.
    pub(crate) fn queue_depth(&self) -> Option<u64> {
        match self.control.adaptive().map(|adaptive| adaptive.start) {
            Some(None) => Some(USUAL_DEPTH),
            Some(Some(model)) => Recipe::splitting(model, None).queue_depth.and(Some(USUAL_DEPTH)),
            None => self.queue?.queue_depth,
        }
    }

    /// The disk that this policy is for, if it is among `disks`.
    pub fn disk_in<'a>(&self, disks: &'a [Disk]) -> Option<&'a Disk> {
        self.known_as()?.find_in(disks, true)
    }
}

impl Deployment {
    pub fn policy_for(&self, disk: &Disk, disks: &[Disk]) -> Option<&DiskPolicy> {
        self.disks
            .iter()
            .rfind(|policy| policy.disk_in(disks).is_some_and(|found| found.number == disk.number))
    }

    /// Takes in what a later command deployed. A disk or the units that it does not name keep what they have.
    pub(crate) fn update(&mut self, later: &Self, disks: &[Disk]) {
        self.disks.retain(|kept| kept.known_as().is_none_or(|known| !later.forgotten.contains(known)));
        for policy in &later.disks {
            let present = policy.disk_in(disks).and_then(|disk| self.policy_for(disk, disks));
            let earlier = present.or(self.disks.iter().find(|kept| kept.disk == policy.disk)).cloned();
            self.disks.retain(|kept| Some(kept) != earlier.as_ref());
            self.disks.push(DiskPolicy { queue: policy.queue.or_else(|| earlier?.queue), ..policy.clone() });
        }
        self.protection = later.protection.clone().or(self.protection.take());
        self.weighs_pods |= later.weighs_pods;
    }

    /// The parts that come back after a boot.
    pub(crate) fn persistent(&self) -> Self {
        Self {
            disks: self
                .disks
                .iter()
                .filter(|policy| policy.lifetime == Lifetime::Persistent)
                .cloned()
                .collect(),
            protection: self
                .protection
                .clone()
                .filter(|protection| protection.lifetime == Lifetime::Persistent),
            weighs_pods: false,
            forgotten: self.forgotten.clone(),
        }
    }
}
