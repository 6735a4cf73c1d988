//! A disk's largest IO, queue depth and share of dirty pages. `protect` tightens them, and never loosens what it found.

use isobench_linux::journal::Change;
use isobench_linux::limits::stricter;
use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file::read_number;

use crate::machine::Machine;

/// The present value of one setting and the value to set, if the disk has that setting.
pub(crate) fn values(machine: &Machine, disk: &Disk, setting: &str, most: Option<u64>) -> Option<(u64, u64)> {
    let present: u64 = read_number(disk.queue_file(setting)).ok()?;
    // Going back through our own changes leads to the value that the machine had.
    let mut original = present;
    for (change, same_boot) in machine.journal.iter().rev() {
        if let Change::Queue { disk: known, name, found, applied: Some(applied) } = change
            && name == setting
            && *applied == original.to_string()
            && known.find_in(&machine.disks, *same_boot).is_some_and(|changed| changed.number == disk.number)
        {
            original = found.parse().unwrap_or(original);
        }
    }
    Some((present, most.map_or(original, |most| stricter(setting, most, original))))
}
