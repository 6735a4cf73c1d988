//! Says which benchmark is running. It writes only between workers, so it disturbs no measurement.

use std::env;
use std::io::{self, IsTerminal, Write};

const CLEAR_LINE: &str = "\r\x1b[K";

pub enum Ticker {
    Silent,
    Lines,
    /// One line that is written over, and cleared at the end.
    InPlace,
}

impl Ticker {
    pub fn of(console: crate::Console) -> Self {
        let can_clear = io::stderr().is_terminal() && env::var("TERM").is_ok_and(|kind| kind != "dumb");
        match (console.verbosity > 0 || console.is_plain, can_clear) {
            (true, _) => Self::Lines,
            (false, true) => Self::InPlace,
            (false, false) => Self::Silent,
        }
    }

    pub fn starting(&self, bench: impl std::fmt::Display, done: f64) {
        let line = format!("[{:>3.0}%] {bench}", 100.0 * done);
        match self {
            Self::Silent => {}
            Self::Lines => crate::log::log(&line),
            Self::InPlace => _ = write!(io::stderr(), "{CLEAR_LINE}{line}"),
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Self::InPlace = self {
            _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}
