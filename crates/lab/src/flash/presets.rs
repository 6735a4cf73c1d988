//! The named disks. Their true cliffs are in docs/figures.md, and results name them: do not change one.

use isobench_model::lab_disk::{LabDisk, Preset};
use isobench_model::units::{Bytes, Seconds};

use super::timing::{Cache, Design, Speed, Stalls};

pub fn design(preset: Preset) -> Design {
    let peak = LabDisk::from(preset);
    let steady = Design {
        read: Speed { iops: peak.iops.into(), bps: peak.bps },
        // An emulated CPU must keep up with the writes, or the model and the cliff would depend on the host.
        write: Speed { iops: 1600.0, bps: Bytes::mib(32) },
        buffer: Seconds(0.1),
        drain_beside_reads: 1.0,
        reads_beside_drain: 0.7,
        cache: None,
        stalls: Stalls { length: Seconds::millis(30.0), after: Seconds(2.0) },
    };
    match preset {
        Preset::FlashSteady => steady,
        Preset::Flash => Design { drain_beside_reads: 0.13, ..steady },
        Preset::FlashWeak => Design { drain_beside_reads: 0.075, ..steady },
        Preset::FlashCached => Design {
            drain_beside_reads: 0.1,
            cache: Some(Cache { size: Seconds(3.0), speedup: 3.0 }),
            ..steady
        },
        Preset::FlashStalling => Design { drain_beside_reads: 0.002, buffer: Seconds(0.01), ..steady },
    }
}
