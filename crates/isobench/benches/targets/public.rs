//! resctl-bench's public results.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use isobench_results::file;
use isobench_results::job::Job;

pub fn folder() -> Result<PathBuf> {
    let folder = std::env::var_os("ISOBENCH_DATA");
    Ok(folder.context("set ISOBENCH_DATA to the database folder of an iocost-benchmarks checkout")?.into())
}

/// The jobs of each 2.2 run, by path.
pub fn runs() -> Result<impl Iterator<Item = Result<Vec<Job>>>> {
    let entries =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_run =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("result-"));
    let mut paths: Vec<PathBuf> =
        entries(&folder()?.join("2.2")).flat_map(|drive| entries(&drive)).filter(is_run).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "gz"));
    paths.sort();
    Ok(paths.into_iter().map(|path| Ok(file::load(&path)?)))
}
