//! Says which benchmark is running. It writes only between workers, so it disturbs no measurement.

use std::env;
use std::io::{self, IsTerminal, Write};

use isobench_model::micro::Bench;

use crate::cli::Cli;
use crate::output;

const CLEAR_LINE: &str = "\r\x1b[K";

pub enum Progress {
    Silent,
    Lines,
    /// One line that is written over, and cleared at the end.
    InPlace,
}

impl Progress {
    pub fn of(cli: &Cli) -> Self {
        let can_clear = io::stderr().is_terminal() && env::var("TERM").is_ok_and(|kind| kind != "dumb");
        match (cli.verbose > 0 || cli.plain, can_clear) {
            (true, _) => Self::Lines,
            (false, true) => Self::InPlace,
            (false, false) => Self::Silent,
        }
    }

    pub fn starting(&self, bench: Bench, done: f64) {
        let line = format!("[{:>3.0}%] {bench}", 100.0 * done);
        match self {
            Self::Silent => {}
            Self::Lines => output::log(&line),
            Self::InPlace => _ = write!(io::stderr(), "{CLEAR_LINE}{line}"),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Self::InPlace = self {
            _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}
