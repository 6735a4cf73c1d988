//! One-value kernel settings that remember what they were.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::pseudo_file::{self, KernelError};

/// The value in force. A list of choices, such as the IO schedulers, marks it with brackets.
pub fn current(path: impl AsRef<Path>) -> Result<String, KernelError> {
    let text = pseudo_file::read(path)?;
    let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    Ok(chosen.map_or(text.as_str(), |(choice, _)| choice).to_owned())
}

#[derive(Debug, Default)]
pub struct Settings {
    found: BTreeMap<PathBuf, String>,
}

impl Settings {
    /// Puts `value` in force, or with `None` what was found at first. A setting that this kernel
    /// or disk lacks is passed over.
    pub fn hold(&mut self, path: impl Into<PathBuf>, value: Option<&str>) -> Result<(), KernelError> {
        let path = path.into();
        let Ok(present) = current(&path) else { return Ok(()) };
        let found = self.found.entry(path.clone()).or_insert_with(|| present.clone());
        let wanted = value.unwrap_or(found);
        if wanted == present { Ok(()) } else { pseudo_file::write(&path, wanted) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releasing_brings_back_the_first_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        pseudo_file::write(file.path(), "none [mq-deadline] bfq\n").unwrap();
        let mut settings = Settings::default();
        for (value, expected) in [(Some("none"), "none"), (Some("bfq"), "bfq"), (None, "mq-deadline")] {
            settings.hold(file.path(), value).unwrap();
            assert_eq!(current(file.path()).unwrap(), expected);
        }
    }
}
