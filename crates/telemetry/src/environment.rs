//! Reads the facts about a machine, beyond its disk, that affect a result.

use std::path::Path;

use isobench_model::environment::Environment;
use isobench_model::units::Bytes;

use crate::block::Disk;
use crate::memory::{self, HUGE_PAGES};
use crate::pseudo_file::{current, entries, name_of, under};

/// Reports the filesystem as empty and untrimmed, since the kernel cannot tell either.
pub fn read(root: &Path, disk: &Disk) -> Environment {
    let is_node =
        |name: &String| name.strip_prefix("node").is_some_and(|number| number.parse::<u32>().is_ok());
    let nodes = entries(&root.join("sys/devices/system/node"))
        .iter()
        .map(|path| name_of(path))
        .filter(is_node)
        .count();
    Environment {
        page_size: Bytes(rustix::param::page_size() as u64),
        huge_pages: current(under(root, HUGE_PAGES)).ok(),
        mglru: memory::has_mglru(root),
        numa_nodes: nodes.max(1) as u32,
        fill: 0.0,
        trimmed: false,
        pcie: disk.pcie_links(),
    }
}
