//! Writes documents to files: `report`, the PDF of `format`, and the page that `tune` leaves.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use isobench_micro::file::is_micro_file;
use isobench_model::contest::Contest;
use isobench_model::job::Job;
use isobench_model::spec::{JobSpec, Kind};
use isobench_report::contest::ContestView;
use isobench_report::{Document, is_ours, printable};
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store as store;
use isobench_store::{beside, contest_file};
use serde::Serialize;

use crate::output::Format;
use crate::request::UsageError;

/// Enough of a file to tell whose it is.
const START_BYTES: u64 = 1024;

#[derive(Clone, Copy)]
enum Medium {
    Html,
    Pdf,
}

/// A file that a document may be written to.
pub struct Destination {
    pub path: PathBuf,
    format: Medium,
    is_named: bool,
}

impl Destination {
    /// The name's ending chooses the format.
    pub fn named(path: &Path) -> Result<Self, UsageError> {
        let format = match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("html" | "htm") => Medium::Html,
            Some("pdf") => Medium::Pdf,
            _ => {
                return Err(UsageError(format!(
                    "cannot tell the format of {}; end its name in .html or .pdf",
                    path.display()
                )));
            }
        };
        Ok(Self { path: path.to_owned(), format, is_named: true })
    }

    fn beside(result: &Path, format: Medium) -> Self {
        Self { path: beside(result, format.name()), format, is_named: false }
    }

    /// Never over a result, nor over somebody's own file unless they named it.
    pub fn write(&self, document: &Document, sources: &[&Path]) -> Result<()> {
        let shown = self.path.display();
        ensure!(
            !sources.iter().any(|source| store::is_same(source, &self.path)),
            "{shown} is the result itself; name another file"
        );
        let bytes = match self.format {
            Medium::Html => document.html().into_bytes(),
            Medium::Pdf => document.pdf(),
        };
        if self.is_named {
            ensure!(
                !store::holds_data(&self.path),
                "{shown} holds a result or other data; name another file"
            );
            return Ok(store::replace(&self.path, |out| out.write_all(&bytes))?);
        }
        ensure!(
            !self.path.is_file() || self.holds_ours(),
            "{shown} was not written by isobench; move it away, or name the file with report -o"
        );
        Ok(store::replace_unfollowed(&self.path, |out| out.write_all(&bytes))?)
    }

    fn holds_ours(&self) -> bool {
        let mut start = Vec::new();
        let read = File::open(&self.path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start));
        read.is_ok() && is_ours(&start)
    }
}

impl Medium {
    fn name(self) -> &'static str {
        match self {
            Self::Html => "html",
            Self::Pdf => "pdf",
        }
    }
}

fn write(jobs: &[Job], result: &Path, destination: &Destination) -> Result<()> {
    ensure!(!jobs.is_empty(), "{} holds no jobs; `run` or `tune` adds them", result.display());
    let name = result.file_name().map(|name| name.to_string_lossy());
    destination.write(&isobench_report::document(jobs, name.as_deref()), &[result])
}

fn write_contest(contest: &Contest, result: &Path, destination: &Destination) -> Result<()> {
    let name = result.file_name().unwrap_or_default().to_string_lossy();
    destination.write(&ContestView::of(contest, &name).document(), &[result])
}

pub fn report(result: &Path, output: Option<&Path>, format: Format) -> Result<()> {
    let destination =
        output.map_or_else(|| Ok(Destination::beside(result, Medium::Html)), Destination::named)?;
    match is_micro_file(result) {
        true => destination
            .write(&isobench_micro::render::document(&isobench_micro::file::load(result)?), &[result])?,
        false => {
            let text = store::read_text(result)?;
            match contest_file::is_one(&text) {
                true => write_contest(&contest_file::parse(result, &text)?, result, &destination)?,
                false => {
                    write(&ResultFile::parse(result, &text)?.all(StoredJob::read)?, result, &destination)?
                }
            }
        }
    }
    let written = destination.path.to_string_lossy();
    format.print(&Written { report: &written, format: destination.format.name() }, &printable(&written))
}

/// Leaves out the tuning jobs that `spec` does not name.
pub fn pdf_of(stored: &ResultFile, spec: &JobSpec, file: &str) -> Result<()> {
    let destination = match file {
        "" => Destination::beside(&stored.path, Medium::Pdf),
        _ => Destination { path: file.into(), format: Medium::Pdf, is_named: true },
    };
    let mut jobs = stored.all(StoredJob::read)?;
    jobs.retain(|job| job.spec.kind != Kind::IocostTune || spec.names(&job.spec));
    // Silently, since iocost-benchmarks-ci takes anything on stderr for a failure.
    write(&jobs, &stored.path, &destination)
}

pub fn leave_page(jobs: &[Job], result: &Path) -> Option<PathBuf> {
    leave(result, |destination| write(jobs, result, destination))
}

pub fn leave_page_of_contest(contest: &Contest, result: &Path) -> Option<PathBuf> {
    leave(result, |destination| write_contest(contest, result, destination))
}

/// A run that has its result does not fail for want of a page.
fn leave(result: &Path, write: impl FnOnce(&Destination) -> Result<()>) -> Option<PathBuf> {
    let destination = Destination::beside(result, Medium::Html);
    write(&destination)
        .map_err(|error| isobench_tui::notice(&format!("no report was written: {error:#}")))
        .ok()
        .map(|()| destination.path)
}

#[derive(Serialize)]
struct Written<'a> {
    report: &'a str,
    format: &'a str,
}
