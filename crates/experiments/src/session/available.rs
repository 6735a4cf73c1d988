//! What is known of the memory that workloads can have.

use isobench_model::sample::{Group, Sample};
use isobench_model::units::Bytes;

#[derive(Clone, Copy, Debug)]
pub(crate) enum AvailableMemory {
    /// The kernel's estimate, which is cautious.
    Estimated(Bytes),
    Known(Bytes),
}

impl AvailableMemory {
    pub fn size(self) -> Bytes {
        let (Self::Estimated(size) | Self::Known(size)) = self;
        size
    }
}

/// Workloads that had to swap have shown how much memory there really is beside the balloon.
pub(super) fn held_while_swapping<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<Bytes> {
    let if_hog_runs = |sample: &Sample, amount: Bytes| if sample.hog.is_some() { amount } else { Bytes(0) };
    let swapping = samples.filter(|sample| {
        sample.groups[Group::WORKLOAD].swap + if_hog_runs(sample, sample.groups[Group::SYSTEM].swap)
            > Bytes(0)
    });
    swapping
        .map(|sample| {
            sample.groups[Group::WORKLOAD].memory + if_hog_runs(sample, sample.groups[Group::SYSTEM].memory)
        })
        .max()
}
