//! A file of random data with no name, so that nothing is left however the process ends.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use isobench_model::units::Bytes;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::fs::{Advice, OFlags, fadvise, fcntl_setfl, fstatvfs};

use crate::error::{Attempt, Unable};
use crate::harness::Harness;
use crate::os::Mapping;

/// Sizes are whole multiples of this.
pub const CHUNK: Bytes = Bytes::mib(1);
/// Syncing this often shows how long the writing really takes.
const CHUNKS_PER_SYNC: u64 = 32;
/// The most of a filesystem's free space that a file takes.
const MAX_FREE_SHARE: f64 = 0.8;
/// Eviction is retried, since pages that readahead is still filling cannot be dropped.
const EVICTION_ATTEMPTS: u32 = 50;
const EVICTION_PAUSE: Duration = Duration::from_millis(20);

pub struct Scratch {
    pub file: File,
    pub size: Bytes,
    rng: Xoshiro256PlusPlus,
}

impl Scratch {
    /// An empty file that has room to grow to `most`, on a filesystem that can be made cold.
    pub fn create(folder: &Path, most: Bytes) -> Result<Self, Unable> {
        let unsuitable = |why: String| Unable(format!("{why}; give --path another folder"));
        let file = tempfile::tempfile_in(folder)
            .map_err(|cause| unsuitable(format!("cannot make a file in {}: {cause}", folder.display())))?;
        let mut scratch = Self { file, size: Bytes(0), rng: Xoshiro256PlusPlus::seed_from_u64(1) };
        scratch
            .grow_to(CHUNK, Duration::MAX)
            .and_then(|()| scratch.evict())
            .map_err(|why| unsuitable(why.0))?;
        let space = fstatvfs(&scratch.file).trying_to("ask for the free space")?;
        let free = Bytes(space.f_bavail.saturating_mul(space.f_frsize));
        // Some network filesystems report no size at all.
        if space.f_blocks > 0 && most > free.scaled(MAX_FREE_SHARE) {
            return Err(unsuitable(format!(
                "it needs a file of {most}, and {} has {free} free",
                folder.display()
            )));
        }
        Ok(scratch)
    }

    /// A file of the size that the user named, or else as much of `usual` as is written within `patience`.
    pub fn filled(harness: &mut Harness, usual: Bytes, patience: Duration) -> Result<Self, Unable> {
        let (size, patience) =
            harness.settings.file_size.map_or((usual, patience), |size| (size, Duration::MAX));
        let mut scratch = Self::create(harness.settings.folder(), size)?;
        scratch.grow_to(size, patience)?;
        if scratch.size < size {
            harness.warn(format!(
                "writing was slow, so the file has only {}; --file-size insists on more",
                scratch.size
            ));
        }
        Ok(scratch)
    }

    /// Turns direct IO on or off, and returns whether the filesystem allowed that.
    pub fn bypass_cache(&self, direct: bool) -> bool {
        fcntl_setfl(&self.file, if direct { OFlags::DIRECT } else { OFlags::empty() }).is_ok()
    }

    /// Stops early once it has taken `patience`. Random data has no holes and does not compress.
    pub fn grow_to(&mut self, size: Bytes, patience: Duration) -> Result<(), Unable> {
        let (start, mut chunk) = (Instant::now(), vec![0; CHUNK.0 as usize]);
        while self.size < size && start.elapsed() < patience {
            self.rng.fill_bytes(&mut chunk);
            self.file.write_all_at(&chunk, self.size.0).trying_to("write the file")?;
            self.size = self.size + CHUNK;
            if self.size.0.is_multiple_of(CHUNKS_PER_SYNC * CHUNK.0) {
                self.sync()?;
            }
        }
        self.sync()
    }

    fn sync(&self) -> Result<(), Unable> {
        self.file.sync_data().trying_to("write the file")
    }

    /// Drops this file, and no other, from the page cache, and makes sure that it went.
    pub fn evict(&self) -> Result<(), Unable> {
        for _ in 0..EVICTION_ATTEMPTS {
            self.advise(Bytes(0), Advice::DontNeed)?;
            if self.cached_share(self.size)? == 0.0 {
                return Ok(());
            }
            thread::sleep(EVICTION_PAUSE);
        }
        Err(Unable("the filesystem keeps its files in memory".to_owned()))
    }

    /// The advice covers the file from `start` on.
    pub fn advise(&self, start: Bytes, advice: Advice) -> Result<(), Unable> {
        fadvise(&self.file, start.0, None, advice).trying_to("advise the page cache")
    }

    /// The share of the first `size` bytes that is in the page cache.
    pub fn cached_share(&self, size: Bytes) -> Result<f64, Unable> {
        Mapping::of_file(&self.file, size)?.resident_share()
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Unable> {
        self.file.read_exact_at(buffer, offset).trying_to("read the file")
    }
}
