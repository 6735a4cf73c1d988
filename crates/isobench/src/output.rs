//! Results go to stdout. A closed pipe is no error.

use std::io::{self, Write};

use anyhow::{Context, Result};
use isobench_deploy::Notes;
use isobench_model::job::Job;
use isobench_report::{JobsDocument, Layout, printable};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn print(self, document: &impl Serialize, text: &str) -> Result<()> {
        if self == Self::Json { print(&to_json(document)?) } else { print(text) }
    }
}

pub fn warn(text: impl AsRef<str>) {
    isobench_tui::log(&printable(&format!("warning: {}", text.as_ref())));
}

/// Logs what `work` notes, whether or not it succeeds.
pub fn noting<T>(work: impl FnOnce(&mut Notes) -> T) -> T {
    let mut notes = Notes::default();
    let outcome = work(&mut notes);
    notes.0.iter().for_each(|note| isobench_tui::log(&printable(&note.to_string())));
    outcome
}

pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout().lock(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

pub fn to_json(document: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(document)?)
}

/// The jobs' summaries, or one JSON document.
pub fn summaries<'a>(jobs: impl IntoIterator<Item = &'a Job>, format: Format) -> Result<String> {
    render(&jobs.into_iter().map(|job| (job, Layout::SUMMARY)).collect::<Vec<_>>(), format)
}

pub fn render(shown: &[(&Job, Layout)], format: Format) -> Result<String> {
    if format == Format::Json {
        return to_json(&JobsDocument::of(shown)?);
    }
    let texts = shown.iter().map(|(job, view)| isobench_resctl::text::render(job, *view));
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n"))
}
