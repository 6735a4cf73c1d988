//! The stick itself. It is mounted only while it is used, so that it can be pulled out at any prompt.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use isobench_linux::volume::{Content, Mounted, Volume};
use isobench_model::units::Bytes;
use isobench_telemetry::block::Disk;

const MOUNT_POINT: &str = "/stick";
const RESULTS: &str = "results";
/// The room for a long run's result, the draft that replaces it, its log and its reports, several times over.
const ROOM: Bytes = Bytes::mib(32);
/// USB disks are slow to appear.
const DEADLINE: Duration = Duration::from_secs(30);

/// The stick, known by the serial number of its FAT partition.
#[derive(Clone, Copy)]
pub struct Stick(pub u32);

impl Stick {
    pub fn is(self, volume: &Volume) -> bool {
        volume.content == Content::Fat32 { serial: self.0 }
    }

    pub fn mount(self) -> Result<Mounted> {
        let start = Instant::now();
        loop {
            if let Some(volume) =
                Disk::all(Path::new("/")).iter().flat_map(Volume::all_on).find(|it| self.is(it))
            {
                // FAT has no permissions, and `quiet` lets a change of them pass.
                let mounted = volume.mount("vfat", MOUNT_POINT.as_ref(), c"quiet,flush");
                return mounted.context("the stick cannot take results; is it write-protected?");
            }
            ensure!(
                start.elapsed() < DEADLINE,
                "cannot find the stick; plug it in, or copy the image over the whole of it, not file by file"
            );
            thread::sleep(Duration::from_millis(500));
        }
    }
}

pub fn results(stick: &Mounted) -> PathBuf {
    stick.path().join(RESULTS)
}

pub fn check_room(stick: &Mounted) -> Result<()> {
    let free = stick.free_space();
    ensure!(
        free >= ROOM,
        "the stick has {free} free, and a result needs {ROOM}; move files off it on another machine"
    );
    fs::create_dir_all(results(stick)).context("cannot make the stick's results folder")
}
