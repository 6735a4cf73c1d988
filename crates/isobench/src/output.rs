//! Results go to stdout, where a closed pipe is no error. Consent is asked for on the terminal.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use isobench_model::job::Job;
use isobench_model::parse::UsageError;
use isobench_report::{JobsDocument, Layout, NextCommand, printable};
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

    /// Prints the summaries of jobs from this file.
    pub fn print_jobs(self, jobs: &[Job], path: &Path) -> Result<()> {
        print(&summaries(jobs, self).with_context(|| path.display().to_string())?)
    }

    /// Prints the text, or as JSON the summaries of the jobs that it is about.
    pub fn print_beside(self, jobs: &[Job], text: &str) -> Result<()> {
        if self == Self::Json { print(&summaries(jobs, self)?) } else { print(text) }
    }
}

pub fn with_files(text: &str, path: &Path, page: Option<&Path>) -> String {
    let shown = |path: &Path| printable(&path.to_string_lossy());
    let report = page.map_or_else(
        || format!("`{}` draws it.", NextCommand::on(path, "report").for_terminal()),
        |page| format!("Report: {}", shown(page)),
    );
    format!("\n{}\n\nResult file: {}\n{report}", text.trim_end(), shown(path))
}

/// An item may have further lines, which are indented.
pub fn bullets(items: &[String]) -> String {
    let bullet = |item: &String| {
        format!("  - {}\n", item.split("\n  ").map(printable).collect::<Vec<_>>().join("\n  "))
    };
    items.iter().map(bullet).collect()
}

pub fn ask() -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        UsageError("there is no terminal to ask on; add --yes to go on".to_owned())
    );
    isobench_tui::log("Go on? [y/N]");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "stopped; nothing was changed");
    Ok(())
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

fn summaries(jobs: &[Job], format: Format) -> Result<String> {
    render(&jobs.iter().map(|job| (job, Layout::SUMMARY)).collect::<Vec<_>>(), format)
}

pub fn render(shown: &[(&Job, Layout)], format: Format) -> Result<String> {
    if format == Format::Json {
        return to_json(&JobsDocument::of(shown)?);
    }
    let texts = shown.iter().map(|(job, view)| isobench_resctl::text::render(job, *view));
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n"))
}
