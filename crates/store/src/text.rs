//! The text of a file, however it was saved, within a limit on its size.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use isobench_model::units::Bytes;

use crate::FileError;

pub(crate) const MAX_UNPACKED: Bytes = Bytes::mib(512);
pub(crate) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The buffer grows in steps, since doubling would take twice the limit to find it passed.
const READ_STEP: Bytes = Bytes::mib(16);

/// Takes gzip under any name, UTF-8, and UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let path = path.to_owned();
    match read_unpacked(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(FileError::Truncated { path }),
        Err(cause) => Err(FileError::Read { path, cause }),
        Ok(bytes) if bytes.len() as u64 > MAX_UNPACKED.0 => Err(FileError::TooLarge { path }),
        Ok(bytes) => match encoding_rs::UTF_8.decode(&bytes) {
            // UTF-16 without its mark is valid UTF-8, but full of zeros.
            (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
            _ => Err(FileError::NotText { path }),
        },
    }
}

/// Stops soon after the limit.
fn read_unpacked(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    let packed = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    let mut source: Box<dyn Read> = if packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= MAX_UNPACKED.0 {
        bytes.try_reserve_exact(READ_STEP.0 as usize)?;
        if (source.by_ref().take(READ_STEP.0).read_to_end(&mut bytes)? as u64) < READ_STEP.0 {
            break;
        }
    }
    Ok(bytes)
}
