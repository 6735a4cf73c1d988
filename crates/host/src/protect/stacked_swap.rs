//! Bounds a leak whose swap is on a stacked device, such as LVM or LUKS.
//!
//! iocost slows whoever swaps too much by a delay on the disk. The kernel looks for that delay on the swap device, so it
//! reaches only a leak that submits its own swapping. Under LUKS the service's writes also queue behind it in dm-crypt.

use isobench_linux::limits::SWAP_BIOS;
use isobench_linux::systemd::{self, DropIn};
use isobench_model::profile::MemoryProfile;
use isobench_model::units::Bytes;
use isobench_telemetry::memory::Meminfo;
use isobench_telemetry::stack::{Layer, Stack};
use isobench_telemetry::{pseudo_file, swap};

use super::arrangement::{Arrangement, UnitControl};
use crate::HostError;
use crate::apply::{Assignment, root};

/// Swapping gets this share of the disk's queue.
const QUEUE_SHARE: u64 = 10;
const MEMORY_HIGH: &str = "MemoryHigh";

/// What lies between this disk and the swap on it. A fast disk counts as having none.
fn swap_layers(Assignment { disk, recipe, .. }: &Assignment) -> Vec<Layer> {
    let areas = swap::areas(root()).into_iter().filter(|_| recipe.queue_depth.is_some());
    let stacks = areas.filter_map(|area| Stack::holding(root(), &area.path).ok());
    stacks
        .filter(|stack| stack.disks.iter().any(|own| own.number == disk.number))
        .flat_map(|stack| stack.layers)
        .collect()
}

/// The most pages that dm-crypt may have on their way to swap, if this disk holds encrypted swap.
pub(super) fn pages_in_flight(assignment: &Assignment) -> Option<u64> {
    let depth = assignment.recipe.queue_depth.filter(|_| swap_layers(assignment).contains(&Layer::Luks))?;
    pseudo_file::read(SWAP_BIOS).is_ok().then_some((depth / QUEUE_SHARE).max(1))
}

/// Half of the memory that is not for the services by default, so that a leak swaps before the machine runs short. It is
/// more where swap is small, so that whatever fitted in memory still fits.
fn memory_high(memory: Bytes, swap: Bytes) -> Bytes {
    memory.scaled((1.0 - MemoryProfile::protected_share()) / 2.0).max(memory - swap)
}

impl Arrangement {
    /// Has each background unit do its own swapping, unless it has a limit on its memory already.
    pub fn bound_leaks(&mut self, disks: &[Assignment]) -> Result<(), HostError> {
        let Some(layer) = disks.iter().flat_map(swap_layers).next() else { return Ok(()) };
        let cause = format!("swap is on {layer}, where iocost alone cannot slow a leak");
        let swap = swap::areas(root()).iter().fold(Bytes(0), |sum, area| sum + area.size);
        let (high, ours) =
            (Bytes::mib(memory_high(Meminfo::read()?.total, swap).0 >> 20), DropIn::all(root()));
        if !self.has_background() {
            self.warnings.push(format!("{cause}; name the units that may leak with --background"));
        }
        // A slice stands for work of all kinds, whose memory is not ours to guess.
        for unit in self.units.iter_mut().filter(|unit| unit.is_background && unit.path.section() != "Slice")
        {
            let name = unit.path.name();
            let is_ours = |value: &str| {
                ours.iter().any(|each| each.unit == name && each.value(MEMORY_HIGH) == Some(value))
            };
            let limits = systemd::properties(&unit.path.askable_name(), &[MEMORY_HIGH, "MemoryMax"])?;
            if limits.values().any(|value| value != "infinity" && !is_ours(value)) {
                continue;
            }
            self.warnings.push(format!(
                "{cause}, so {name} will swap what it uses over {high}. If it needs more, set its own MemoryHigh= first"
            ));
            let line = Some(format!("{MEMORY_HIGH}={}", high.0));
            unit.controls.push(UnitControl { line, file: "memory.high", shown: None, disk: None });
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
