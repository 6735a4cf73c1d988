//! The service's data files, seen as one run of pages.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use isobench_model::units::Bytes;
use rand::Rng;
use rustix::fs::{Advice, fadvise};

use crate::WorkloadError;
use crate::mapping::{PAGE, pages_in};

const BULK_PAGES: usize = 64;

pub(super) struct DataFiles {
    dir: PathBuf,
    pages_per_file: usize,
}

impl DataFiles {
    pub fn new(dir: &Path, file_size: Bytes) -> Result<Self, WorkloadError> {
        let dir = dir.join("data");
        fs::create_dir_all(&dir).map_err(|cause| WorkloadError::on("create", &dir, cause))?;
        Ok(Self { dir, pages_per_file: pages_in(file_size).max(1).next_multiple_of(BULK_PAGES) })
    }

    fn path(&self, number: usize) -> PathBuf {
        self.dir.join(format!("{number:05}"))
    }

    /// Makes the files that hold `pages`, unless they are there, and leaves them out of the cache.
    /// Cached pages would stay charged to whichever cgroup read them last time.
    pub fn provide(&self, pages: Range<usize>, rng: &mut impl Rng) -> Result<(), WorkloadError> {
        for number in pages.start.div_ceil(self.pages_per_file)..pages.end.div_ceil(self.pages_per_file) {
            let path = self.path(number);
            self.provide_file(&path, rng).map_err(|cause| WorkloadError::on("create", &path, cause))?;
        }
        Ok(())
    }

    fn provide_file(&self, path: &Path, rng: &mut impl Rng) -> io::Result<()> {
        if !fs::symlink_metadata(path).is_ok_and(|found| found.len() == (self.pages_per_file * PAGE) as u64) {
            let _ = fs::remove_file(path);
            let mut file = File::create_new(path)?;
            let mut bulk = vec![0; BULK_PAGES * PAGE];
            for _ in 0..self.pages_per_file / BULK_PAGES {
                rng.fill_bytes(&mut bulk);
                file.write_all(&bulk)?;
            }
            file.sync_data()?;
        }
        Ok(fadvise(File::open(path)?, 0, None, Advice::DontNeed)?)
    }

    /// Reads the files that hold the first `pages` into the cache, coldest first.
    pub fn preload(&self, pages: usize) -> Result<(), WorkloadError> {
        for path in (0..pages.div_ceil(self.pages_per_file)).rev().map(|number| self.path(number)) {
            File::open(&path)
                .and_then(|mut file| io::copy(&mut file, &mut io::sink()))
                .map_err(|cause| WorkloadError::on("read", &path, cause))?;
        }
        Ok(())
    }

    /// Appends the first `bytes_per_page` of each page to `out`, stopping at the file's end.
    /// Returns how many pages that was.
    pub fn read_chunk(
        &self,
        chunk: Range<usize>,
        bytes_per_page: usize,
        out: &mut Vec<u8>,
    ) -> Result<usize, WorkloadError> {
        let path = self.path(chunk.start / self.pages_per_file);
        let first = chunk.start % self.pages_per_file;
        let pages = first..(first + chunk.len()).min(self.pages_per_file);
        let mut read = || {
            let file = File::open(&path)?;
            pages.clone().try_for_each(|page| {
                let start = out.len();
                out.resize(start + bytes_per_page, 0);
                file.read_exact_at(&mut out[start..], (page * PAGE) as u64)
            })
        };
        read().map_err(|cause| WorkloadError::on("read", &path, cause))?;
        Ok(pages.len())
    }
}
