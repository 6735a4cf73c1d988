//! resctl-bench's public results.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use isobench_model::job::Job;
use isobench_resctl::file;
use isobench_sim::Drive;

/// The one that `ISOBENCH_DATA` names, or else that of a clone.
pub fn folder() -> Result<PathBuf> {
    if let Some(named) = std::env::var_os("ISOBENCH_DATA") {
        return Ok(named.into());
    }
    let clone = Path::new(env!("CARGO_TARGET_TMPDIR")).join("iocost-benchmarks");
    if !clone.exists() {
        let status = Command::new("git")
            .args(["clone", "--depth=1", isobench_db::fetch::PUBLIC_URL])
            .arg(&clone)
            .status();
        ensure!(
            status.is_ok_and(|status| status.success()),
            "cannot clone the public results; set ISOBENCH_DATA to the database folder of a checkout of them"
        );
    }
    Ok(clone.join("database"))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Every result, of any version, and the merges too.
pub fn files() -> Result<Vec<PathBuf>> {
    let all = entries(&folder()?).flat_map(|version| entries(&version)).flat_map(|drive| entries(&drive));
    let mut paths: Vec<PathBuf> = all.filter(|path| path.extension() == Some("gz".as_ref())).collect();
    paths.sort();
    Ok(paths)
}

/// The 2.2 runs.
pub fn run_files() -> Result<Vec<PathBuf>> {
    let (version, mut paths) = (folder()?.join("2.2"), files()?);
    let is_run =
        |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("result-"));
    paths.retain(|path| path.starts_with(&version) && is_run(path));
    Ok(paths)
}

pub fn runs() -> Result<impl Iterator<Item = Result<Vec<Job>>>> {
    Ok(run_files()?.into_iter().map(|path| Ok(file::load(&path)?)))
}

pub fn drives() -> Result<Vec<Drive>> {
    let mut drives = Vec::new();
    for jobs in runs()? {
        drives.extend(Drive::from_run(&jobs?));
    }
    Ok(drives)
}
