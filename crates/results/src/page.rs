//! Writes documents to files: `report`, the PDF of `format`, and the page that `tune` leaves.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use isobench_model::control_comparison::ControlComparison;
use isobench_model::job::Job;
use isobench_model::parse::UsageError;
use isobench_model::spec::{JobSpec, Kind};
use isobench_report::control_comparison::ControlComparisonView;
use isobench_report::{Document, is_ours};
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store::{self as store, beside};

use crate::Opened;

/// The bytes at a file's start that are read to tell whether isobench wrote it.
const START_BYTES: u64 = 1024;

#[derive(Clone, Copy)]
pub enum Medium {
    Html,
    Pdf,
}

/// A file that a document may be written to.
pub struct Destination {
    pub path: PathBuf,
    pub format: Medium,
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

    /// Writes the document, but never over a result, nor over the user's own file unless they named it.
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
        let access = store::Access::of_derived(sources);
        if self.is_named {
            ensure!(
                !store::holds_data(&self.path),
                "{shown} holds a result or other data; name another file"
            );
            return Ok(store::replace_as(&store::follow_links(&self.path), access, |out| {
                out.write_all(&bytes)
            })?);
        }
        ensure!(
            !self.path.is_file() || self.holds_ours(),
            "{shown} was not written by isobench; move it away, or name the file with report -o"
        );
        Ok(store::replace_as(&self.path, access, |out| out.write_all(&bytes))?)
    }

    fn holds_ours(&self) -> bool {
        let mut start = Vec::new();
        let read = File::open(&self.path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start));
        read.is_ok() && is_ours(&start)
    }
}

impl Medium {
    pub fn name(self) -> &'static str {
        match self {
            Self::Html => "html",
            Self::Pdf => "pdf",
        }
    }
}

pub fn jobs_document(jobs: &[Job], result: &Path) -> Document {
    isobench_report::document(jobs, result.file_name().map(|name| name.to_string_lossy()).as_deref())
}

pub fn comparison_document(comparison: &ControlComparison, result: &Path) -> Document {
    ControlComparisonView::of(comparison, &result.file_name().unwrap_or_default().to_string_lossy())
        .document()
}

pub fn report(result: &Path, output: Option<&Path>) -> Result<Destination> {
    let destination =
        output.map_or_else(|| Ok(Destination::beside(result, Medium::Html)), Destination::named)?;
    let document = match Opened::open(result)? {
        Opened::Jobs(stored) => {
            ensure!(!stored.jobs.is_empty(), "{} holds no jobs; `run` or `tune` adds them", result.display());
            jobs_document(&stored.all(StoredJob::read)?, result)
        }
        Opened::Try(comparison) => comparison_document(&comparison, result),
        Opened::Micro(micro) => isobench_micro::render::document(&micro),
        Opened::Imported(_) => bail!(
            "{} is not a result file, and holds only parameters; `summary` shows them",
            result.display()
        ),
    };
    destination.write(&document, &[result]).map(|()| destination)
}

/// The PDF leaves out the tuning jobs that `spec` does not name.
pub fn write_pdf(stored: &ResultFile, spec: &JobSpec, file: &str) -> Result<()> {
    let destination = match file {
        "" => Destination::beside(&stored.path, Medium::Pdf),
        _ => Destination { path: file.into(), format: Medium::Pdf, is_named: true },
    };
    let mut jobs = stored.all(StoredJob::read)?;
    jobs.retain(|job| job.spec.kind != Kind::IocostTune || spec.names(&job.spec));
    // Nothing is logged, since iocost-benchmarks-ci takes anything on stderr for a failure.
    destination.write(&jobs_document(&jobs, &stored.path), &[&stored.path])
}

/// A run that has its result does not fail for want of a page.
pub fn leave_beside(result: &Path, document: &Document) -> Option<PathBuf> {
    let destination = Destination::beside(result, Medium::Html);
    let written = destination.write(document, &[result]).map(|()| destination.path);
    written.map_err(|error| isobench_tui::notice(&format!("no report was written: {error:#}"))).ok()
}
