//! Reading a result file, and replacing it atomically.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::job::Job;
use crate::units::Bytes;

const MAX_UNPACKED: Bytes = Bytes::mib(512);
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {path}: {cause}; check the name, or restore the file from a copy")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {path}: {cause}; choose a writable folder with free space")]
    Write { path: PathBuf, cause: io::Error },
    #[error("{path} holds more than {MAX_UNPACKED} unpacked, which no result does; check the name")]
    TooLarge { path: PathBuf },
    #[error("{path} is not a result file ({cause}); name one written by isobench or resctl-bench")]
    NotResults { path: PathBuf, cause: String },
    #[error(
        "the {part} of job {job} is unusable ({cause}); it is damaged, or from resctl-bench 2.1, which cannot be read yet"
    )]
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
    serde_json::from_str(&text).map_err(|error| not_results(error.to_string()))
}

/// Compresses if the name ends in `.gz`.
pub fn save(path: &Path, jobs: &[Job]) -> Result<(), FileError> {
    let mut text = serde_json::to_vec_pretty(jobs).map_err(FileError::Encode)?;
    text.push(b'\n');
    replace(path, |out| {
        if path.extension().is_some_and(|extension| extension == "gz") {
            let mut gzip = GzEncoder::new(out, Compression::default());
            gzip.write_all(&text)?;
            gzip.finish().map(drop)
        } else {
            out.write_all(&text)
        }
    })
}

/// The text of a file however it was saved: gzip under any name, UTF-8 or UTF-16, BOM or none.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        let packed = file.fill_buf()?.starts_with(&GZIP_MAGIC);
        let source: Box<dyn Read> = if packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut bytes = Vec::new();
        source.take(MAX_UNPACKED.0 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().map_err(|cause| FileError::Read { path: path.to_owned(), cause })?;
    if bytes.len() as u64 > MAX_UNPACKED.0 {
        return Err(FileError::TooLarge { path: path.to_owned() });
    }
    let cause = "it is neither UTF-8 nor UTF-16 text".to_owned();
    decode(bytes).ok_or_else(|| FileError::NotResults { path: path.to_owned(), cause })
}

fn decode(bytes: Vec<u8>) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (units, rest) = bytes.as_chunks::<2>();
        let text: Result<String, _> = char::decode_utf16(units.iter().copied().map(unit)).collect();
        text.ok().filter(|_| rest.is_empty())
    };
    // JSON starts with an ASCII character, so a zero byte gives away UTF-16 with no BOM.
    let mut text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).ok()?,
    };
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Some(text)
}

/// Fails now if [`replace`] would fail for want of a folder or of permission.
pub fn check_writable(path: &Path) -> Result<(), FileError> {
    let trial = tempfile::tempfile_in(folder_of(&follow_links(path)));
    trial.map(drop).map_err(|cause| FileError::Write { path: path.to_owned(), cause })
}

/// Whatever happens, `path` ends up holding either all of the old content or all of the new.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), FileError> {
    let attempt = || {
        let target = follow_links(path);
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let folder = folder_of(&target);
        let mode = fs::Permissions::from_mode(0o644);
        let draft = tempfile::Builder::new().prefix(".isobench-").permissions(mode).tempfile_in(folder)?;
        if let Some(old) = old {
            draft.as_file().set_permissions(old.permissions())?;
        }
        let mut out = BufWriter::new(draft.as_file());
        write(&mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
        draft.persist(&target)?;
        File::open(folder)?.sync_all()
    };
    attempt().map_err(|cause| FileError::Write { path: path.to_owned(), cause })
}

fn follow_links(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_JOB: &str = r#"[{"spec": {"kind": "storage", "id": "é", "props": [{}]}, "period": [1, 2],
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
        assert!(fs::read(&path).unwrap().starts_with(&GZIP_MAGIC));
        let text = read_text(&path).unwrap();
        assert!(text.contains(r#"{"odd": 1.50}"#) && text.contains(r#""note": "mine""#), "{text}");
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("r.json");
        fs::write(&path, "old").unwrap();
        let failed = replace(&path, |out| out.write_all(b"half").and(Err(io::ErrorKind::StorageFull.into())));
        assert!(failed.unwrap_err().to_string().contains("r.json"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
