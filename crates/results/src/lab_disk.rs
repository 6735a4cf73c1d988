//! The limits of the lab's emulated disk.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::parse::{self, BadValue};
use crate::spec::{PropReader, SpecError, parse_group};
use crate::units::Bytes;

/// Two separate caps, as on a cloud disk. Each covers reads and writes together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabDisk {
    pub iops: u32,
    pub bps: Bytes,
}

impl Default for LabDisk {
    fn default() -> Self {
        Self { iops: 600, bps: Bytes::mib(10) }
    }
}

/// `iops=N,bps=SIZE`; a limit that is left out keeps its default.
impl FromStr for LabDisk {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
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
        };
        reader.finish()?;
        Ok(disk)
    }
}

impl fmt::Display for LabDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
        assert_eq!("iops=300".parse(), Ok(LabDisk { iops: 300, bps: Bytes::mib(10) }));
        assert_eq!(LabDisk::default().to_string(), "iops=600,bps=10M");
        for bad in ["iops=0", "bps=10", "bps=10MB", "iop=600"] {
            assert!(bad.parse::<LabDisk>().is_err(), "{bad}");
        }
    }
}
