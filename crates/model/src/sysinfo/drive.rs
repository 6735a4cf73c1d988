//! What a drive is called, and whether two names mean the same kind of drive.
//!
//! sysfs has an NVMe drive's whole model and firmware. For a SATA drive it has the first 16
//! characters of one and 4 of the other, so only udev's names tell such drives apart.

use serde::{Deserialize, Serialize};

use crate::provenance::Provenance;
use crate::units::Bytes;

const SCSI_MODEL_CHARS: usize = 16;
/// What resctl-bench and some tools write for a disk without a model.
const NO_NAMES: [&str; 3] = ["", "<unknown>", "unknown"];
/// Sizes of one model differ a little with how it is formatted.
const SIZE_TOLERANCE: f64 = 1.15;

/// `ID_MODEL` and `ID_REVISION`, by which systemd looks a drive up.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UdevNames {
    pub model: String,
    pub firmware: String,
}

impl UdevNames {
    /// Spells the names as udev passes on sysfs attributes: a space in front stays.
    pub fn of_nvme(model: &str, firmware: &str) -> Self {
        let spell = |text: &str| spell(text.trim_end(), "/ $%?,");
        Self { model: spell(model), firmware: spell(firmware) }
    }

    /// Spells the names as udev's `ata_id` and `scsi_id` do.
    pub fn of_ata(model: &str, firmware: &str) -> Self {
        let spell = |text: &str| spell(&text.split_ascii_whitespace().collect::<Vec<_>>().join("_"), "");
        Self { model: spell(model), firmware: spell(firmware) }
    }
}

fn spell(text: &str, also_allowed: &str) -> String {
    let spelled = |c: char| match c {
        _ if c.is_ascii_alphanumeric() || "#+-.:=@_".contains(c) || also_allowed.contains(c) => c,
        _ if c.is_ascii_whitespace() => ' ',
        _ if c.is_ascii() || c.is_control() => '_',
        _ => c,
    };
    text.chars().map(spelled).collect()
}

/// The drive of a result, or a disk of this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drive {
    /// The kernel's name, such as `sda`.
    pub device: String,
    pub sysfs_model: String,
    pub sysfs_firmware: String,
    pub size: Bytes,
    pub udev: Option<UdevNames>,
    /// A digest by which the very same disk is known again. Only a disk whose name tells nothing has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
}

/// What names and sizes tell of whether parameters for one drive fit another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// The same model, or the very same disk.
    Same,
    /// Nothing sets the drives apart, but their name identifies nothing. Only their speed can tell.
    Unknown,
    OtherSize,
    OtherModel,
}

impl Drive {
    /// The fullest name that is known.
    pub fn model(&self) -> &str {
        self.fuller_names().map_or(&self.sysfs_model, |udev| &udev.model).trim()
    }

    pub fn firmware(&self) -> &str {
        self.fuller_names().map_or(&self.sysfs_firmware, |udev| &udev.firmware).trim()
    }

    /// The same model with another firmware.
    pub fn with_firmware(&self, firmware: &str) -> Self {
        let udev = self.udev.clone().map(|udev| UdevNames { firmware: firmware.to_owned(), ..udev });
        Self { sysfs_firmware: firmware.to_owned(), udev, ..self.clone() }
    }

    fn fuller_names(&self) -> Option<&UdevNames> {
        self.udev.as_ref().filter(|_| self.is_scsi())
    }

    /// SATA and USB drives are SCSI drives too, to the kernel.
    fn is_scsi(&self) -> bool {
        self.device.starts_with("sd")
    }

    pub fn provenance(&self) -> Provenance {
        Provenance::by_names(&self.device, &self.sysfs_model)
    }

    pub fn has_name(&self) -> bool {
        !NO_NAMES.contains(&self.model().to_lowercase().as_str())
    }

    /// Whether another disk of this name is the same kind of drive.
    pub fn name_identifies(&self) -> bool {
        self.has_name() && self.provenance() != Provenance::Virtual
    }

    pub fn differs_in_size(&self, other: &Self) -> bool {
        self.size.max(other.size) > self.size.min(other.size).scaled(SIZE_TOLERANCE)
    }

    /// The one rule of identity, for `apply`, `verify` and the database.
    pub fn likeness(&self, other: &Self) -> Likeness {
        if !self.shares_name_with(other) {
            Likeness::OtherModel
        } else if self.differs_in_size(other) {
            Likeness::OtherSize
        } else if self.fingerprint.is_some() && other.fingerprint.is_some() {
            if self.fingerprint == other.fingerprint { Likeness::Same } else { Likeness::Unknown }
        } else if self.name_identifies() && other.name_identifies() {
            Likeness::Same
        } else {
            Likeness::Unknown
        }
    }

    /// Whether both drives are one model, whatever their sizes.
    pub fn is_same_model(&self, other: &Self) -> bool {
        self.name_identifies() && other.name_identifies() && self.shares_name_with(other)
    }

    /// Whether only a part of the firmware's name is known, and perhaps of the model's.
    pub fn has_short_names(&self) -> bool {
        self.is_scsi() && self.udev.is_none()
    }

