//! A database's repository, cloned and built into the user's cache.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use etcetera::BaseStrategy;
use isobench_analysis::tune::Solve;
use isobench_store::WriteLock;

use crate::catalog::Catalog;
use crate::hwdb::HwdbOptions;
use crate::index::Index;
use crate::layout::is_output;
use crate::publish::Output;
use crate::{DbError, unwritable};

pub const PUBLIC_URL: &str = "https://github.com/iocost-benchmark/iocost-benchmarks.git";
const IN_CACHE: &str = "isobench/database";

fn cache_folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join(IN_CACHE))
}

/// People fetch as themselves, and protect with sudo.
fn folder_before_sudo() -> Option<PathBuf> {
    let (user, accounts) =
        (env::var("SUDO_USER").ok()?, fs::read_to_string("/etc/passwd").unwrap_or_default());
    let account = accounts.lines().find(|line| line.split(':').next() == Some(&user));
    let home = env::var("SUDO_HOME").ok().or_else(|| Some(account?.split(':').nth(5)?.to_owned()))?;
    Some(Path::new(&home).join(".cache").join(IN_CACHE))
}

/// The build that [`fetch`] left, if any.
pub fn fetched() -> Option<PathBuf> {
    cache_folder().into_iter().chain(folder_before_sudo()).find(|folder| is_output(folder))
}

/// A fetch that fails leaves an earlier build as it is.
pub fn fetch(url: &str, solve: Solve) -> Result<(PathBuf, Index), DbError> {
    let folder = cache_folder().ok_or(DbError::NoCache)?;
    fs::create_dir_all(&folder).map_err(unwritable(&folder))?;
    let checkout = folder.with_extension("checkout");
    let _lock = WriteLock::take(&checkout)?;
    // A fetch that was cut off has left its checkout.
    let _ = fs::remove_dir_all(&checkout);
    let built = clone(url, &checkout).and_then(|()| match Catalog::read(&checkout, solve, None) {
        Err(DbError::Empty { .. }) => Err(DbError::EmptyClone(url.to_owned())),
        catalog => {
            let catalog = catalog?;
            Output::claim(&folder, &catalog, true)?.write(&catalog, HwdbOptions::default())
        }
    });
    let _ = fs::remove_dir_all(&checkout);
    Ok((folder, built?))
}

fn clone(url: &str, checkout: &Path) -> Result<(), DbError> {
    let mut git = Command::new("git");
    // A link in somebody's repository could lead to any file here.
    git.args(["clone", "--quiet", "--depth=1", "--config=core.symlinks=false", "--", url]).arg(checkout);
    let output = git.output().map_err(DbError::NoGit)?;
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().find_map(|line| line.strip_prefix("fatal: ")).unwrap_or(said.trim()).to_owned();
    if output.status.success() { Ok(()) } else { Err(DbError::Clone { url: url.to_owned(), cause }) }
}
