//! `merge`, `report` and `pack`, which write a file from stored results.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use isobench_analysis::merge::MergeOptions;
use isobench_analysis::tune::Solve;
use isobench_report::printable;
use serde::Serialize;

use crate::output::Format;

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

pub fn merge(path: &Path, args: &MergeArgs, solve: Solve, force: bool, format: Format) -> Result<()> {
    let MergeArgs { ref sources, by_id, ignore_versions, ignore_sysreqs, pool_firmware, multiple } = *args;
    let options = MergeOptions {
        by_id,
        ignore_versions,
        ignore_sysreqs,
        pool_firmware,
        multiple,
        prefers_earliest: false,
    };
    format.print_jobs(&isobench_results::merge::merge(path, sources, options, solve, force)?, path)
}

#[derive(Serialize)]
struct Written<'a> {
    report: &'a str,
    format: &'a str,
}

pub fn report(result: &Path, output: Option<&Path>, format: Format) -> Result<()> {
    let written = isobench_results::page::report(result, output)?;
    let report = &written.path.to_string_lossy();
    format.print(&Written { report, format: written.format.name() }, &printable(report))
}

#[derive(Serialize)]
struct Packed<'a> {
    archive: &'a str,
    files: Vec<String>,
}

pub fn pack(path: &Path, format: Format) -> Result<()> {
    let (archive, names) = isobench_results::pack(path)?;
    let (archive, files) =
        (&archive.to_string_lossy(), names.iter().map(|name| name.display().to_string()).collect());
    format.print(&Packed { archive, files }, &printable(archive))
}
