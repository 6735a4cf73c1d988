//! What a run by a given profile takes of a host.

use isobench_model::control_comparison::TrySizes;
use isobench_model::profile::{MemoryProfile, Profile};
use isobench_model::rig::RequiredFeatures;
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::block::Disk;

/// The largest share of a machine's memory for the workloads; the rest is for the kernel and whatever else runs.
const MAX_SHARE: f64 = 0.8;
/// The share of the disk's write bandwidth that is used, as a rough mean over sizing and the hog.
const WRITE_DUTY: f64 = 0.25;
/// A margin of space, so that the filesystem is not measured at its last blocks.
const SPARE_SPACE: f64 = 1.05;

#[derive(Clone, Copy, Debug)]
pub struct RequiredResources {
    pub features: RequiredFeatures,
    pub memory: MemoryProfile,
    pub keeps_mglru: bool,
    /// The fewest random reads a second of a disk that can be tuned.
    pub least_iops: u32,
    /// Sizing overshoots to a heap of about twice the memory.
    pub swap: Bytes,
    /// The IO generator's file, and those of the services and the neighbours.
    pub files: Bytes,
}

impl RequiredResources {
    /// The resources that a whole `tune` needs.
    pub fn of(profile: &Profile) -> Self {
        Self::only_for(profile, RequiredFeatures::ALL)
    }

    pub fn only_for(profile: &Profile, features: RequiredFeatures) -> Self {
        let (memory, if_service) = (profile.memory, |size| if features.service { size } else { Bytes(0) });
        Self {
            features,
            memory,
            keeps_mglru: profile.keeps_mglru,
            least_iops: profile.sweep.min_iops,
            swap: if_service(profile.swap()),
            files: match features.comparison {
                true => {
                    TrySizes::of(profile).space()
                        + if features.model { profile.iogen.file_size } else { Bytes(0) }
                }
                false => {
                    profile.iogen.file_size
                        + if_service(memory.whole().scaled(1.5) + TrySizes::of(profile).space())
                }
            },
        }
    }

    /// The free space for a run on a disk that has this much swap of its own.
    pub fn space(&self, swap_on_disk: Bytes) -> Bytes {
        let swap_file = Some(self.swap).filter(|swap| *swap > swap_on_disk).unwrap_or_default();
        (self.files + swap_file).scaled(SPARE_SPACE)
    }

    /// Whether these are the lab's sizes, which are for a small emulated machine.
    pub fn is_tiny(&self) -> bool {
        self.memory.share < Bytes::mib(256)
    }
}

/// The standard profile, or else the largest that fits. It goes by total memory, so that a run resumes alike.
pub fn fitting_memory_profile(total: Bytes) -> MemoryProfile {
    let mut memory = MemoryProfile::of_machine(MemoryProfile::STANDARD_GIB);
    while let Some(gib @ 2..) = memory.gib
        && memory.share > total.scaled(MAX_SHARE)
    {
        memory = MemoryProfile::of_machine(gib / 2);
    }
    memory
}

/// About how much a run writes, and the write bandwidth that this assumes. `time` is the whole run's,
/// and `generating` the part of it that the IO generator takes, half of which is writing.
pub fn likely_writes(
    disk: &Disk,
    needs: &RequiredResources,
    known_wbps: Option<Bytes>,
    time: Seconds,
    generating: Seconds,
) -> (Bytes, Bytes) {
    let usual = match () {
        () if needs.is_tiny() => Bytes::mib(10),
        () if disk.rotational => Bytes::mib(150),
        () if disk.name.starts_with("nvme") => Bytes::gib(1),
        () => Bytes::mib(400),
    };
    let wbps = known_wbps.unwrap_or(usual);
    (needs.files + wbps.scaled(0.5 * generating.0 + WRITE_DUTY * (time.0 - generating.0)), wbps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_fits_the_machine_and_never_grows_with_it() {
        let totals = [Bytes::mib(3800), Bytes::mib(7800), Bytes::mib(15_600), Bytes::gib(2048)];
        assert_eq!(totals.map(|total| fitting_memory_profile(total).gib), [4, 8, 16, 16].map(Some));
    }
}
