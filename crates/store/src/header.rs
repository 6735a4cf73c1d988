//! The two keys by which a result of `try` or of `micro` names its format. A list of jobs has none.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{FileError, brief};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Family {
    #[serde(rename = "isobench-try")]
    Try,
    #[serde(rename = "isobench-micro")]
    Micro,
}

#[derive(Deserialize)]
pub struct Header {
    pub format: Family,
    format_version: u32,
}

impl Header {
    /// `text` was read at `path`.
    pub fn of(path: &Path, text: &str) -> Result<Option<Self>, FileError> {
        match text.trim_start().starts_with('{').then(|| serde_json::from_str(text)).transpose() {
            Err(error) if error.is_data() => Ok(None),
            header => header.map_err(|error| unreadable(path, &error)),
        }
    }

    /// Reads the whole text, unless its version is past `newest`. `flaw` names what its readers could not work with.
    pub fn parse<T: DeserializeOwned>(
        &self,
        path: &Path,
        text: &str,
        newest: u32,
        flaw: fn(&T) -> Option<String>,
    ) -> Result<T, FileError> {
        if self.format_version > newest {
            return Err(FileError::NewerFormat { path: path.to_owned(), version: self.format_version });
        }
        let content = serde_json::from_str(text).map_err(|error| unreadable(path, &error))?;
        flaw(&content).map_or(Ok(content), |cause| Err(FileError::Damaged { path: path.to_owned(), cause }))
    }
}

fn unreadable(path: &Path, error: &serde_json::Error) -> FileError {
    match error.is_eof() {
        true => FileError::Truncated { path: path.to_owned() },
        false => FileError::Damaged { path: path.to_owned(), cause: brief(error) },
    }
}
