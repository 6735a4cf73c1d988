//! Results go to stdout and logs to stderr. A closed pipe is no error.

use std::io::{self, Write};

use anyhow::{Context, Result};
use isobench_results::job::Job;

pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout().lock(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

pub fn log(line: &str) {
    let _ = writeln!(io::stderr().lock(), "{line}");
}

/// The jobs' summaries, or one JSON document.
pub fn render(jobs: &[&Job], json: bool) -> Result<String> {
    if json {
        return Ok(isobench_report::json(jobs)?);
    }
    Ok(jobs.iter().map(|job| isobench_report::summary(job)).collect::<Result<Vec<_>, _>>()?.join("\n"))
}
