//! What `tour` has to know of a machine before its first scene.

use isobench_model::control_comparison::TrySizes;
use isobench_model::dist::Direction::{Read, Write};
use isobench_model::io_job::IoJob;
use isobench_model::io_job::Pattern::{Random, Sequential};
use isobench_model::iocost::Model;
use isobench_model::profile::MemoryProfile;
use isobench_model::scenario::Setup;
use isobench_model::sysinfo::{Enforce, Requirement};
use isobench_model::units::{Bytes, Seconds};

use crate::io_load::small_job;
use crate::{ExperimentError, Retryable, Session, Strategy, memory, requirements};

const RAMP: Seconds = Seconds(0.3);
const DURATION: Seconds = Seconds(1.0);
const LARGE_BLOCK: Bytes = Bytes::kib(256);
/// Few large IOs are in flight, so that a slow disk soon empties its queue.
const LARGE_IN_FLIGHT: u32 = 8;
const SMALL_DEPTH: u32 = 16;
/// Larger files would take a cloud volume too long to fill.
const LARGEST_FILE: Bytes = Bytes::mib(256);

#[derive(Clone, Copy, Debug)]
pub struct TourCalibration {
    /// The model rests on a second of each load. That is enough to show iocost at work, and too little to deploy.
    pub model: Model,
    pub device: (u32, u32),
    pub cpus: u32,
    pub memory: MemoryProfile,
    pub balloon: Bytes,
    /// The sizes of the built-in workloads.
    pub sizes: TrySizes,
}

pub fn survey(session: &mut Session) -> Result<TourCalibration, ExperimentError> {
    session.begin(Strategy::Adaptive);
    let report = session.rig.inspect()?.report.clone();
    requirements::check(session, &[Requirement::Controllers, Requirement::IoCost, Requirement::Swap])?;
    let (sizes, balloon) = (TrySizes::of(session.profile()), memory::balloon_beside_hog(session)?);
    let sizes = TrySizes { file_size: sizes.file_size.min(LARGEST_FILE), ..sizes };
    session.configure(Setup { enforce: Enforce::EVERYTHING, ..Setup::default() })?;

    let mut speeds = |direction| -> Result<[u64; 3], ExperimentError> {
        let small = small_job(session, direction, Random);
        let small =
            IoJob { file_size: sizes.file_size, depth: SMALL_DEPTH, ramp: RAMP, duration: DURATION, ..small };
        let large =
            IoJob { pattern: Sequential, block: LARGE_BLOCK, jobs: 1, depth: LARGE_IN_FLIGHT, ..small };
        let bps = session.retrying(0, |session| session.run_io(large))?.bytes_per_second() as u64;
        let iops = session.retrying(0, |session| session.run_io(small))?.iops() as u64;
        match bps.min(iops) {
            0 => Err(Retryable::NoIo("the disk's speed".to_owned()).into()),
            _ => Ok([bps, iops, iops]),
        }
    };
    let ([rbps, rseqiops, rrandiops], [wbps, wseqiops, wrandiops]) = (speeds(Read)?, speeds(Write)?);
    Ok(TourCalibration {
        model: Model { rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops },
        device: report.scr_devnr,
        cpus: report.nr_cpus,
        memory: session.profile().memory,
        balloon,
        sizes,
    })
}
