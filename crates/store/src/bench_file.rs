//! `bench.json`: the parameters that `commit` keeps for later commands.

use std::fs;
use std::path::{Path, PathBuf};

use isobench_model::annex::Origin;
use isobench_model::parameters::Parameters;
use serde::{Deserialize, Serialize};

use crate::FileError;

pub const FILE: &str = "bench.json";
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum BenchFileError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path} holds no parameters from isobench ({cause}); delete it, or use another -d DIR")]
    Foreign { path: PathBuf, cause: serde_json::Error },
    #[error("{0} is from a later isobench; upgrade, or use another -d DIR")]
    Newer(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Content {
    format_version: u32,
    /// One for each disk and profile, since parameters hold for no other.
    entries: Vec<ForOrigin>,
}

#[derive(Serialize, Deserialize)]
struct ForOrigin {
    origin: Origin,
    parameters: Parameters,
}

pub struct BenchFile {
    dir: PathBuf,
    origin: Origin,
    content: Content,
}

impl BenchFile {
    pub fn open(dir: &Path, origin: &Origin) -> Result<Self, BenchFileError> {
        let (path, mut content) =
            (dir.join(FILE), Content { format_version: FORMAT_VERSION, entries: Vec::new() });
        if path.exists() {
            content = match serde_json::from_str::<Content>(&crate::read_text(&path)?) {
                Ok(content) if content.format_version <= FORMAT_VERSION => content,
                Ok(_) => return Err(BenchFileError::Newer(path)),
                Err(cause) => return Err(BenchFileError::Foreign { path, cause }),
            };
        }
        Ok(Self { dir: dir.to_owned(), origin: origin.clone(), content })
    }

    pub fn path(&self) -> PathBuf {
        self.dir.join(FILE)
    }

    pub fn parameters(&self) -> Parameters {
        let of = |origin: &Origin| {
            self.content.entries.iter().find(|entry| entry.origin.is_comparable_with(origin))
        };
        let entry = of(&self.origin).or_else(|| of(&self.origin.as_of_first_method()));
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
