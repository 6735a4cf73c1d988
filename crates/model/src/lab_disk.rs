//! The lab's emulated disk: a pair of caps, or a named disk that behaves like flash.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::parse::{self, BadValue};
use crate::spec::{PropReader, SpecError, parse_group};
use crate::units::Bytes;

/// Two separate caps, as on a cloud disk, each of which covers reads and writes together. With a preset
/// they are only its peak rates of reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabDisk {
    pub iops: u32,
    pub bps: Bytes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,
}

/// Results name these, so a disk that behaves differently needs a new name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// This disk protects at every scale.
    FlashSteady,
    Flash,
    /// This disk is like `Flash`, but has a lower cliff.
    FlashWeak,
    /// This disk hides its cliff until its cache is full.
    FlashCached,
    /// This disk protects at no scale.
    FlashStalling,
}

impl Preset {
    pub const ALL: [Self; 5] =
        [Self::Flash, Self::FlashWeak, Self::FlashCached, Self::FlashSteady, Self::FlashStalling];

    pub fn name(self) -> &'static str {
        match self {
            Self::FlashSteady => "flash-steady",
            Self::Flash => "flash",
            Self::FlashWeak => "flash-weak",
            Self::FlashCached => "flash-cached",
            Self::FlashStalling => "flash-stalling",
        }
    }
}

impl From<Preset> for LabDisk {
    fn from(preset: Preset) -> Self {
        Self { iops: 2000, bps: Bytes::mib(48), preset: Some(preset) }
    }
}

impl Default for LabDisk {
    fn default() -> Self {
        Self { iops: 600, bps: Bytes::mib(10), preset: None }
    }
}

/// A preset's name, or `iops=N,bps=SIZE`; a limit that is left out keeps its default.
impl FromStr for LabDisk {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let name = text.trim();
        if let Some(preset) = Preset::ALL.into_iter().find(|preset| preset.name().eq_ignore_ascii_case(name))
        {
            return Ok(preset.into());
        }
        if !name.is_empty() && !name.contains('=') {
            let names = Preset::ALL.map(Preset::name).join(", ");
            return Err(SpecError::Inconsistent(format!(
                "no lab disk is named {name:?}; use iops=N,bps=SIZE or one of {names}"
            )));
        }
        let bandwidth = |text: &str| {
            let bps = parse::size(text)?;
            let usable = (Bytes::mib(1)..=Bytes::gib(100)).contains(&bps);
            usable.then_some(bps).ok_or_else(|| BadValue::new(text, "a size from 1M to 100G"))
        };
        let group = parse_group(text);
        let mut reader = PropReader::new(&group);
        let disk = Self {
            iops: reader.get("iops", parse::count_within(50, 10_000_000))?.unwrap_or(Self::default().iops),
            bps: reader.get("bps", bandwidth)?.unwrap_or(Self::default().bps),
            preset: None,
        };
        reader.finish()?;
        Ok(disk)
    }
}

impl fmt::Display for LabDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(preset) = self.preset {
            return f.write_str(preset.name());
        }
        match self.bps.0 % Bytes::mib(1).0 {
            0 => write!(f, "iops={},bps={}M", self.iops, self.bps.0 >> 20),
            _ => write!(f, "iops={},bps={}", self.iops, self.bps.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_default_one_by_one() {
        assert_eq!("iops=300".parse(), Ok(LabDisk { iops: 300, ..LabDisk::default() }));
        assert_eq!(LabDisk::default().to_string(), "iops=600,bps=10M");
        for bad in ["iops=0", "bps=10", "iop=600"] {
            assert!(bad.parse::<LabDisk>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_preset_is_known_by_one_name_everywhere() {
        for preset in Preset::ALL {
            let disk: LabDisk = format!(" {} ", preset.name().to_uppercase()).parse().unwrap();
            assert_eq!((disk.preset, disk.to_string().as_str()), (Some(preset), preset.name()));
            assert_eq!(serde_json::to_value(disk).unwrap()["preset"], preset.name());
        }
        assert!("flsh".parse::<LabDisk>().unwrap_err().to_string().contains("flash-weak"));
    }
}
