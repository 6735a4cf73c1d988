//! The service's log: a line for each request, written buffered and never synced.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use isobench_model::service::ServiceConfig;
use isobench_model::units::Bytes;
use rand::Rng;

use crate::WorkloadError;

const MAX_FILE: Bytes = Bytes::gib(1);
const BACKLOG_SECONDS: u64 = 300;
/// Lines are written in batches, which spares a wake-up for each request.
const BATCH_TIME: Duration = Duration::from_millis(100);
const MAX_WRITE: usize = 1 << 16;

/// The count of lines that wait to be written.
pub(super) struct Backlog {
    lines: Mutex<u64>,
    drained: Condvar,
    limit: u64,
}

impl Backlog {
    pub fn new(config: &ServiceConfig) -> Self {
        Self {
            lines: Mutex::new(0),
            drained: Condvar::new(),
            limit: BACKLOG_SECONDS * u64::from(config.rps_max),
        }
    }

    /// Blocks while the backlog is full, which holds up the caller's next request.
    pub fn add_line(&self) {
        let lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        *self
            .drained
            .wait_while(lines, |lines| *lines >= self.limit)
            .unwrap_or_else(PoisonError::into_inner) += 1;
    }

    fn take(&self) -> u64 {
        let lines = std::mem::take(&mut *self.lines.lock().unwrap_or_else(PoisonError::into_inner));
        self.drained.notify_all();
        lines
    }
}

pub(super) struct Log {
    dir: PathBuf,
    line_length: usize,
    file_size: u64,
    files_kept: u64,
    file: Option<File>,
    written: u64,
    lines: u64,
}

impl Log {
    /// Starts afresh: a file's writeback stays charged to the cgroup that first wrote to it.
    pub fn create(dir: &Path, config: &ServiceConfig) -> Result<Self, WorkloadError> {
        let dir = dir.join("log");
        let _ = fs::remove_dir_all(&dir);
        fs::create_dir_all(&dir).map_err(|cause| WorkloadError::on("create", &dir, cause))?;
        let file_size = config.log_size.scaled(0.5).clamp(Bytes(1), MAX_FILE).0;
        Ok(Self {
            dir,
            line_length: config.log_bps.scaled(1.0 / f64::from(config.rps_max)).0 as usize,
            file_size,
            files_kept: (config.log_size.0 / file_size).max(1),
            file: None,
            written: 0,
            lines: 0,
        })
    }

    pub fn write_batch(&mut self, backlog: &Backlog, rng: &mut impl Rng) -> Result<(), WorkloadError> {
        std::thread::sleep(BATCH_TIME);
        self.write_lines(backlog.take(), rng)
            .map_err(|cause| WorkloadError::on("write the log in", &self.dir, cause))
    }

    fn write_lines(&mut self, count: u64, rng: &mut impl Rng) -> io::Result<()> {
        if self.line_length == 0 {
            return Ok(());
        }
        let mut text = Vec::new();
        for remaining in (0..count).rev() {
            let (start, end) = (text.len(), text.len() + self.line_length);
            self.lines += 1;
            write!(text, "request {} ", self.lines)?;
            let padding = text.len().clamp(start, end);
            text.resize(end, 0);
            rng.fill_bytes(&mut text[padding..]);
            text[end - 1] = b'\n';
            if remaining == 0 || end >= MAX_WRITE {
                self.append(&text)?;
                text.clear();
            }
        }
        Ok(())
    }

    fn append(&mut self, text: &[u8]) -> io::Result<()> {
        let number = self.written / self.file_size;
        let mut file = match self.file.take() {
            Some(file) => file,
            None => {
                if let Some(oldest) = number.checked_sub(self.files_kept) {
                    let _ = fs::remove_file(self.dir.join(oldest.to_string()));
                }
                File::create_new(self.dir.join(number.to_string()))?
            }
        };
        file.write_all(text)?;
        self.written += text.len() as u64;
        self.file = (self.written / self.file_size == number).then_some(file);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;
    use crate::service::tests::small_config;

    #[test]
    fn the_log_follows_log_bps_and_drops_old_files() {
        let dir = tempfile::tempdir().unwrap();
        let config =
            ServiceConfig { log_bps: Bytes(10_000), rps_max: 100, log_size: Bytes(20_000), ..small_config() };
        let mut log = Log::create(dir.path(), &config).unwrap();
        for _ in 0..5 {
            log.write_lines(100, &mut Xoshiro256PlusPlus::seed_from_u64(1)).unwrap();
        }
        let sizes: Vec<u64> =
            fs::read_dir(&log.dir).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).collect();
        assert_eq!((log.written, sizes), (50_000, vec![10_000, 10_000]));
    }
}
