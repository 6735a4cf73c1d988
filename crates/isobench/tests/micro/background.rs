//! A server process that ends when it is dropped.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};

pub struct Background(pub Child);

impl Background {
    /// Returns once it has printed a line that holds `cue`, with that line.
    pub fn start(command: &mut Command, cue: &str) -> io::Result<(Self, String)> {
        let mut server = Self(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        let lines = server.0.stdout.as_mut().into_iter().flat_map(|stdout| BufReader::new(stdout).lines());
        let line = lines.map_while(Result::ok).find(|line| line.contains(cue));
        Ok((server, line.ok_or_else(|| io::Error::other(format!("{command:?} ended before {cue:?}")))?))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
