//! Follows a log, and gives each latency in it to the turn in which its request began.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use isobench_model::request_latency::Latencies;
use isobench_workloads::command::LinePattern;

/// A longer line is taken in parts.
const LONGEST_LINE: usize = 1 << 16;

pub(crate) struct Log {
    path: PathBuf,
    pattern: LinePattern,
    reader: BufReader<File>,
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
    /// When each turn began and ended, with its latencies.
    pub turns: Vec<(Instant, Option<Instant>, Latencies)>,
}

impl Log {
    pub fn open(path: &Path, pattern: LinePattern) -> io::Result<Self> {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is no plain file"));
        }
        let mut reader = BufReader::new(File::open(path)?);
        reader.seek(SeekFrom::End(0))?;
        Ok(Self { path: path.to_owned(), pattern, reader, line: Vec::new(), turns: Vec::new() })
    }

    /// Reads what has been written since the last call. A log that was rotated or emptied is read from its start.
    pub fn read(&mut self, now: Instant) -> io::Result<()> {
        self.read_lines(now)?;
        let (ours, position) = (self.reader.get_ref().metadata()?.ino(), self.reader.stream_position()?);
        if fs::metadata(&self.path).is_ok_and(|found| found.ino() != ours || found.len() < position) {
            (self.reader, self.line) = (BufReader::new(File::open(&self.path)?), Vec::new());
            self.read_lines(now)?;
        }
        Ok(())
    }

    fn read_lines(&mut self, now: Instant) -> io::Result<()> {
        while self.reader.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut self.line)? > 0 {
            if !self.line.ends_with(b"\n") && self.line.len() < LONGEST_LINE {
                continue;
            }
            let Some(latency) =
                self.pattern.latency(&String::from_utf8_lossy(&std::mem::take(&mut self.line)))
            else {
                continue;
            };
            let began = now.checked_sub(latency.seconds().duration());
            let is_in = |(start, end, _): &&mut (Instant, Option<Instant>, Latencies)| {
                began.is_some_and(|began| *start <= began && end.is_none_or(|end| began < end))
            };
            self.turns
                .iter_mut()
                .rfind(is_in)
                .into_iter()
                .for_each(|(.., latencies)| latencies.add(latency, 1));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::Duration;

    use isobench_workloads::command::ANY_TIME;

    use super::*;

    #[test]
    fn a_request_counts_for_the_turn_in_which_it_began_through_half_lines_and_a_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        fs::write(&path, "old 1 ms\n").unwrap();
        let (mut log, start) =
            (Log::open(&path, LinePattern::new(ANY_TIME).unwrap()).unwrap(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        log.turns = vec![(at(0), Some(at(10)), Latencies::default()), (at(15), None, Latencies::default())];
        let append = |bytes: &[u8]| {
            File::options().append(true).create(true).open(&path).unwrap().write_all(bytes).unwrap()
        };
        append(b"stuck 12 s\r\nbetween 7 s\n\xff quick 2 ms\nhalf 3");
        log.read(at(20)).unwrap();
        append(b"0 ms\n");
        fs::rename(&path, folder.path().join("log.1")).unwrap();
        append(b"rotated 4 ms\n");
        log.read(at(21)).unwrap();
        let worst = |latencies: &Latencies| {
            (latencies.count(), (latencies.percentile(100.0).unwrap().0 as f64).log10().round())
        };
        assert_eq!([0, 1].map(|turn| worst(&log.turns[turn].2)), [(1, 7.0), (3, 4.0)]);
    }
}
