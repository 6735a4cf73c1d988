//! The machine's memory and swap.

use std::path::Path;

use isobench_model::units::Bytes;

use crate::counters::keyed;
use crate::pseudo_file::{self, KernelError};

pub const MEMINFO: &str = "/proc/meminfo";
pub const VMSTAT: &str = "/proc/vmstat";
pub const SWAPPINESS: &str = "/proc/sys/vm/swappiness";
pub const ZSWAP: &str = "/sys/module/zswap/parameters/enabled";
pub const MGLRU: &str = "/sys/kernel/mm/lru_gen/enabled";
pub const WATERMARK_BOOST: &str = "/proc/sys/vm/watermark_boost_factor";
pub const WATERMARK_SCALE: &str = "/proc/sys/vm/watermark_scale_factor";
pub const MIN_FREE: &str = "/proc/sys/vm/min_free_kbytes";
pub const HUGE_PAGES: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

pub fn has_mglru(root: &Path) -> bool {
    let features = pseudo_file::read(pseudo_file::under(root, MGLRU)).unwrap_or_default();
    // Bit 0 turns MGLRU on, and the other bits only tune it.
    u32::from_str_radix(features.trim_start_matches("0x"), 16).is_ok_and(|bits| bits & 1 == 1)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Meminfo {
    pub total: Bytes,
    pub free: Bytes,
    pub available: Bytes,
    /// Anonymous and shared memory, which only swap can free.
    pub swappable: Bytes,
    pub swap_total: Bytes,
    pub swap_free: Bytes,
}

impl Meminfo {
    pub fn read() -> Result<Self, KernelError> {
        Self::under(Path::new("/"))
    }

    pub fn under(root: &Path) -> Result<Self, KernelError> {
        Ok(Self::parse(&pseudo_file::read(pseudo_file::under(root, MEMINFO))?))
    }

    pub fn parse(text: &str) -> Self {
        let size = |key| Bytes::kib(keyed(text, key).unwrap_or(0));
        Self {
            total: size("MemTotal"),
            free: size("MemFree"),
            available: size("MemAvailable"),
            swappable: size("AnonPages") + size("Shmem"),
            swap_total: size("SwapTotal"),
            swap_free: size("SwapFree"),
        }
    }
}

/// About how many bytes of dirty pages the machine may have. The kernel's own figure moves with the free memory.
pub fn dirty_limit(root: &Path) -> Option<Bytes> {
    let setting = |name: &str| pseudo_file::read_number::<u64>(root.join("proc/sys/vm").join(name)).ok();
    match setting("dirty_bytes")? {
        0 => Some(Meminfo::under(root).ok()?.total.scaled(setting("dirty_ratio")? as f64 / 100.0)),
        bytes => Some(Bytes(bytes)),
    }
}
