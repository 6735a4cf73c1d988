//! `merge`: reads the sources, and guards what is already at the output's name.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use isobench_analysis::merge::{MergeOptions, Merger};
use isobench_model::spec::Kind;
use isobench_resctl::file;
use isobench_resctl::file::ResultFile;
use isobench_store::{self as store, WriteLock};

use crate::cli::{Cli, MergeArgs, UsageError};
use crate::output;

pub fn merge(cli: &Cli, args: &MergeArgs) -> Result<()> {
    let path = cli.required_result()?;
    let MergeArgs { ref sources, by_id, ignore_versions, ignore_sysreqs, pool_firmware, multiple } = *args;
    if let Some(source) = sources.iter().find(|source| store::is_same(source, path)) {
        let source = source.display();
        bail!(UsageError(format!(
            "the merge would overwrite its source {source}; name another file with -r"
        )));
    }
    let _lock = WriteLock::take(path)?;
    check_replaceable(cli, path)?;

    let mut merger =
        Merger::new(MergeOptions { by_id, ignore_versions, ignore_sysreqs, pool_firmware, multiple });
    for source in sources {
        add(&mut merger, &ResultFile::open(source)?);
    }
    let jobs = merger.finish(cli.solve())?;
    let text = output::summaries(&jobs, cli.json)?;
    file::save(path, &jobs)?;
    output::print(&text)
}

/// A merge can be made again from its sources. Anything else may be hours of measuring.
pub fn check_replaceable(cli: &Cli, path: &Path) -> Result<()> {
    let is_merge = |ResultFile { jobs, .. }| {
        jobs.first().is_some_and(|job| job.spec().kind == Kind::MergeInfo)
            && jobs.iter().all(|job| matches!(job.spec().kind, Kind::MergeInfo | Kind::IocostTune))
    };
    let is_vacant = !fs::metadata(path).is_ok_and(|file| file.len() > 0);
    ensure!(
        cli.force || is_vacant || ResultFile::open(path).is_ok_and(is_merge),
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
