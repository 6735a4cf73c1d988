//! The text of a file, however it was saved, within the limits on it.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use isobench_model::units::Bytes;

use crate::FileError;
use crate::limits::{excess, max_unpacked};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The buffer grows in steps, since doubling would take twice the limit to find it passed.
const READ_STEP: Bytes = Bytes::mib(16);

/// Takes gzip under any name, UTF-8, and UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let path = path.to_owned();
    let most = max_unpacked(Bytes(fs::metadata(&path).map_or(0, |file| file.len())));
    let bytes = match read_unpacked(&path, most) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            return Err(FileError::Truncated { path });
        }
        Err(cause) => return Err(FileError::Read { path, cause }),
        Ok(bytes) if bytes.len() as u64 > most.0 => return Err(FileError::Swollen { path, most }),
        Ok(bytes) => bytes,
    };
    let text = match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) => None,
        // A copy would double the memory.
        (Cow::Borrowed(text), ..) if text.len() == bytes.len() => String::from_utf8(bytes).ok(),
        (text, ..) => Some(text.into_owned()),
    };
    // UTF-16 without its mark is valid UTF-8, but full of zeros.
    let Some(text) = text.filter(|text| !text.contains('\0')) else {
        return Err(FileError::NotText { path });
    };
    excess(&text).map_or(Ok(text), |excess| Err(FileError::TooLarge { path, excess }))
}

/// Whether the file begins as JSON or gzip does, and so may be a result. A log or a page does neither.
pub fn holds_data(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_read =
        path.is_file() && File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).is_ok();
    let marks: String = encoding_rs::UTF_8.decode(&start).0.split_whitespace().collect();
    is_read && (start.starts_with(&GZIP_MAGIC) || marks.starts_with("[{") || marks.starts_with("{\""))
}

/// Reading stops soon after the limit.
fn read_unpacked(path: &Path, most: Bytes) -> io::Result<Vec<u8>> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    let packed = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    let mut source: Box<dyn Read> = if packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= most.0 {
        bytes.try_reserve_exact(READ_STEP.0 as usize)?;
        if (source.by_ref().take(READ_STEP.0).read_to_end(&mut bytes)? as u64) < READ_STEP.0 {
            break;
        }
    }
    Ok(bytes)
}
