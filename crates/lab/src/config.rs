//! The shape of a guest.

use std::fmt;
use std::str::FromStr;

use isobench_model::lab_disk::LabDisk;
use isobench_model::units::Bytes;

use crate::LabError;

/// Less than this cannot hold the unpacked kernel and the initramfs.
const MIN_MEMORY: Bytes = Bytes::mib(128);
/// What btrfs needs beside the swap file.
const MIN_FREE_DISK: Bytes = Bytes::mib(256);

/// How QEMU runs the guest's CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Accel {
    /// KVM is used if a trial boot succeeds, and TCG otherwise.
    #[default]
    Auto,
    /// Emulation, which works anywhere.
    Tcg,
    Kvm,
}

impl FromStr for Accel {
    type Err = LabError;

    fn from_str(text: &str) -> Result<Self, LabError> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "tcg" => Ok(Self::Tcg),
            "kvm" => Ok(Self::Kvm),
            _ => Err(LabError::UnknownAccel(text.to_owned())),
        }
    }
}

impl fmt::Display for Accel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Tcg => "tcg",
            Self::Kvm => "kvm",
        })
    }
}

#[derive(Clone, Debug)]
pub struct GuestConfig {
    pub memory: Bytes,
    pub cpus: u32,
    /// The size of the swap file on the disk; zero for none.
    pub swap: Bytes,
    pub disk_size: Bytes,
    pub disk: LabDisk,
    /// The logical block size must be 512 or 4096.
    pub logical_block: Bytes,
    /// A vmlinuz, a .deb, a directory holding an unpacked package, or a series such as `6.12`.
    pub kernel: Option<String>,
    pub accel: Accel,
    /// Init runs this same executable with these arguments. Its stdin and stdout are the
    /// channel, and its stderr is the console.
    pub args: Vec<String>,
}

impl GuestConfig {
    pub(crate) fn check(&self) -> Result<(), LabError> {
        let needed_disk = self.swap + MIN_FREE_DISK;
        let problem = if self.memory < MIN_MEMORY {
            format!("it needs at least {MIN_MEMORY} of memory, not {}", self.memory)
        } else if self.cpus == 0 {
            "it needs at least one CPU".to_owned()
        } else if !matches!(self.logical_block, Bytes(512 | 4096)) {
            format!("the logical block size must be 512 or 4096, not {}", self.logical_block)
        } else if self.disk_size < needed_disk {
            format!("{} of swap needs a disk of {needed_disk}, not {}", self.swap, self.disk_size)
        } else if self.disk.iops == 0 || self.disk.bps == Bytes(0) {
            // QEMU would take zero for no limit.
            "the disk's limits must be above zero".to_owned()
        } else {
            return Ok(());
        };
        Err(LabError::Config(problem))
    }
}

/// What a user can choose of the lab.
#[derive(Clone, Debug)]
pub struct LabChoice {
    pub disk: Option<LabDisk>,
    pub kernel: Option<String>,
    pub accel: Accel,
}

impl LabChoice {
    /// The usual guest, which runs this subcommand.
    pub fn guest(&self, subcommand: &str, swap: Bytes) -> GuestConfig {
        GuestConfig {
            memory: Bytes::mib(256),
            cpus: 2,
            swap,
            disk_size: Bytes::gib(8),
            disk: self.disk.unwrap_or_default(),
            logical_block: Bytes(512),
            kernel: self.kernel.clone(),
            accel: self.accel,
            args: vec![subcommand.to_owned()],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accelerators_read_back() {
        for accel in [Accel::Auto, Accel::Tcg, Accel::Kvm] {
            assert_eq!(accel.to_string().parse::<Accel>().unwrap(), accel);
        }
        assert!("xen".parse::<Accel>().is_err());
    }

    #[test]
    fn impossible_guests_are_refused() {
        let good = || GuestConfig {
            memory: Bytes::mib(256),
            cpus: 2,
            swap: Bytes::gib(1),
            disk_size: Bytes::gib(2),
            disk: LabDisk::default(),
            logical_block: Bytes(512),
            kernel: None,
            accel: Accel::Auto,
            args: Vec::new(),
        };
        assert!(good().check().is_ok());
        for bad in [
            GuestConfig { memory: Bytes::mib(64), ..good() },
            GuestConfig { cpus: 0, ..good() },
            GuestConfig { logical_block: Bytes(1024), ..good() },
            GuestConfig { swap: Bytes::gib(2), ..good() },
            GuestConfig { disk: LabDisk { iops: 0, ..LabDisk::default() }, ..good() },
        ] {
            assert!(bad.check().is_err(), "{bad:?}");
        }
    }
}
