//! Where the rig works.

use std::path::PathBuf;

use isobench_model::rig::RequiredFeatures;
use isobench_model::units::Bytes;
use isobench_telemetry::block::DeviceNumber;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Site {
    /// The folder for the workloads' files.
    pub scratch: PathBuf,
    /// The lab has no host site, since there the whole machine is ours.
    pub host: Option<HostSite>,
}

/// What the command has found and prepared on a host.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HostSite {
    pub disk: DeviceNumber,
    /// Whether the rig starts in a scope that systemd has delegated to it.
    pub systemd: bool,
    /// Swap on the disk under test that the kernel fills before any other.
    pub swap: Bytes,
    pub features: RequiredFeatures,
    /// The share of the filesystem that was in use before the run.
    pub fill: f64,
    pub is_trimmed: bool,
}
