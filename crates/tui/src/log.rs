//! The log, which goes to stderr and to a file if one is named.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use isobench_deploy::Notes;
use isobench_report::printable;

static LOG_FILE: OnceLock<File> = OnceLock::new();
static TRANSCRIPT: Mutex<String> = Mutex::new(String::new());
/// The transcript's limit, which is some hours of the most detailed log.
const MAX_TRANSCRIPT_BYTES: usize = 2 << 20;

/// What has been logged so far.
pub fn transcript() -> String {
    TRANSCRIPT.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

pub fn copy_log_to(path: &Path) -> io::Result<()> {
    File::options().create(true).append(true).open(path).map(|file| _ = LOG_FILE.set(file))
}

/// Messages quote files and devices, so their control characters are escaped.
pub fn log(text: &str) {
    let lines: String = text.split('\n').map(|line| printable(line) + "\n").collect();
    let _ = io::stderr().write_all(lines.as_bytes());
    if let Some(mut kept) = TRANSCRIPT.lock().ok().filter(|kept| kept.len() < MAX_TRANSCRIPT_BYTES) {
        kept.push_str(&lines);
    }
    if let Some(mut file) = LOG_FILE.get() {
        let _ = file.write_all(lines.as_bytes());
    }
}

pub fn notice(text: &str) {
    log(&format!("notice: {text}"));
}

pub fn warn(text: impl AsRef<str>) {
    log(&printable(&format!("warning: {}", text.as_ref())));
}

/// Logs what `work` notes, whether or not it succeeds.
pub fn noting<T>(work: impl FnOnce(&mut Notes) -> T) -> T {
    let mut notes = Notes::default();
    let outcome = work(&mut notes);
    notes.0.iter().for_each(|note| log(&printable(&note.to_string())));
    outcome
}
