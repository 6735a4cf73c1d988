//! Results go to stdout and logs to stderr. A closed pipe is no error.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use isobench_model::job::Job;
use isobench_report::{JobsDocument, Layout, printable};
use serde::Serialize;

static LOG_FILE: OnceLock<File> = OnceLock::new();

pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout().lock(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

pub fn copy_log_to(path: &Path) -> Result<()> {
    let file = File::options().create(true).append(true).open(path);
    let file =
        file.map_err(|cause| anyhow!("cannot log to {}: {cause}; choose a writable folder", path.display()))?;
    LOG_FILE.get_or_init(|| file);
    Ok(())
}

/// Messages quote files and devices, so their control characters are escaped.
pub fn log(text: &str) {
    let lines: String = text.split('\n').map(|line| printable(line) + "\n").collect();
    let _ = io::stderr().write_all(lines.as_bytes());
    if let Some(mut file) = LOG_FILE.get() {
        let _ = file.write_all(lines.as_bytes());
    }
}

pub fn notice(text: &str) {
    log(&format!("notice: {text}"));
}

pub fn to_json(document: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(document)?)
}

/// The jobs' summaries, or one JSON document.
pub fn summaries<'a>(jobs: impl IntoIterator<Item = &'a Job>, json: bool) -> Result<String> {
    render(&jobs.into_iter().map(|job| (job, Layout::SUMMARY)).collect::<Vec<_>>(), json)
}

pub fn render(shown: &[(&Job, Layout)], json: bool) -> Result<String> {
    if json {
        return to_json(&JobsDocument::of(shown)?);
    }
    let texts = shown.iter().map(|(job, view)| isobench_resctl::text::render(job, *view));
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n"))
}
