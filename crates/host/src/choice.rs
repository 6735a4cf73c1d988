//! What a user chose of where to measure and by which profile, and what that comes to on this machine.

use std::path::{Path, PathBuf};

use isobench_linux::journal::STATE_DIR;
use isobench_model::extension::{METHOD_VERSION, Origin, Provenance};
use isobench_model::lab_disk::LabDisk;
use isobench_model::profile::{MemoryProfile, Profile};
use isobench_model::units::Bytes;
use isobench_store::profile_changes;
use isobench_telemetry::block::Disk;
use isobench_telemetry::memory::{self, Meminfo};

use crate::{HostError, RequiredResources, Survey, find_disk, find_disks, fitting_memory_profile};

/// An emulated machine with less memory than this is measured with the lab's sizes.
const SMALL_GUEST: Bytes = Bytes::mib(3584);

#[derive(Clone, Debug, Default)]
pub struct DiskChoice {
    pub dir: Option<PathBuf>,
    pub device: Option<String>,
}

impl DiskChoice {
    pub fn survey(&self) -> Survey {
        Survey::take(self.dir.as_deref().unwrap_or(Path::new(STATE_DIR)), self.device.as_deref())
    }

    pub fn named(&self) -> Result<Option<Disk>, HostError> {
        self.device.as_deref().map(find_disk).transpose().map_err(HostError::Refused)
    }

    /// The disk that was named, or all those under the array or mapped device that was.
    pub fn all_named(&self) -> Result<Vec<Disk>, HostError> {
        self.device.as_deref().map_or(Ok(Vec::new()), find_disks).map_err(HostError::Refused)
    }

    /// The disk that was named, or else all disks.
    pub fn disks(&self) -> Result<Vec<Disk>, HostError> {
        Ok(self.named()?.map_or_else(|| Disk::all(Path::new("/")), |disk| vec![disk]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemProfile {
    Off,
    Gib(u32),
}

#[derive(Clone, Debug, Default)]
pub struct ProfileChoice {
    pub quick: bool,
    pub memory: Option<MemProfile>,
    pub margin: Option<f64>,
    pub changes: Option<PathBuf>,
    /// The host's MGLRU stays as it is unless this is false.
    pub keeps_mglru: Option<bool>,
}

impl ProfileChoice {
    pub fn is_given(&self) -> bool {
        self.quick
            || self.keeps_mglru.is_some()
            || self.memory.is_some()
            || self.margin.is_some()
            || self.changes.is_some()
    }

    pub fn in_lab(&self, disk: LabDisk) -> Result<Origin, HostError> {
        let profile = self.profile(None, true)?;
        Ok(Origin {
            provenance: Provenance::Emulated,
            lab_disk: Some(disk),
            host: None,
            method_version: METHOD_VERSION,
            profile,
        })
    }

    pub fn on_host(&self, host: &Survey) -> Result<Origin, HostError> {
        let provenance = host.disk.as_ref().map_or(Provenance::Hardware, Disk::provenance);
        let mut profile = self.profile(Some(host.meminfo.total), provenance == Provenance::Emulated)?;
        if self.keeps_mglru != Some(false) && memory::has_mglru(&host.root) {
            (profile.keeps_mglru, profile.name) = (true, profile.name.with_mglru());
        }
        Ok(Origin {
            provenance,
            lab_disk: None,
            host: host.storage(),
            method_version: METHOD_VERSION,
            profile,
        })
    }

    /// What `tune` would take of this machine, for a disk that has no work directory yet.
    pub fn needs_on(&self, disk: &Disk) -> Result<RequiredResources, HostError> {
        Ok(RequiredResources::of(&self.profile(Some(Meminfo::read()?.total), disk.is_emulated())?))
    }

    fn profile(&self, host_memory: Option<Bytes>, is_emulated: bool) -> Result<Profile, HostError> {
        let memory = host_memory.and_then(|total| match self.memory {
            Some(MemProfile::Gib(gib)) => Some(MemoryProfile::of_machine(gib)),
            Some(MemProfile::Off) => Some(MemoryProfile::of_share(total)),
            None => (!is_emulated || total >= SMALL_GUEST).then(|| fitting_memory_profile(total)),
        });
        let mut profile = Profile::new(memory.is_none(), self.quick);
        profile.memory = memory.unwrap_or(profile.memory);
        if let Some(margin) = self.margin.filter(|margin| *margin != MemoryProfile::STANDARD_MARGIN) {
            profile.memory.protected = profile.memory.share.scaled(1.0 - margin);
            profile.name = profile.name.with(&format!("margin-{margin}"));
        }
        let Some(path) = &self.changes else { return Ok(profile) };
        profile_changes::changed(&profile, path)
            .map_err(|cause| HostError::Profile { path: path.clone(), cause })
    }
}
