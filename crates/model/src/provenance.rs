//! What kind of disk a result describes.

use serde::{Deserialize, Serialize};

/// The kernel's names for virtio, Xen, Ceph and network disks.
const VIRTUAL_DEVICES: [&str; 4] = ["vd", "xvd", "rbd", "nbd"];
/// Parts of the models that hypervisors, clouds and storage targets report, in lower case.
const VIRTUAL_MODELS: [&str; 20] = [
    "virtual",
    "volume",
    "elastic block",
    "instance storage",
    "persistentdisk",
    "ephemeraldisk",
    "nvme_card",
    "msft",
    "microsoft nvme",
    "vmware",
    "vbox",
    "vdisk",
    "bhyve",
    "parallels",
    "cloud",
    "iscsi",
    "spdk",
    "linux",
    "lun c-mode",
    "flasharray",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    Hardware,
    /// A hypervisor's or a cloud's disk. Its speed is what was provisioned, and its name does not tell that.
    Virtual,
    Emulated,
    Simulated,
}

impl Provenance {
    /// Infers the provenance from the kernel's name for a disk and from its model.
    pub fn by_names(device: &str, model: &str) -> Self {
        let model = model.trim().to_lowercase();
        if model.starts_with("qemu") {
            Self::Emulated
        } else if VIRTUAL_DEVICES.iter().any(|prefix| device.starts_with(prefix))
            || VIRTUAL_MODELS.iter().any(|part| model.contains(part))
        {
            Self::Virtual
        } else {
            Self::Hardware
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hardware => "hardware",
            Self::Virtual => "virtual",
            Self::Emulated => "emulated",
            Self::Simulated => "simulated",
        }
    }

    /// Whether the figures describe no disk that anybody keeps data on.
    pub fn is_stand_in(self) -> bool {
        matches!(self, Self::Emulated | Self::Simulated)
    }

    /// A virtual disk is measured just as hardware is, and format 1 called it that.
    pub fn kind_of_run(self) -> Self {
        if self == Self::Virtual { Self::Hardware } else { self }
    }
}

#[cfg(test)]
mod tests {
    use super::Provenance::{self, Emulated, Hardware, Virtual};

    #[test]
    fn clouds_and_hypervisors_are_known_by_their_names() {
        let cases = [
            ("nvme1n1", "Amazon Elastic Block Store", Virtual),
            ("nvme0n1", "nvme_card-pd", Virtual),
            ("sda", "PersistentDisk", Virtual),
            ("sdb", "Virtual Disk", Virtual),
            ("vda", "", Virtual),
            ("xvda", "<UNKNOWN>", Virtual),
            ("vda", "QEMU lab disk", Emulated),
            ("nvme0n1", "Samsung SSD 980 PRO 1TB", Hardware),
            ("sda", "", Hardware),
        ];
        for (device, model, provenance) in cases {
            assert_eq!(Provenance::by_names(device, model), provenance, "{device} {model}");
        }
    }
}
