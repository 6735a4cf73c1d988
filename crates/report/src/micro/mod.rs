//! A micro result as text, as JSON and as a document.

mod charts;
mod comparison;
mod page;
mod text;
mod wording;

use isobench_model::file::FileError;
use isobench_model::micro::MicroResult;

pub use self::page::document;
pub use self::text::{full, summary};
pub use self::wording::show;

/// The same document as the file holds.
pub fn json(result: &MicroResult) -> Result<String, FileError> {
    Ok(serde_json::to_string_pretty(result).map_err(FileError::Encode)? + "\n")
}
