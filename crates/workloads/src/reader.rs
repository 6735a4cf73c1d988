//! A neighbour that reads one file from start to end, again and again, as a backup does.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use isobench_model::units::Bytes;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::fs::{Advice, fadvise};

use crate::WorkloadError;
use crate::progress::Progress;

const BLOCK: Bytes = Bytes::mib(1);

pub fn run(dir: &Path, file_size: Bytes, progress: &Progress) -> Result<Infallible, WorkloadError> {
    let mut block = vec![0; BLOCK.0 as usize];
    let mut file = create(dir, file_size, &mut block)
        .map_err(|cause| WorkloadError::new("make the reader's file", cause))?;
    loop {
        read_through(&mut file, &mut block, progress)
            .map_err(|cause| WorkloadError::new("read the reader's file", cause))?;
    }
}

/// Of random bytes, which no filesystem or drive can compress.
fn create(dir: &Path, size: Bytes, block: &mut [u8]) -> io::Result<File> {
    fs::create_dir_all(dir)?;
    let mut file =
        File::options().read(true).write(true).create(true).truncate(true).open(dir.join("data"))?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    for _ in 0..size.0.div_ceil(BLOCK.0).max(1) {
        random.fill_bytes(block);
        file.write_all(block)?;
    }
    file.sync_all().map(|()| file)
}

/// The cached pages go first, so that each pass reaches the disk.
fn read_through(file: &mut File, block: &mut [u8], progress: &Progress) -> io::Result<()> {
    fadvise(&*file, 0, None, Advice::DontNeed)?;
    file.rewind()?;
    while let count @ 1.. = file.read(block)? {
        progress.add(Bytes(count as u64));
    }
    Ok(())
}
