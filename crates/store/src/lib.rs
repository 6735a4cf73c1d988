//! Reading files however they were saved, and replacing them atomically.

pub mod bench_file;
mod header;
mod limits;
mod lock;
pub mod profile_changes;
mod text;
mod write;

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use isobench_model::units::Bytes;

pub use self::header::{Family, Header};
pub use self::limits::{are_limits_lifted, lift_limits};
pub use self::lock::{WriteLock, wind_up};
pub use self::text::{holds_data, read_text};
pub use self::write::{
    Access, DRAFT_PREFIX, check_writable, follow_links, replace, replace_as, replace_unfollowed, sync_name,
};

/// The parser's messages quote the text that they reject, however long it is.
const MAX_CAUSE_CHARS: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {path}: {cause}; check the name, or restore the file from a copy")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {path}: {cause}; choose a writable folder with free space")]
    Write { path: PathBuf, cause: io::Error },
    #[error("{path} holds {excess}; check the name, or add --large-files to read it with more memory")]
    TooLarge { path: PathBuf, excess: String },
    #[error(
        "{path} holds more than {most} unpacked, which no run makes of a file of its size; check the name, or unpack it"
    )]
    Swollen { path: PathBuf, most: Bytes },
    #[error("{path} is neither UTF-8 nor UTF-16 with a byte order mark; check the name, or save it as UTF-8")]
    NotText { path: PathBuf },

    #[error("{path} is cut short; copy it again, or restore it from a backup")]
    Truncated { path: PathBuf },
    #[error("another isobench command is writing {path}; wait for it to end, or name another file")]
    Busy { path: PathBuf },

    #[error("{path} has format version {version}; upgrade isobench to read it")]
    NewerFormat { path: PathBuf, version: u32 },
    #[error("{path} is damaged ({cause}); restore it from a copy, or measure again")]
    Damaged { path: PathBuf, cause: String },

    #[error("cannot encode the result: {0}")]
    Encode(serde_json::Error),
}

/// The parser's complaint, short enough to read.
pub fn brief(error: &serde_json::Error) -> String {
    let mut cause = error.to_string();
    if let Some((end, _)) = cause.char_indices().nth(MAX_CAUSE_CHARS) {
        cause.replace_range(end.., &format!("... at line {}", error.line()));
    }
    cause
}

/// Whether both are one file, through whatever links, or would be once it is written.
pub fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let folder_and_name = |path| identity(write::folder_of(path)).zip(path.file_name());
    identity(one).is_some_and(|one| Some(one) == identity(other))
        || folder_and_name(one).is_some_and(|one| Some(one) == folder_and_name(other))
}

/// Compresses if the name ends in `.gz`.
pub fn save_json(path: &Path, content: &(impl serde::Serialize + ?Sized)) -> Result<(), FileError> {
    save_json_as(path, Access::Usual, content)
}

pub fn save_json_as(
    path: &Path,
    access: Access,
    content: &(impl serde::Serialize + ?Sized),
) -> Result<(), FileError> {
    let text = encode(content)?;
    replace_as(&write::follow_links(path), access, |out| {
        if path.extension().is_some_and(|extension| extension == "gz") {
            compress(out, &text)
        } else {
            out.write_all(&text)
        }
    })
}

/// The text of a result file.
pub fn encode(content: &(impl serde::Serialize + ?Sized)) -> Result<Vec<u8>, FileError> {
    let mut text = serde_json::to_vec_pretty(content).map_err(FileError::Encode)?;
    text.push(b'\n');
    Ok(text)
}

pub fn compress(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(bytes)?;
    gzip.finish().map(drop)
}

/// `disk` from `disk.json.gz`.
pub fn stem_of(name: &Path) -> PathBuf {
    let without = |name: PathBuf, extension: &str| match name.extension() {
        Some(found) if found == extension => name.with_extension(""),
        _ => name,
    };
    without(without(name.to_owned(), "gz"), "json")
}

/// `runs/disk.pdf` for `runs/disk.json.gz`.
pub fn beside(result: &Path, extension: &str) -> PathBuf {
    let mut name = stem_of(result).into_os_string();
    name.push(format!(".{extension}"));
    name.into()
}
