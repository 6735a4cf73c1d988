//! Puts the IO controls other than iocost in force.

use isobench_linux::limits::{self, BFQ_LOW_LATENCY, BFQ_WEIGHT};
use isobench_linux::settings::{self, Settings};
use isobench_model::control::{IoControl, Limits, bfq_weight};
use isobench_model::recipe::Recipe;
use isobench_model::rig::RigError;
use isobench_telemetry::block::Disk;
use isobench_telemetry::{KernelError, pseudo_file};

use crate::failed;
use crate::tree::Tree;

/// Sets one control and takes the others away. With `None`, the disk has the scheduler that it was found with.
pub(crate) fn set(
    control: Option<IoControl>,
    recipe: Recipe,
    tree: &Tree,
    disk: &Disk,
    held: &mut Settings,
) -> Result<(), RigError> {
    let lacking = |what: &str, option: &str| failed(format!("this kernel has no {what} (CONFIG_{option})"));
    // Asking for a scheduler loads its module, so only that tells whether there is one.
    let scheduled = held.hold(disk.queue_file("scheduler"), control.map(IoControl::scheduler));
    let (mut max, mut latency) =
        (recipe.writes_for_each_of(1).map(|rate| Limits { rbps: None, wbps: Some(rate) }), None);
    match control.unwrap_or_default() {
        IoControl::Bfq(_) if scheduled.is_err() => return Err(lacking("BFQ", "IOSCHED_BFQ")),
        IoControl::Bfq(_) if !tree.system.file(BFQ_WEIGHT).exists() => {
            return Err(lacking("weights for BFQ", "BFQ_GROUP_IOSCHED"));
        }
        IoControl::Bfq(weights) => {
            settings::write(disk.queue_file(BFQ_LOW_LATENCY), 0).map_err(failed)?;
            tree.workload.set(BFQ_WEIGHT, bfq_weight(weights.service)).map_err(failed)?;
            tree.system.set(BFQ_WEIGHT, bfq_weight(weights.neighbour)).map_err(failed)?;
        }
        IoControl::Max(_) if !tree.system.file(limits::MAX).exists() => {
            return Err(lacking(limits::MAX, "BLK_DEV_THROTTLING"));
        }
        IoControl::Max(limits) => max = Some(limits),
        IoControl::Latency(_) if !tree.workload.file(limits::LATENCY).exists() => {
            return Err(lacking(limits::LATENCY, "BLK_CGROUP_IOLATENCY"));
        }
        IoControl::Latency(target) => latency = Some(target),
        IoControl::None | IoControl::Cost(_) | IoControl::CostWithFlushes { .. } => {}
    }
    scheduled.map_err(failed)?;
    if control.is_none() && tree.system.file(BFQ_WEIGHT).exists() {
        [&tree.workload, &tree.system]
            .iter()
            .try_for_each(|cgroup| cgroup.set(BFQ_WEIGHT, 100))
            .map_err(failed)?;
    }
    limits::set_max(&tree.system, disk.number, max).map_err(failed)?;
    limits::set_latency(&tree.workload, disk.number, latency).map_err(failed)
}

/// The files of the disk's queue that a recipe has lowered, with what they held before.
#[derive(Default)]
pub(crate) struct QueueBounds(Vec<(&'static str, u64)>);

impl QueueBounds {
    /// A limit that is stricter already stays.
    pub fn set(&mut self, disk: &Disk, recipe: &Recipe) -> Result<(), KernelError> {
        for (name, most) in limits::queue_bounds(recipe) {
            let found = pseudo_file::read_number::<u64>(disk.queue_file(name)).ok();
            if let Some((most, found)) =
                most.zip(found).filter(|(most, found)| limits::stricter(name, *most, *found) != *found)
            {
                self.0.push((name, found));
                settings::write(disk.queue_file(name), most)?;
            }
        }
        Ok(())
    }

    /// This has to come before a new scheduler, which gives the queue another depth.
    pub fn lift(&mut self, disk: &Disk) -> Result<(), KernelError> {
        self.0.drain(..).try_for_each(|(name, found)| settings::write(disk.queue_file(name), found))
    }
}
