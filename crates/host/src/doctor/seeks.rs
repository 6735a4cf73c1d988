//! Whether a disk that calls itself rotational is too slow to tune. Many virtual disks and RAID
//! adapters call themselves that wrongly, so this reads it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{io, thread};

use isobench_telemetry::block::Disk;
use rustix::fs::{Mode, OFlags};

use super::{Check, Finding};
use crate::{Needs, Survey};

const READERS: usize = 16;
const READING_TIME: Duration = Duration::from_secs(2);

#[repr(align(4096))]
struct Block([u8; 4096]);

pub fn examine(survey: &Survey, disk: &Disk, needs: &Needs) -> Finding {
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

fn random_reads_a_second(survey: &Survey, disk: &Disk) -> io::Result<f64> {
    let flags = OFlags::RDONLY | OFlags::DIRECT | OFlags::CLOEXEC;
    let device = File::from(rustix::fs::open(survey.path("/dev").join(&disk.name), flags, Mode::empty())?);
    let (size, start) = (size_of::<Block>() as u64, Instant::now());
    let read = || -> io::Result<u32> {
        let (mut block, mut count) = (Block([0; 4096]), 0);
        while start.elapsed() < READING_TIME {
            device.read_exact_at(&mut block.0, size * rand::random_range(0..(disk.size.0 / size).max(1)))?;
            count += 1;
        }
        Ok(count)
    };
    let count: io::Result<u32> = thread::scope(|scope| {
        let readers = [(); READERS].map(|()| scope.spawn(read));
        readers.into_iter().map(|reader| reader.join().unwrap_or(Ok(0))).sum()
    });
    Ok(f64::from(count?) / start.elapsed().as_secs_f64())
}
