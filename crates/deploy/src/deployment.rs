//! What a machine is meant to have. The names of the fields are those of the stored file.

use isobench_linux::journal::DiskRef;
use isobench_linux::udev::rule::Selector;
use isobench_model::control::IoControl;
use isobench_model::iocost::Setting;
use isobench_model::recipe::Recipe;
use isobench_model::units::Bytes;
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiskPolicy {
    pub disk: DiskName,
    pub control: Control,
    pub source: Source,
    /// Only `protect` sets the disk's queue, so `apply` leaves this empty.
    pub queue: Option<Recipe>,
    pub lifetime: Lifetime,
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
    /// io.max, io.latency, BFQ or none, which are set on the units.
    Other(IoControl),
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lifetime {
    ThisBoot,
    Persistent,
    /// The settings are only written as files, for other machines.
    Exported,
}

impl Control {
    pub fn setting(self) -> Option<Setting> {
        if let Self::Iocost(setting) = self { Some(setting) } else { None }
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

impl DiskPolicy {
    /// The disk that this policy is for, if it is among `disks`.
    pub fn disk_in<'a>(&self, disks: &'a [Disk]) -> Option<&'a Disk> {
        if let DiskName::Here(known) = &self.disk { known.find_in(disks, true) } else { None }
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
        for policy in &later.disks {
            let earlier = policy.disk_in(disks).and_then(|disk| self.policy_for(disk, disks)).cloned();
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
        }
    }
}
