//! Writes one-value kernel settings, and remembers what they were.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use isobench_telemetry::pseudo_file::{self, KernelError};

#[derive(Debug, Default)]
pub struct Settings {
    found: BTreeMap<PathBuf, String>,
}

impl Settings {
    /// Puts `value` in force, or with `None` what was found at first. A setting that this kernel
    /// or disk lacks is passed over.
    pub fn hold(&mut self, path: impl Into<PathBuf>, value: Option<&str>) -> Result<(), KernelError> {
        let path = path.into();
        let Ok(present) = pseudo_file::current(&path) else { return Ok(()) };
        let found = self.found.entry(path.clone()).or_insert_with(|| present.clone());
        let wanted = value.unwrap_or(found);
        if wanted == present { Ok(()) } else { write(&path, wanted) }
    }
}

/// Whether the file can be opened to write. AppArmor refuses that in a container, and `access` does not ask it.
pub fn is_writable(path: impl AsRef<Path>) -> bool {
    OpenOptions::new().write(true).open(path).is_ok()
}

/// Writes to a file that exists, and never creates one.
pub fn write(path: impl AsRef<Path>, value: impl ToString) -> Result<(), KernelError> {
    let (path, value) = (path.as_ref(), value.to_string());
    let written = OpenOptions::new()
        .write(true)
        .truncate(true)
        .open(path)
        .and_then(|mut file| file.write_all(value.as_bytes()));
    written.map_err(|cause| KernelError::Write { path: path.to_owned(), value, cause })
}

#[cfg(test)]
mod tests {
    use isobench_telemetry::pseudo_file::current;

    use super::*;

    #[test]
    fn releasing_brings_back_the_first_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(write(file.path().with_extension("absent"), 1).is_err());
        write(file.path(), "none [mq-deadline] bfq\n").unwrap();
        let mut settings = Settings::default();
        for (value, expected) in [(Some("none"), "none"), (Some("bfq"), "bfq"), (None, "mq-deadline")] {
            settings.hold(file.path(), value).unwrap();
            assert_eq!(current(file.path()).unwrap(), expected);
        }
    }
}
