//! The machine's memory and swap.

use std::path::PathBuf;

use isobench_results::units::Bytes;

use crate::counters::keyed;
use crate::mounts::unescape;
use crate::pseudo_file::{self, KernelError};

pub const MEMINFO: &str = "/proc/meminfo";
pub const VMSTAT: &str = "/proc/vmstat";
pub const SWAPPINESS: &str = "/proc/sys/vm/swappiness";
pub const ZSWAP: &str = "/sys/module/zswap/parameters/enabled";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Meminfo {
    pub total: Bytes,
    pub free: Bytes,
    pub available: Bytes,
    pub swap_total: Bytes,
    pub swap_free: Bytes,
}

impl Meminfo {
    pub fn read() -> Result<Self, KernelError> {
        Ok(Self::parse(&pseudo_file::read(MEMINFO)?))
    }

    pub fn parse(text: &str) -> Self {
        let size = |key| Bytes::kib(keyed(text, key).unwrap_or(0));
        Self {
            total: size("MemTotal"),
            free: size("MemFree"),
            available: size("MemAvailable"),
            swap_total: size("SwapTotal"),
            swap_free: size("SwapFree"),
        }
    }
}

/// The files and devices in use as swap.
pub fn swap_areas() -> Result<Vec<PathBuf>, KernelError> {
    let table = pseudo_file::read("/proc/swaps")?;
    Ok(table
        .lines()
        .skip(1)
        .filter_map(|line| line.split_ascii_whitespace().next())
        .map(|name| unescape(name).into())
        .collect())
}
