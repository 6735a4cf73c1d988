//! The host's end of the line channel.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// These two limits bound what a runaway guest can make the host hold.
const MAX_LINE_BYTES: u64 = 256 << 20;
const MAX_UNREAD_LINES: usize = 16_384;

#[derive(Debug, PartialEq)]
pub enum Broken {
    TimedOut,
    Closed,
}

pub struct Channel {
    socket: UnixStream,
    lines: Receiver<String>,
}

impl Channel {
    /// Returns the socket for QEMU too. A send fails once it has made no progress for `patience`.
    pub fn open(patience: Duration) -> io::Result<(Self, UnixStream)> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_write_timeout(Some(patience))?;
        let mut source = BufReader::new(socket.try_clone()?);
        let (sender, lines) = mpsc::sync_channel(MAX_UNREAD_LINES);
        // Reading all the time keeps a busy host from stalling the guest's writes.
        thread::Builder::new()
            .name("lab-channel".into())
            .spawn(move || while read_line(&mut source).is_some_and(|line| sender.send(line).is_ok()) {})?;
        Ok((Self { socket, lines }, far_end))
    }

    pub fn send(&mut self, line: &str) -> Result<(), Broken> {
        self.socket.write_all(format!("{line}\n").as_bytes()).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Broken::TimedOut,
            _ => Broken::Closed,
        })
    }

    pub fn receive(&mut self, deadline: Duration) -> Result<String, Broken> {
        self.lines.recv_timeout(deadline).map_err(|error| match error {
            RecvTimeoutError::Timeout => Broken::TimedOut,
            RecvTimeoutError::Disconnected => Broken::Closed,
        })
    }
}

/// A line that was cut short is not a line.
fn read_line(source: &mut impl BufRead) -> Option<String> {
    let mut raw = Vec::new();
    source.take(MAX_LINE_BYTES).read_until(b'\n', &mut raw).ok()?;
    raw.strip_suffix(b"\n").map(|line| String::from_utf8_lossy(line).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BRIEF: Duration = Duration::from_millis(20);
    const AMPLE: Duration = Duration::from_secs(10);

    #[test]
    fn only_whole_lines_arrive_and_they_outlast_the_sender() {
        let (mut channel, mut far_end) = Channel::open(BRIEF).unwrap();
        far_end.write_all(b"fir").unwrap();
        assert_eq!(channel.receive(BRIEF), Err(Broken::TimedOut));
        far_end.write_all(b"st\n\ncut").unwrap();
        drop(far_end);
        assert_eq!(channel.receive(AMPLE).unwrap(), "first");
        assert_eq!(channel.receive(AMPLE).unwrap(), "");
        assert_eq!(channel.receive(AMPLE), Err(Broken::Closed));
    }

    #[test]
    fn sending_to_a_deaf_peer_gives_up() {
        let (mut channel, _far_end) = Channel::open(BRIEF).unwrap();
        assert_eq!(channel.send(&"x".repeat(32 << 20)), Err(Broken::TimedOut));
    }
}
