//! Whether a disk that calls itself rotational is too slow to tune. Many virtual disks and RAID
//! adapters call themselves that wrongly, so this reads it.

use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::block::Disk;
use isobench_workloads::iogen::{self, IogenError};

use super::{Check, Finding};
use crate::{RequiredResources, Survey};

pub fn examine(survey: &Survey, disk: &Disk, needs: &RequiredResources) -> Finding {
    let (check, least) = (Check("rotational"), needs.least_iops);
    match random_reads_a_second(survey, disk) {
        Ok(iops) if iops >= least.into() => check.met(format!("{} does {iops:.0} random reads a second", disk.name)),
        Ok(iops) => check.objection(
            format!("{} does {iops:.0} random reads a second, and the service needs {least}: a hard disk is too slow to tune", disk.name),
            "use -d with a folder on an SSD; `isobench run iocost-params` measures this disk's model alone",
        ),
        Err(_) => check.caveat(
            format!("{} may be a hard disk, and one that does under {least} random reads a second is too slow to tune", disk.name),
            "run doctor as root, which reads it for two seconds to find out",
        ),
    }
}

fn random_reads_a_second(survey: &Survey, disk: &Disk) -> Result<f64, IogenError> {
    let job = IoJob {
        direction: Direction::Read,
        pattern: Pattern::Random,
        file_size: disk.size,
        block: Bytes::kib(4),
        jobs: 1,
        depth: 16,
        ramp: Seconds(0.0),
        duration: Seconds(2.0),
        tail: Seconds(0.0),
        skip: Bytes(0),
        iops_cap: None,
    };
    Ok(iogen::read_device(&survey.path("/dev").join(&disk.name), &job, disk.logical_block)?.iops())
}
