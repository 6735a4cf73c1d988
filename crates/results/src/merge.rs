//! `merge`: reads the sources, and guards what is already at the output's name.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use isobench_analysis::merge::{MergeOptions, Merger};
use isobench_analysis::tune::Solve;
use isobench_model::job::{Job, JobData};
use isobench_model::parse::UsageError;
use isobench_model::records::{Fate, SourceFate};
use isobench_model::spec::Kind;
use isobench_model::verification::Verification;
use isobench_resctl::file;
use isobench_resctl::file::{ResultFile, StoredJob};
use isobench_store::{self as store, WriteLock};

pub fn merge(
    path: &Path,
    sources: &[PathBuf],
    options: MergeOptions,
    solve: Solve,
    force: bool,
) -> Result<Vec<Job>> {
    if let Some(source) = sources.iter().find(|source| store::is_same(source, path)) {
        let source = source.display();
        bail!(UsageError(format!(
            "the merge would overwrite its source {source}; name another file with -r"
        )));
    }
    let _lock = WriteLock::take(path)?;

    let mut merger = Merger::new(options);
    for source in sources {
        add(&mut merger, &ResultFile::open(source)?);
    }
    let jobs = merger.finish(solve)?;
    check_replaceable(path, &jobs, force)?;

    for job in &jobs {
        let JobData::MergeInfo(record) = &job.data else { continue };
        for SourceFate { file, reason, .. } in
            record.verdicts.iter().filter(|verdict| verdict.fate != Fate::Kept)
        {
            isobench_tui::log(&format!("warning: {file} is left out: {reason}"));
        }
    }
    file::save(path, &jobs)?;
    Ok(jobs)
}

/// A merge can be made again from its sources, but not a verification of it. Anything else may be hours
/// of measuring.
pub fn check_replaceable(path: &Path, new: &[Job], force: bool) -> Result<()> {
    if !fs::metadata(path).is_ok_and(|file| file.len() > 0) {
        return Ok(());
    }
    let is_merge = |ResultFile { jobs, .. }: &ResultFile| {
        jobs.first().is_some_and(|job| job.spec().kind == Kind::MergeInfo)
            && jobs.iter().all(|job| matches!(job.spec().kind, Kind::MergeInfo | Kind::IocostTune))
    };
    let earlier =
        ResultFile::open(path).ok().filter(is_merge).and_then(|file| file.all(StoredJob::read_to_solve).ok());
    let loss = match earlier {
        None => "exists and is not an earlier merge".to_owned(),
        Some(old) => {
            let is_kept = |earlier: &&Verification| verifications(new).any(|kept| kept.is_copy_of(earlier));
            let Some(lost) =
                verifications(&old).filter(|each| !is_kept(each)).min_by_key(|each| each.passed())
            else {
                return Ok(());
            };
            let outcome = if lost.passed() { "passed" } else { "failed" };
            let scale = 100.0 * lost.scale_factor;
            format!(
                "holds a verification that would be lost ({} at {scale:.1}%, which {outcome})",
                lost.solution
            )
        }
    };
    let path = path.display();
    ensure!(force, "{path} {loss}; name another file with -r, or replace it with --force");
    isobench_tui::log(&format!("warning: --force replaced {path}, which {loss}"));
    Ok(())
}

fn verifications(jobs: &[Job]) -> impl Iterator<Item = &Verification> {
    jobs.iter().filter_map(Job::tuned).flat_map(|result| &result.verifications)
}

/// A damaged job is rejected, and stops nothing.
fn add(merger: &mut Merger, source: &ResultFile) {
    let name = source.path.to_string_lossy();
    for stored in source.tuning_jobs() {
        match stored.read_to_solve() {
            Ok(job) => merger.add(&name, &[source.with_context(job)]),
            Err(cause) => merger.reject(&name, stored.spec().id.clone(), cause),
        }
    }
    if source.tuning_jobs().next().is_none() {
        merger.add(&name, &[]);
    }
}
