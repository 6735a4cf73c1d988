//! `bench.json`: the parameters that `commit` keeps for later commands.

use std::fs;
use std::path::{Path, PathBuf};

use isobench_model::extension::Origin;
use isobench_model::parameters::Parameters;
use serde::{Deserialize, Serialize};

use crate::FileError;

const FILE: &str = "bench.json";
/// Our file's name in a work directory where resctl-bench has taken the usual one.
const FILE_BESIDE_RESCTL_BENCH: &str = "isobench-bench.json";
pub const FILES: [&str; 2] = [FILE, FILE_BESIDE_RESCTL_BENCH];
/// Only resctl-bench's file has this key.
const RESCTL_BENCH_KEY: &str = "\"iocost_seq\"";
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum BenchFileError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path} holds no parameters from isobench ({cause}); use another -d DIR, or move it away")]
    Foreign { path: PathBuf, cause: serde_json::Error },
    #[error("{0} is from a later isobench; upgrade, or use another -d DIR")]
    Newer(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Content {
    format_version: u32,
    /// One entry for each disk and profile, since parameters hold for no other.
    entries: Vec<ForOrigin>,
}

#[derive(Serialize, Deserialize)]
struct ForOrigin {
    origin: Origin,
    parameters: Parameters,
}

pub struct BenchFile {
    dir: PathBuf,
    name: &'static str,
    origin: Origin,
    content: Content,
}

impl BenchFile {
    pub fn open(dir: &Path, origin: &Origin) -> Result<Self, BenchFileError> {
        let is_taken = crate::read_text(&dir.join(FILE)).is_ok_and(|text| text.contains(RESCTL_BENCH_KEY));
        let name = if is_taken { FILE_BESIDE_RESCTL_BENCH } else { FILE };
        let (path, mut content) =
            (dir.join(name), Content { format_version: FORMAT_VERSION, entries: Vec::new() });
        if path.exists() {
            content = match serde_json::from_str::<Content>(&crate::read_text(&path)?) {
                Ok(content) if content.format_version <= FORMAT_VERSION => content,
                Ok(_) => return Err(BenchFileError::Newer(path)),
                Err(cause) => return Err(BenchFileError::Foreign { path, cause }),
            };
        }
        Ok(Self { dir: dir.to_owned(), name, origin: origin.clone(), content })
    }

    pub fn path(&self) -> PathBuf {
        self.dir.join(self.name)
    }

    pub fn parameters(&self) -> Parameters {
        let entry = self.content.entries.iter().find(|entry| entry.origin.is_comparable_with(&self.origin));
        entry.map(|entry| entry.parameters).unwrap_or_default()
    }

    pub fn commit(&mut self, newer: &Parameters) -> Result<(), FileError> {
        let mut parameters = self.parameters();
        parameters.update(newer);
        self.content.entries.retain(|entry| !entry.origin.is_comparable_with(&self.origin));
        self.content.entries.push(ForOrigin { origin: self.origin.clone(), parameters });
        fs::create_dir_all(&self.dir).map_err(|cause| FileError::Write { path: self.dir.clone(), cause })?;
        crate::replace_unfollowed(&self.path(), |out| Ok(serde_json::to_writer_pretty(out, &self.content)?))
    }
}
