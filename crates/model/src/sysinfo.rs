//! The machine and its settings, as each job stores them.

mod drive;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::drive::{Drive, Likeness, UdevNames};
use crate::environment::Environment;
use crate::iocost::IocostState;
use crate::parse::BadValue;
use crate::service::HashdParams;
use crate::units::Bytes;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sysinfo {
    pub bench_version: String,
    pub sysreqs: Vec<Requirement>,
    pub sysreqs_missed: Missed,
    pub sysreqs_report: Option<SystemReport>,
    pub iocost: IocostState,
    pub hashd: Option<HashdParams>,
    pub mem: MemorySizes,
    pub swappiness: u32,
    pub zswap_enabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SystemReport {
    pub satisfied: Vec<Requirement>,
    pub missed: Missed,
    pub kernel_version: String,
    pub agent_version: String,
    pub hashd_version: String,
    pub nr_cpus: u32,
    pub total_memory: Bytes,
    pub total_swap: Bytes,
    pub scr_dev: String,
    pub scr_devnr: (u32, u32),
    pub scr_dev_model: String,
    pub scr_dev_fwrev: String,
    pub scr_dev_size: Bytes,
    pub scr_dev_iosched: String,
    pub enforce: Enforce,
    /// Only isobench records udev's names, and only for a drive that has a model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scr_dev_udev: Option<UdevNames>,
    /// See [`Drive::fingerprint`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scr_dev_fingerprint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Environment>,
}

impl SystemReport {
    pub fn page_size(&self) -> Bytes {
        self.environment.as_ref().map_or(Environment::USUAL_PAGE_SIZE, |environment| environment.page_size)
    }

    pub fn drive(&self) -> Drive {
        Drive {
            device: self.scr_dev.clone(),
            sysfs_model: self.scr_dev_model.clone(),
            sysfs_firmware: self.scr_dev_fwrev.clone(),
            size: self.scr_dev_size,
            udev: self.scr_dev_udev.clone(),
            fingerprint: self.scr_dev_fingerprint.clone(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemorySizes {
    /// The memory profile, in GiB.
    #[serde(with = "crate::absent")]
    pub profile: Option<u32>,
    #[serde(with = "crate::absent")]
    pub avail: Option<Bytes>,
    pub share: Bytes,
    pub target: Bytes,
}

/// The reasons for each requirement that is not met.
pub type Missed = BTreeMap<Requirement, Vec<String>>;

/// Every requirement that resctl-bench knows. isobench has no use for its outside programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Requirement {
    Controllers,
    Freezer,
    MemCgRecursiveProt,
    MemShadowInodeProt,
    IoCost,
    IoCostVer,
    NoOtherIoControllers,
    AnonBalance,
    Btrfs,
    BtrfsAsyncDiscard,
    NoCompositeStorage,
    IoSched,
    NoWbt,
    SwapOnScratch,
    Swap,
    Oomd,
    NoSysOomd,
    HostCriticalServices,
    DepsBase,
    DepsIoCostCoefGen,
    DepsSide,
    DepsLinuxBuild,
}

/// Which settings a job may change. The rest stay as they were found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforce {
    pub crit_mem_prot: bool,
    pub cpu: bool,
    pub mem: bool,
    pub io: bool,
    pub fs: bool,
    pub oomd: bool,
}

impl Enforce {
    pub const EVERYTHING: Self =
        Self { crit_mem_prot: true, cpu: true, mem: true, io: true, fs: true, oomd: true };
    /// `passive=all`.
    pub const ONLY_CRITICAL: Self =
        Self { crit_mem_prot: true, cpu: false, mem: false, io: false, fs: false, oomd: false };

    /// Parses the value of `passive=`: words joined by `/`, applied in order.
    pub fn from_passive(text: &str) -> Result<Self, BadValue> {
        let mut enforce = Self::EVERYTHING;
        for word in text.split('/') {
            match word {
                "cpu" => enforce.cpu = false,
                "mem" => enforce.mem = false,
                "io" => enforce.io = false,
                "fs" => enforce.fs = false,
                "oomd" => enforce.oomd = false,
                "all" => enforce = Self { crit_mem_prot: enforce.crit_mem_prot, ..Self::ONLY_CRITICAL },
                "ALL" => enforce = Self::default(),
                "none" => enforce = Self::EVERYTHING,
                _ => return Err(BadValue::new(word, "one of cpu, mem, io, fs, oomd, all, ALL or none")),
            }
        }
        Ok(enforce)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passive_words_apply_in_order() {
        assert_eq!(Enforce::from_passive("ALL/none/io"), Ok(Enforce { io: false, ..Enforce::EVERYTHING }));
        assert_eq!(Enforce::from_passive("all"), Ok(Enforce::ONLY_CRITICAL));
        assert_eq!(Enforce::from_passive("ALL/all"), Ok(Enforce::default()));
        assert!(Enforce::from_passive("disk").is_err());
    }
}
