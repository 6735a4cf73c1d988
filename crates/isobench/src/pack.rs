//! `pack`: one archive to hand to someone else.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use isobench_model::file::{self, FileError};
use serde_json::json;

use crate::cli::Cli;
use crate::output;
use crate::stored::{Stored, beside, stem_of};

pub fn pack(cli: &Cli) -> Result<()> {
    let path = cli.required_result()?;
    let stored = Stored::load(path)?;
    stored.require_samples("pack")?;
    let summary = output::summaries(&stored.jobs, false).with_context(|| path.display().to_string())?;
    let result = fs::read(path).map_err(|cause| FileError::Read { path: path.to_owned(), cause })?;

    let name = Path::new(path.file_name().unwrap_or_default());
    let stem = stem_of(name);
    let members = [(stem.join(name), result), (stem.join("summary.txt"), summary.into_bytes())];
    let archive_path = beside(path, "tar.gz");
    let measured_at = stored.jobs.iter().map(|job| job.period.1).max().unwrap_or_default();
    file::replace(&archive_path, |out| {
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
        file::compress(out, &archive.into_inner()?)
    })?;

    let (archive, files) =
        (archive_path.to_string_lossy(), members.map(|(name, _)| name.display().to_string()));
    output::print(&match cli.json {
        true => format!("{:#}", json!({"archive": archive, "files": files})),
        false => isobench_report::printable(&archive),
    })
}
