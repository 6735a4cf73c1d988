//! `file-write` and `fsync`: writes that reach storage, one at a time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use isobench_model::units::Bytes;
use rand::{Rng, RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::scratch::{CHUNK, Scratch};
use crate::error::{Attempt, Unable};
use crate::harness::{Harness, sample};
use crate::os::{Mapping, Usage};
use crate::reading::{Check, RoundSamples};
use crate::result::Unit;
use crate::timing::timed;

/// The file is small, since each round writes all of it again, and writing wears a drive.
const USUAL_FILE_SIZE: Bytes = Bytes::mib(64);
const QUICK_FILE_SIZE: Bytes = Bytes::mib(8);
/// Writing stops after this long, so a slow disk gets a smaller file than usual.
const WRITING_TIME: Duration = Duration::from_millis(500);
const LOG_SIZE: Bytes = Bytes::mib(4);
const PAGE: Bytes = Bytes::kib(4);
const WINDOW_MILLIS: u64 = 60;

struct Writer {
    scratch: Scratch,
    buffer: Mapping,
    rng: Xoshiro256PlusPlus,
    counts_writes: bool,
    /// The bytes written since the last check.
    written: Bytes,
    usage: Usage,
}

pub fn measure(harness: &mut Harness) -> Result<(), Unable> {
    let usual = if harness.settings.quick { QUICK_FILE_SIZE } else { USUAL_FILE_SIZE };
    let scratch = Scratch::filled(harness, usual, WRITING_TIME)?;
    let (size, window) = (scratch.size, harness.window(WINDOW_MILLIS));
    let mut writer = Writer::new(harness, scratch)?;
    let mut chunks = (0..size.0).step_by(CHUNK.0 as usize).cycle();
    for _ in harness.rounds.clone() {
        if writer.scratch.bypass_cache(true) {
            writer.scratch.evict()?;
            let times =
                sample(window, usize::MAX, || writer.write(CHUNK, chunks.next().unwrap_or_default()))?;
            let bytes = Bytes(CHUNK.0 * times.len() as u64);
            harness.record(rate("sequential-1m", bytes, times.iter().sum()).checked(writer.check()));
            let times = sample(window, usize::MAX, || {
                let page = writer.rng.random_range(0..size.0 / PAGE.0);
                writer.write(PAGE, page * PAGE.0)
            })?;
            harness.record(harness.singles("random-4k", times).checked(writer.check()));
            writer.scratch.bypass_cache(false);
        } else {
            for metric in ["sequential-1m", "random-4k"] {
                harness.skip(metric, Unable("the filesystem has no direct IO".to_owned()));
            }
        }
        writer.empty()?;
        let writing = (0..size.0).step_by(CHUNK.0 as usize).map(|offset| writer.write(CHUNK, offset));
        let time = writing.sum::<Result<Duration, _>>()? + writer.sync(File::sync_all)?;
        harness.record(rate("whole-file", size, time).checked(writer.check()));
    }
    Ok(())
}

/// Times the sync without the write before it, as fio and etcd do.
pub fn syncs(harness: &mut Harness) -> Result<(), Unable> {
    let mut scratch = Scratch::create(harness.settings.folder(), LOG_SIZE)?;
    scratch.grow_to(LOG_SIZE, Duration::MAX)?;
    let (mut writer, window) = (Writer::new(harness, scratch)?, harness.window(WINDOW_MILLIS));
    let mut within = (0..LOG_SIZE.0).step_by(PAGE.0 as usize).cycle();
    let mut beyond = (LOG_SIZE.0..).step_by(PAGE.0 as usize);
    // A page of a large folio would take its neighbours to the disk with it.
    writer.scratch.evict()?;
    for _ in harness.rounds.clone() {
        let kinds: [(_, &mut dyn Iterator<Item = u64>, Syncing); 2] = [
            ("fdatasync-overwrite", &mut within, File::sync_data),
            ("fsync-append", &mut beyond, File::sync_all),
        ];
        for (metric, offsets, syncing) in kinds {
            let times = sample(window, usize::MAX, || {
                writer.write(PAGE, offsets.next().unwrap_or_default())?;
                writer.sync(syncing)
            })?;
            harness.record(harness.singles(metric, times).checked(writer.check()));
        }
    }
    Ok(())
}

type Syncing = fn(&File) -> io::Result<()>;

/// All bytes over all time, so that stalls count.
fn rate(metric: &str, bytes: Bytes, time: Duration) -> RoundSamples {
    RoundSamples::new(metric, Unit::BytesPerSecond, vec![bytes.as_f64() / time.as_secs_f64()])
}

impl Writer {
    fn new(harness: &mut Harness, scratch: Scratch) -> Result<Self, Unable> {
        let (mut buffer, mut rng) = (Mapping::small_pages(CHUNK)?, Xoshiro256PlusPlus::seed_from_u64(2));
        rng.fill_bytes(buffer.bytes());
        let counts_writes = !harness.conditions.has_remote_files();
        Ok(Self { scratch, buffer, rng, counts_writes, written: Bytes(0), usage: Usage::now() })
    }

    fn write(&mut self, size: Bytes, offset: u64) -> Result<Duration, Unable> {
        let buffer = &mut self.buffer.bytes()[..size.0 as usize];
        // No two pages are alike, so that storage cannot keep one for many.
        buffer.chunks_mut(PAGE.0 as usize).for_each(|page| self.rng.fill_bytes(&mut page[..8]));
        self.written = self.written + size;
        let (time, outcome) = timed(|| self.scratch.file.write_all_at(buffer, offset));
        outcome.map(|()| time).trying_to("write the file")
    }

    fn sync(&self, syncing: Syncing) -> Result<Duration, Unable> {
        let (time, outcome) = timed(|| syncing(&self.scratch.file));
        outcome.map(|()| time).trying_to("sync the file")
    }

    /// The sync settles the freeing of the file's blocks before anything is timed.
    fn empty(&self) -> Result<(), Unable> {
        self.scratch.file.set_len(0).and_then(|()| self.scratch.file.sync_all()).trying_to("empty the file")
    }

    /// Checks that the bytes written since the last check were sent to storage.
    fn check(&mut self) -> Option<Check> {
        let (asked, sent) = (std::mem::take(&mut self.written), self.usage.growth().sent);
        self.usage = Usage::now();
        self.counts_writes.then(|| Check::of_storage("bytes to storage", asked, sent))
    }
}
