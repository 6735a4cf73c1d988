//! Reading a result file, and replacing it atomically.

mod lock;
mod text;
mod write;

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

pub use self::lock::WriteLock;
pub use self::text::read_text;
use self::text::{MAX_DEPTH, MAX_UNPACKED};
pub use self::write::{DRAFT_PREFIX, check_writable, replace, replace_unfollowed};
use crate::job::Job;

/// The parser's messages quote the text that they reject, however long it is.
const MAX_CAUSE_CHARS: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {path}: {cause}; check the name, or restore the file from a copy")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {path}: {cause}; choose a writable folder with free space")]
    Write { path: PathBuf, cause: io::Error },
    #[error("{path} holds more than {MAX_UNPACKED} unpacked, which no result does; check the name")]
    TooLarge { path: PathBuf },
    #[error("{path} is nested more than {MAX_DEPTH} levels deep, which no result is; check the name")]
    TooDeep { path: PathBuf },
    #[error("{path} is neither UTF-8 nor UTF-16 text, nor gzip of such text; check the name")]
    NotText { path: PathBuf },
    #[error("{path} is not a result file ({cause}); name one written by isobench or resctl-bench")]
    NotResults { path: PathBuf, cause: String },
    #[error(
        "{path} holds microbenchmarks; only summary, format, report and compare take those, from a regular file"
    )]
    Micro { path: PathBuf },
    #[error("{path} is cut short; copy it again, or restore it from a backup")]
    Truncated { path: PathBuf },
    #[error("another isobench command is writing {path}; wait for it to end, or name another file")]
    Busy { path: PathBuf },
    #[error("the {part} of job {job} is damaged ({cause}); restore the file from a copy")]
    BadJob { job: String, part: &'static str, cause: String },
    #[error("job {job} has format version {version}; upgrade isobench to read it")]
    NewerFormat { job: String, version: u32 },
    #[error("cannot encode the result: {0}")]
    Encode(serde_json::Error),
}

pub fn load(path: &Path) -> Result<Vec<Job>, FileError> {
    let text = read_text(path)?;
    let not_results = |cause: String| FileError::NotResults { path: path.to_owned(), cause };
    if text.trim().is_empty() {
        return Err(not_results("it is empty".to_owned()));
    }
    if crate::micro::names_the_format(&text) {
        return Err(FileError::Micro { path: path.to_owned() });
    }
    if !text.trim_start().starts_with('[') {
        return Err(not_results("it is not a JSON list of jobs".to_owned()));
    }
    serde_json::from_str(&text).map_err(|error| match error.is_eof() {
        true => FileError::Truncated { path: path.to_owned() },
        false => not_results(brief(&error)),
    })
}

/// The parser's complaint, short enough to read.
pub fn brief(error: &serde_json::Error) -> String {
    let mut cause = error.to_string();
    if let Some((end, _)) = cause.char_indices().nth(MAX_CAUSE_CHARS) {
        cause.replace_range(end.., &format!("... at line {}", error.line()));
    }
    cause
}

/// Whether both exist and are one file, through whatever links.
pub fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// Compresses if the name ends in `.gz`.
pub fn save(path: &Path, jobs: &[Job]) -> Result<(), FileError> {
    save_json(path, jobs)
}

pub(crate) fn save_json(path: &Path, content: &(impl serde::Serialize + ?Sized)) -> Result<(), FileError> {
    let text = encode(content)?;
    replace(path, |out| {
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

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_JOB: &str = r#"[{"spec": {"kind": "storage", "id": "é", "by": "me", "props": [{}]}, "period": [1, 2],
        "sysinfo": {"odd": 1.50}, "record": null, "note": "mine"}]"#;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let with_bom = format!("\u{feff}{ONE_JOB}");
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(ONE_JOB.as_bytes()).unwrap();
        let forms = [
            with_bom.clone().into_bytes(),
            with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            ONE_JOB.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            gzip.finish().unwrap(),
        ];
        for bytes in forms {
            let path = folder.path().join("r.json");
            fs::write(&path, bytes).unwrap();
            assert_eq!(load(&path).unwrap()[0].spec.id.as_deref(), Some("é"));
        }
    }

    #[test]
    fn rewriting_keeps_unknown_keys() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("r.json.gz");
        save(&path, &serde_json::from_str::<Vec<Job>>(ONE_JOB).unwrap()).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(&text::GZIP_MAGIC));
        let text = read_text(&path).unwrap();
        for kept in [r#"{"odd": 1.50}"#, r#""note": "mine""#, r#""by": "me""#] {
            assert!(text.contains(kept), "{text}");
        }
    }
}
