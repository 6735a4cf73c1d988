//! The swap areas that are in use.

use std::path::{Path, PathBuf};

use isobench_model::units::Bytes;

use crate::mounts::unescape;
use crate::pseudo_file;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Area {
    pub path: PathBuf,
    pub size: Bytes,
    pub free: Bytes,
    pub priority: i32,
}

/// A kernel without swap gives an empty list.
pub fn areas(root: &Path) -> Vec<Area> {
    let area = |line: &str| {
        let [name, _, size, used, priority] = line.split_ascii_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let size = Bytes::kib(size.parse().ok()?);
        let free = size - Bytes::kib(used.parse().ok()?);
        Some(Area { path: unescape(name).into(), size, free, priority: priority.parse().ok()? })
    };
    pseudo_file::read(root.join("proc/swaps")).unwrap_or_default().lines().filter_map(area).collect()
}
