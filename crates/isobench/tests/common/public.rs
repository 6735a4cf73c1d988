//! Finds resctl-bench's public results.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::Scratch;

/// The folder that `variable` names.
pub fn folder(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("set {variable}; see the README")).into()
}

fn results_in(folder: &Path) -> Vec<PathBuf> {
    let within = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => results_in(&path),
        Some(end) if end == "gz" => vec![path],
        _ => Vec::new(),
    };
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().flat_map(|entry| within(entry.unwrap().path())).collect();
    paths.sort();
    paths
}

/// Copies the drives' results in, and returns their new names.
pub fn copy_runs(scratch: &Scratch, data: &Path, drives: &[&str]) -> Vec<String> {
    let paths = drives.iter().flat_map(|drive| results_in(&data.join(drive)));
    let copy = |(number, path): (usize, PathBuf)| {
        scratch.copy_in(&path, &format!("{number}.json"));
        format!("{number}.json")
    };
    paths.enumerate().map(copy).collect()
}
