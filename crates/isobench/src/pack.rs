//! `pack`: one archive to hand to someone else.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store::{self as store, FileError, beside, stem_of};
use serde::Serialize;

use crate::output;
use crate::output::Format;
use crate::stored::require_samples;

pub fn pack(path: &Path, format: Format) -> Result<()> {
    let stored = ResultFile::open(path)?;
    require_samples(&stored, "pack")?;
    let jobs = stored.all(StoredJob::read)?;
    let summary = output::summaries(&jobs, Format::Text).with_context(|| path.display().to_string())?;
    let result = fs::read(path).map_err(|cause| FileError::Read { path: path.to_owned(), cause })?;

    let name = Path::new(path.file_name().unwrap_or_default());
    let stem = stem_of(name);
    let members = [(stem.join(name), result), (stem.join("summary.txt"), summary.into_bytes())];
    let archive_path = beside(path, "tar.gz");
    let measured_at = jobs.iter().map(|job| job.period.1).max().unwrap_or_default();
    store::replace(&archive_path, |out| {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, content) in &members {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(measured_at.0);
            archive.append_data(&mut header, name, content.as_slice())?;
        }
        store::compress(out, &archive.into_inner()?)
    })?;

    let (archive, files) =
        (archive_path.to_string_lossy(), members.map(|(name, _)| name.display().to_string()));
    format.print(&Packed { archive: &archive, files }, &isobench_report::printable(&archive))
}

#[derive(Serialize)]
struct Packed<'a> {
    archive: &'a str,
    files: [String; 2],
}
