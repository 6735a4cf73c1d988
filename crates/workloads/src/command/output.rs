//! Takes a command's output to its log, and never keeps the command waiting for the disk.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use isobench_model::units::Bytes;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use crate::WorkloadError;

const LONGEST_LOG: Bytes = Bytes::mib(64);
/// A longer line is taken in parts.
const LONGEST_LINE: u64 = 4096;
/// The lines that an error message quotes. The cause of a failure is often not in the very last one.
const LAST_LINES: usize = 3;
const MOST_CHARS_OF_EACH: usize = 200;
/// The wait for what a command printed as it ended.
const DRAIN_TIME: Duration = Duration::from_millis(300);

pub(crate) struct Output {
    /// What the command writes to.
    pub input: File,
    last_lines: Arc<Mutex<Vec<String>>>,
}

impl Output {
    pub fn to_log(log: &Path) -> Result<Self, WorkloadError> {
        let ends = io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
        ends.and_then(|ends| Self::start(log, ends, |_| {}))
            .map_err(|cause| WorkloadError::new("log its output", cause))
    }

    /// Reads through a terminal, since programs hold lines back from a pipe, and those would count in a later window.
    pub fn by_lines(log: &Path, see: impl Fn(&str) + Send + 'static) -> Result<Self, WorkloadError> {
        terminal()
            .and_then(|ends| Self::start(log, ends, see))
            .map_err(|cause| WorkloadError::new("log its output", cause))
    }

    fn start(
        log: &Path,
        (reader, writer): (OwnedFd, OwnedFd),
        see: impl Fn(&str) + Send + 'static,
    ) -> io::Result<Self> {
        let mut log =
            File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(log)?;
        let mut room = LONGEST_LOG - Bytes(log.metadata()?.len());
        let (sender, lines) = mpsc::channel::<Vec<u8>>();
        thread::Builder::new().spawn(move || lines.iter().try_for_each(|line| log.write_all(&line)))?;

        let output = Self { input: writer.into(), last_lines: Arc::default() };
        let (last_lines, mut reader) = (Arc::clone(&output.last_lines), BufReader::new(File::from(reader)));
        thread::Builder::new().spawn(move || {
            let mut line = Vec::new();
            while let Ok(length @ 1..) = reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
                let text = String::from_utf8_lossy(&line);
                see(&text);
                if !text.trim().is_empty() {
                    let mut kept = last_lines.lock().unwrap_or_else(PoisonError::into_inner);
                    kept.push(text.trim().chars().take(MOST_CHARS_OF_EACH).collect());
                    if kept.len() > LAST_LINES {
                        kept.remove(0);
                    }
                }
                room = room - Bytes(length as u64);
                let line = std::mem::take(&mut line);
                if room > Bytes(0) {
                    let _ = sender.send(line);
                }
            }
        })?;
        Ok(output)
    }

    pub fn drain(&self) {
        thread::sleep(DRAIN_TIME);
    }

    pub fn last_words(&self) -> Option<String> {
        self.drain();
        Some(self.last_lines.lock().unwrap_or_else(PoisonError::into_inner).join("\n"))
            .filter(|words| !words.is_empty())
    }
}

/// Returns the two ends of a terminal that passes bytes on as they are.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = tcgetattr(&writer)?;
    modes.make_raw();
    tcsetattr(&writer, OptionalActions::Now, &modes)?;
    Ok((reader, writer))
}
