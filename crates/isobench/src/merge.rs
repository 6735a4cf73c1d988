//! `merge`: reads the sources, and guards what is already at the output's name.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use isobench_analysis::merge::{MergeOptions, Merger};
use isobench_analysis::tune::Solve;
use isobench_model::spec::Kind;
use isobench_resctl::file;
use isobench_resctl::file::ResultFile;
use isobench_store::{self as store, WriteLock};

use crate::output;
use crate::output::Format;
use crate::request::UsageError;

pub fn merge(path: &Path, args: &MergeArgs, solve: Solve, force: bool, format: Format) -> Result<()> {
    let MergeArgs { ref sources, by_id, ignore_versions, ignore_sysreqs, pool_firmware, multiple } = *args;
    if let Some(source) = sources.iter().find(|source| store::is_same(source, path)) {
        let source = source.display();
        bail!(UsageError(format!(
            "the merge would overwrite its source {source}; name another file with -r"
        )));
    }
    let _lock = WriteLock::take(path)?;
    check_replaceable(path, force)?;

    let mut merger =
        Merger::new(MergeOptions { by_id, ignore_versions, ignore_sysreqs, pool_firmware, multiple });
    for source in sources {
        add(&mut merger, &ResultFile::open(source)?);
    }
    let jobs = merger.finish(solve)?;
    let text = output::summaries(&jobs, format)?;
    file::save(path, &jobs)?;
    output::print(&text)
}

/// A merge can be made again from its sources. Anything else may be hours of measuring.
pub fn check_replaceable(path: &Path, force: bool) -> Result<()> {
    let is_merge = |ResultFile { jobs, .. }| {
        jobs.first().is_some_and(|job| job.spec().kind == Kind::MergeInfo)
            && jobs.iter().all(|job| matches!(job.spec().kind, Kind::MergeInfo | Kind::IocostTune))
    };
    let is_vacant = !fs::metadata(path).is_ok_and(|file| file.len() > 0);
    ensure!(
        force || is_vacant || ResultFile::open(path).is_ok_and(is_merge),
        "{} exists and is not an earlier merge; name another file with -r, or replace it with --force",
        path.display()
    );
    Ok(())
}

/// A damaged job is rejected, and stops nothing.
fn add(merger: &mut Merger, source: &ResultFile) {
    let name = source.path.to_string_lossy();
    for stored in source.tuning_jobs() {
        match stored.read() {
            Ok(job) => merger.add(&name, &[job]),
            Err(cause) => merger.reject(&name, stored.spec().id.clone(), cause),
        }
    }
    if source.tuning_jobs().next().is_none() {
        merger.add(&name, &[]);
    }
}

#[derive(Debug, Args)]
pub struct MergeArgs {
    /// The results to pool, in any order
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<PathBuf>,

    /// Keep jobs with different ids apart
    #[arg(long)]
    pub by_id: bool,

    /// Pool runs of different benchmark versions
    #[arg(long)]
    pub ignore_versions: bool,

    /// Take runs that missed requirements
    #[arg(long)]
    pub ignore_sysreqs: bool,

    /// Pool runs with different firmware
    #[arg(long, alias = "ignore-firmware")]
    pub pool_firmware: bool,

    /// Merge every group of comparable runs, not only the largest
    #[arg(long)]
    pub multiple: bool,
}