    /// A name that was cut at a space has lost the space too, and so is one character shorter.
    pub fn model_may_be_cut(&self) -> bool {
        self.has_short_names() && self.sysfs_model.trim_end().len() >= SCSI_MODEL_CHARS - 1
    }

    /// What is known of udev's names: those recorded, or else worked out from sysfs's.
    pub fn udev_names(&self) -> UdevNames {
        let derive = if self.is_scsi() { UdevNames::of_ata } else { UdevNames::of_nvme };
        self.udev.clone().unwrap_or_else(|| derive(&self.sysfs_model, &self.sysfs_firmware))
    }

    /// Each pair of names under which the drive may be looked up.
    pub fn spellings(&self) -> Vec<UdevNames> {
        let trimmed = UdevNames { model: self.model().to_owned(), firmware: self.firmware().to_owned() };
        let mut spellings = vec![trimmed, self.udev_names()];
        spellings.dedup();
        spellings
    }

    /// Where a name may be cut, the size has to agree as well.
    fn shares_name_with(&self, other: &Self) -> bool {
        if !self.has_name() || !other.has_name() {
            return self.has_name() == other.has_name();
        }
        if !self.has_short_names() && !other.has_short_names() {
            return self.model() == other.model();
        }
        self.sysfs_model.trim() == other.sysfs_model.trim()
            && (self.size == other.size || !(self.model_may_be_cut() || other.model_may_be_cut()))
    }

    /// A merge of several firmware versions lists them with commas.
    pub fn covers_firmware_of(&self, other: &Self) -> bool {
        let (firmware, theirs) = match self.has_short_names() || other.has_short_names() {
            true => (self.sysfs_firmware.trim(), other.sysfs_firmware.trim()),
            false => (self.firmware(), other.firmware()),
        };
        firmware == theirs || firmware.split(',').any(|each| each == theirs)
    }

    pub fn short_names_warning(&self) -> Option<String> {
        let lack = if self.model_may_be_cut() { "model and firmware" } else { "firmware" };
        self.has_short_names().then(|| {
            format!(
                "udev knows this drive by its whole {lack}, and the result holds only sysfs's short names \
                 ({:?}, {:?}); measure it again with isobench, which records udev's",
                self.model(),
                self.firmware()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sata(whole_model: Option<&str>, gib: u64) -> Drive {
        Drive {
            device: "sda".into(),
            sysfs_model: "Samsung SSD 860".into(),
            sysfs_firmware: "4B6Q".into(),
            size: Bytes::gib(gib),
            udev: whole_model.map(|model| UdevNames::of_ata(model, "RVT04B6Q")),
            fingerprint: None,
        }
    }

    #[test]
    fn no_name_and_a_clouds_name_identify_nothing() {
        let disk = |model: &str, gib, fingerprint: Option<&str>| Drive {
            device: "nvme0n1".into(),
            sysfs_model: model.into(),
            size: Bytes::gib(gib),
            fingerprint: fingerprint.map(Into::into),
            ..Drive::default()
        };
        for name in ["", "<UNKNOWN>", "Amazon Elastic Block Store"] {
            let known = disk(name, 100, Some("a"));
            assert!(!known.is_same_model(&known));
            assert_eq!(known.likeness(&known), Likeness::Same);
            assert_eq!(known.likeness(&disk(name, 100, Some("b"))), Likeness::Unknown);
            assert_eq!(disk(name, 100, None).likeness(&disk(name, 100, None)), Likeness::Unknown);
            assert_eq!(known.likeness(&disk("Acme", 100, None)), Likeness::OtherModel);
        }
        assert_eq!(disk("Acme", 100, None).likeness(&disk("Acme", 110, None)), Likeness::Same);
        assert_eq!(disk("Acme", 100, None).likeness(&disk("Acme", 200, None)), Likeness::OtherSize);
    }

    #[test]
    fn names_are_spelled_as_udev_spells_them() {
        let nvme = UdevNames::of_nvme("WD (Blue)  1/2\n*  ", " PSF119D ");
        assert_eq!((&*nvme.model, &*nvme.firmware), ("WD _Blue_  1/2 _", " PSF119D"));
        let ata = UdevNames::of_ata(" WDC  WDS500/G2 (B) ", " 4010 ");
        assert_eq!((&*ata.model, &*ata.firmware), ("WDC_WDS500_G2__B_", "4010"));
    }

    #[test]
    fn sata_drives_that_share_a_short_name_are_told_apart() {
        let (evo, pro) = (Some("Samsung SSD 860 EVO 1TB"), Some("Samsung SSD 860 QVO 1TB"));
        assert!(sata(evo, 931).is_same_model(&sata(evo, 931)));
        assert!(!sata(evo, 931).is_same_model(&sata(pro, 931)));
        assert!(sata(None, 931).is_same_model(&sata(evo, 931)));
        assert!(!sata(None, 232).is_same_model(&sata(evo, 931)));
        assert!(sata(None, 931).covers_firmware_of(&sata(evo, 931)));
    }
}
