//! Where things are: `[database/]MAJOR.MINOR/MODEL/result-MD5.json.gz`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use isobench_store::is_same;
use md5::{Digest, Md5};

use crate::{DbError, unwritable};

const CHECKOUT_FOLDER: &str = "database";
const MAX_NAME_CHARS: usize = 64;

/// `folder` is a checkout of a database's repository, or the database within one.
pub fn root_of(folder: &Path) -> PathBuf {
    Some(folder.join(CHECKOUT_FOLDER)).filter(|inner| inner.is_dir()).unwrap_or_else(|| folder.to_owned())
}

/// What may be results, relative to the root and sorted, and the folders that could not be read.
#[derive(Default)]
pub struct Contents {
    pub files: Vec<PathBuf>,
    pub unreadable: Vec<(PathBuf, io::Error)>,
}

impl Contents {
    /// The walk leaves out what a build wrote, or is about to write to `output`.
    pub fn of(root: &Path, output: Option<&Path>) -> Result<Self, DbError> {
        let mut contents = Self::default();
        let walked = contents.walk(root, Path::new(""), output);
        walked.map_err(|cause| DbError::Unreadable { path: root.to_owned(), cause })?;
        contents.files.sort();
        Ok(contents)
    }

    fn walk(&mut self, root: &Path, folder: &Path, output: Option<&Path>) -> io::Result<()> {
        for entry in fs::read_dir(root.join(folder))? {
            let entry = entry?;
            let (name, path) =
                (entry.file_name().to_string_lossy().to_lowercase(), folder.join(entry.file_name()));
            let is_built = is_output(&entry.path()) || entry.path().join(BUILD_MARK).exists();
            if name.starts_with('.')
                || is_built
                || output.is_some_and(|output| is_same(output, &entry.path()))
            {
                continue;
            }
            if entry.file_type()?.is_dir() {
                if let Err(cause) = self.walk(root, &path, output) {
                    self.unreadable.push((path, cause));
                }
            } else if entry.path().is_dir() {
                self.unreadable.push((path, io::Error::other("links to folders are not followed")));
            } else if name.ends_with(".json") || name.ends_with(".gz") {
                self.files.push(path);
            }
        }
        Ok(())
    }
}

/// One harmless part of a path or an address, whatever `text` holds.
pub fn safe_name(text: &str) -> String {
    let kept = |(index, c): (usize, char)| match c {
        _ if c.is_ascii_alphanumeric() || (index > 0 && ".-+".contains(c)) => c,
        _ => '_',
    };
    let name: String = text.chars().take(MAX_NAME_CHARS).enumerate().map(kept).collect();
    if name.is_empty() { "_".to_owned() } else { name }
}

pub fn md5(bytes: &[u8]) -> String {
    Md5::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Where a result is filed, relative to the root.
pub fn result_path((major, minor): (u32, u32), model: &str, packed: &[u8]) -> PathBuf {
    [format!("{major}.{minor}"), safe_name(model), format!("result-{}.json.gz", md5(packed))].iter().collect()
}

/// Makes each folder of `relative` under `root`, and follows no link on the way.
pub fn make_folders(root: &Path, relative: &Path) -> Result<(), DbError> {
    let mut folder = root.to_owned();
    for part in relative {
        folder.push(part);
        if folder.is_symlink() {
            return Err(DbError::Link(folder));
        }
        fs::create_dir_all(&folder).map_err(unwritable(&folder))?;
    }
    Ok(())
}

pub const HWDB_FILE: &str = "90-iocost-tune.hwdb";
pub const INDEX_FILE: &str = "index.json";
pub const SITE_FILE: &str = "index.html";
/// This mark is written before all else, so that a build which was cut off is known as one.
pub const BUILD_MARK: &str = ".built-by-isobench";
pub const DRIVES_FOLDER: &str = "drives";

pub fn is_output(folder: &Path) -> bool {
    folder.join(INDEX_FILE).is_file() && folder.join(DRIVES_FOLDER).is_dir()
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_result_goes_where_iocost_benchmarks_would_put_it() {
        assert_eq!(
            result_path((2, 2), "Patriot M.2 P300-1", b"abc"),
            Path::new("2.2/Patriot_M.2_P300-1/result-900150983cd24fb0d6963f7d28e17f72.json.gz")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_model_names_one_visible_folder(model in r"[./\\ a\x00\n-]{0,6}|(?s).{0,300}") {
            let name = safe_name(&model);
            prop_assert_eq!(Path::new(&name).components().collect::<Vec<_>>(), [Component::Normal(name.as_ref())]);
            prop_assert!(name.len() <= MAX_NAME_CHARS && !name.starts_with(['.', '-']));
        }
    }
}
