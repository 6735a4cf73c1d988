//! The text of a file, however it was saved, within limits on its size and nesting.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use isobench_model::units::Bytes;

use crate::FileError;

pub(crate) const MAX_UNPACKED: Bytes = Bytes::mib(512);
/// A result nests 13 deep.
pub(crate) const MAX_DEPTH: usize = 100;
pub(crate) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The buffer grows in steps, since doubling would take twice the limit to find it passed.
const READ_STEP: Bytes = Bytes::mib(16);

/// Takes gzip under any name, UTF-8 or UTF-16, with a BOM or none.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let path = path.to_owned();
    match read_unpacked(&path) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(FileError::Truncated { path }),
        Err(cause) => Err(FileError::Read { path, cause }),
        Ok(bytes) if bytes.len() as u64 > MAX_UNPACKED.0 => Err(FileError::TooLarge { path }),
        Ok(bytes) => match decode(bytes) {
            None => Err(FileError::NotText { path }),
            Some(text) if is_too_deep(text.as_bytes()) => Err(FileError::TooDeep { path }),
            Some(text) => Ok(text),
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

/// The parser has a limit of its own, but not for the parts that it is asked to pass over.
fn is_too_deep(mut json: &[u8]) -> bool {
    let mut depth = 0usize;
    loop {
        json = match json {
            [] => return false,
            // Most of a result is indentation.
            [b'\n', rest @ ..] => after_spaces(rest),
            [b'"', rest @ ..] => after_string(rest),
            [b'[' | b'{', ..] if depth == MAX_DEPTH => return true,
            [mark, rest @ ..] => {
                depth += usize::from(matches!(mark, b'[' | b'{'));
                depth = depth.saturating_sub(usize::from(matches!(mark, b']' | b'}')));
                rest
            }
        };
    }
}

fn after_spaces(mut json: &[u8]) -> &[u8] {
    while let Some(rest) = json.strip_prefix(b"    ") {
        json = rest;
    }
    json
}

fn after_string(mut json: &[u8]) -> &[u8] {
    loop {
        json = match json {
            [] => return json,
            [b'"', rest @ ..] => return rest,
            [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        let brackets = "[".repeat(MAX_DEPTH);
        assert!(!is_too_deep(brackets.as_bytes()));
        assert!(!is_too_deep(format!(r#"["\"{brackets}"]"#).as_bytes()));
        assert!(is_too_deep(format!(r#"["]\\",{brackets}"#).as_bytes()));
    }
}
