//! The settings of a disk's queue that a run or `protect` changes.

use isobench_telemetry::block::Disk;
use isobench_telemetry::pseudo_file;

use crate::limits::QUEUE_DEPTH;

pub const SCHEDULER: &str = "scheduler";
pub const WBT: &str = "wbt_lat_usec";
pub const MERGING: &str = "nomerges";

/// The settings' names and values, in the journal's order: changing the scheduler resets those before it.
pub fn as_found(disk: &Disk) -> Vec<(String, String)> {
    let tunables = pseudo_file::entries(&disk.queue_file("iosched"));
    let tunables = tunables.iter().map(|path| format!("iosched/{}", pseudo_file::name_of(path)));
    let names = [WBT, QUEUE_DEPTH].map(String::from).into_iter().chain(tunables);
    let found = |name: String| Some((name.clone(), pseudo_file::current(disk.queue_file(&name)).ok()?));
    names.chain([SCHEDULER, MERGING].map(String::from)).filter_map(found).collect()
}
