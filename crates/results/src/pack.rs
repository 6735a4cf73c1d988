//! `pack`: one archive to hand to someone else.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use isobench_model::units::UnixTime;
use isobench_report::Layout;
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store::{self as store, FileError, beside, stem_of};

use crate::run_log::RunLog;
use crate::study::require_samples;

/// Returns the archive, and the names in it.
pub fn pack(path: &Path) -> Result<(PathBuf, Vec<PathBuf>)> {
    let name = Path::new(path.file_name().unwrap_or_default());
    let (stem, run_log) = (stem_of(name), RunLog::beside(path));
    let (mut members, mut measured_at) = (Vec::new(), UnixTime::default());
    // A run that failed before its first result has only its log, which then matters most.
    if path.exists() || run_log.is_none() {
        let stored = ResultFile::open(path)?;
        require_samples(&stored, "pack")?;
        let jobs = stored.all(StoredJob::read)?;
        let texts = jobs.iter().map(|job| isobench_resctl::text::render(job, Layout::SUMMARY));
        let summary =
            texts.collect::<Result<Vec<_>, _>>().with_context(|| path.display().to_string())?.join("\n");
        let result = fs::read(path).map_err(|cause| FileError::Read { path: path.to_owned(), cause })?;
        members.extend([(stem.join(name), result), (stem.join("summary.txt"), summary.into_bytes())]);
        measured_at = jobs.iter().map(|job| job.period.1).max().unwrap_or_default();
    }
    match run_log {
        Some(RunLog { findings, log }) => members.extend([
            (stem.join("doctor.txt"), findings.into_bytes()),
            (stem.join("log.txt"), log.into_bytes()),
        ]),
        None => isobench_tui::notice(
            "no .runlog file lies beside the result, so the archive has no log and no findings",
        ),
    }

    let archive_path = beside(path, "tar.gz");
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

    Ok((archive_path, members.into_iter().map(|(name, _)| name).collect()))
}
