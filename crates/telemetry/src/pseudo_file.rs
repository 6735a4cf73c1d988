//! Reading the small text files of procfs, sysfs and cgroupfs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

use isobench_model::units::Seconds;

#[derive(Debug, thiserror::Error)]
pub enum KernelError {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {value:?} to {path}: {cause}")]
    Write { path: PathBuf, value: String, cause: io::Error },
    #[error("{path} does not hold {expected}: {text:?}")]
    Malformed { path: PathBuf, expected: &'static str, text: String },
    #[error("cannot {action}: {cause}")]
    Call { action: String, cause: io::Error },
}

impl KernelError {
    pub fn call(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        Self::Call { action: action.into(), cause: cause.into() }
    }
}

/// The text without surrounding white space.
pub fn read(path: impl AsRef<Path>) -> Result<String, KernelError> {
    let path = path.as_ref();
    let bytes = fs::read(path).map_err(|cause| KernelError::Read { path: path.to_owned(), cause })?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// A directory's entries, sorted. The list is empty if the directory cannot be read.
pub fn entries(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// An absolute path, as it lies in a tree that stands for `/`.
pub fn under(root: &Path, path: impl AsRef<Path>) -> PathBuf {
    root.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn read_number<T: FromStr>(path: impl AsRef<Path>) -> Result<T, KernelError> {
    let text = read(&path)?;
    text.parse().map_err(|_| KernelError::Malformed {
        path: path.as_ref().to_owned(),
        expected: "a number",
        text,
    })
}

/// The time since the machine booted.
pub fn uptime(root: &Path) -> Option<Seconds> {
    let time: f64 = read(root.join("proc/uptime")).ok()?.split(' ').next()?.parse().ok()?;
    time.is_normal().then_some(Seconds(time))
}

/// A file kept open for reading again and again. Opening makes the kernel allocate, and on a
/// thrashing machine that can take many seconds.
pub struct KeptOpen {
    path: PathBuf,
    file: File,
    buffer: Vec<u8>,
}

impl KeptOpen {
    pub fn open(path: impl Into<PathBuf>) -> Result<Self, KernelError> {
        let path = path.into();
        match File::open(&path) {
            Ok(file) => Ok(Self { path, file, buffer: vec![0; 1024] }),
            Err(cause) => Err(KernelError::Read { path, cause }),
        }
    }

    pub fn read(&mut self) -> Result<&str, KernelError> {
        let mut length = 0;
        loop {
            if length == self.buffer.len() {
                self.buffer.resize(2 * length, 0);
            }
            match self.file.read_at(&mut self.buffer[length..], length as u64) {
                Ok(0) => break,
                Ok(count) => length += count,
                Err(cause) => return Err(KernelError::Read { path: self.path.clone(), cause }),
            }
        }
        str::from_utf8(&self.buffer[..length]).map_err(|error| KernelError::Malformed {
            path: self.path.clone(),
            expected: "text",
            text: error.to_string(),
        })
    }
}

/// The value in force. A list of choices, such as the IO schedulers, marks it with brackets.
pub fn current(path: impl AsRef<Path>) -> Result<String, KernelError> {
    let text = read(path)?;
    let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    Ok(chosen.map_or(text.as_str(), |(choice, _)| choice).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_file_shows_new_and_longer_content() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut kept = KeptOpen::open(file.path()).unwrap();
        for text in ["1".repeat(5000), "short".to_owned()] {
            fs::write(file.path(), &text).unwrap();
            assert_eq!(kept.read().unwrap(), text);
        }
    }

    #[test]
    fn errors_name_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(file.path(), "max").unwrap();
        let message = read_number::<u64>(file.path()).unwrap_err().to_string();
        assert!(message.contains(file.path().to_str().unwrap()) && message.contains("\"max\""));
    }
}
