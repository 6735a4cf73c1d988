//! Bounds a leak that swaps to a slow disk, or on a machine with MGLRU.
//!
//! iocost cannot hold back what the kernel swaps out for a leak, and only makes the leak sleep afterwards, so the
//! swapping comes in bursts. On a stacked device, such as LVM, even that sleep reaches only a leak that submits its own
//! swapping. Under LUKS the service's writes also queue behind it in dm-crypt.
//!
//! MGLRU passes a cgroup under its `memory.low` over only once, and then reclaims from it (`shrink_one`). `memory.min`
//! would hold, but can have the kernel kill a program while the service's page cache could have been freed.

use isobench_linux::limits::SWAP_BIOS;
use isobench_linux::systemd;
use isobench_model::profile::MemoryProfile;
use isobench_model::recipe::swap_bios;
use isobench_model::units::Bytes;
use isobench_telemetry::block::Disk;
use isobench_telemetry::memory::{Meminfo, has_mglru};
use isobench_telemetry::stack::{Layer, Stack};
use isobench_telemetry::swap;

use super::arrangement::Arrangement;
use crate::error::Result;
use crate::machine::Machine;
use crate::notes::Notes;

const MEMORY_HIGH: &str = "MemoryHigh";

/// The limit is higher where swap is small, so that whatever fitted in memory still fits.
fn memory_high(memory: Bytes, swap: Bytes) -> Bytes {
    MemoryProfile::leak_limit(memory).max(memory - swap)
}

impl Arrangement<'_> {
    /// Has each background unit do its own swapping, unless it has a limit on its memory already. Returns the most
    /// pages that dm-crypt may have on their way to swap, if one of the disks holds encrypted swap. Each disk comes with
    /// the depth of its queue.
    pub fn bound_leaks<'a>(
        &mut self,
        slow_disks: impl Iterator<Item = (&'a Disk, u64)>,
        machine: &Machine,
        notes: &mut Notes,
    ) -> Result<Option<u64>> {
        let (areas, mut slow) = (swap::areas(&machine.root), Vec::new());
        let stacks: Vec<Stack> =
            areas.iter().filter_map(|area| Stack::holding(&machine.root, &area.path).ok()).collect();
        for (disk, depth) in slow_disks {
            slow.extend(stacks.iter().filter(|stack| stack.is_on(disk)).map(|stack| (disk, stack, depth)));
        }
        let cause = match slow.first() {
            Some((disk, ..)) => {
                format!("swap is on {}, where iocost alone does not keep a leak from the service", disk.name)
            }
            None if !areas.is_empty() && !self.request.services.is_empty() && has_mglru(&machine.root) => {
                "MGLRU is on, which lets a leak take the service's protected memory".to_owned()
            }
            None => return Ok(None),
        };
        let swap = areas.iter().fold(Bytes(0), |sum, area| sum + area.size);
        let high = Bytes::mib(memory_high(Meminfo::under(&machine.root)?.total, swap).0 >> 20);
        self.limit_memory(high, &cause, machine, notes)?;
        slow.retain(|(_, stack, _)| stack.layers.contains(&Layer::Luks) && machine.path(SWAP_BIOS).exists());
        Ok(slow.iter().map(|(.., depth)| swap_bios(*depth)).min())
    }

    fn limit_memory(&mut self, high: Bytes, cause: &str, machine: &Machine, notes: &mut Notes) -> Result<()> {
        if !self.request.has_background() {
            notes.warn(format!("{cause}; name the units that may leak with --background"));
        }
        // A slice stands for work of all kinds, whose memory is not ours to guess.
        for unit in self.background().filter(|unit| unit.path.section() != "Slice") {
            let name = unit.path.name();
            let is_ours = |value: &str| {
                machine
                    .drop_ins
                    .iter()
                    .any(|each| each.unit == name && each.value(MEMORY_HIGH) == Some(value))
            };
            let limits = (unit.path.is_unit() && systemd::is_reachable(&machine.root))
                .then(|| systemd::properties(&unit.path.askable_name(), &[MEMORY_HIGH, "MemoryMax"]));
            if limits
                .transpose()?
                .unwrap_or_default()
                .values()
                .all(|value| value == "infinity" || is_ours(value))
            {
                notes.warn(format!(
                    "{cause}, so {name} will swap what it uses over {high}. If it needs more, set its own MemoryHigh= first"
                ));
                unit.memory_high = Some(high);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_fitted_in_memory_fits_under_the_limit_and_in_swap() {
        let memory = Bytes::gib(16);
        assert_eq!(memory_high(memory, Bytes::gib(1)), Bytes::gib(15));
        assert_eq!(memory_high(memory, Bytes::gib(32)), Bytes::mib(3584));
    }
}
