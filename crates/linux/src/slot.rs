//! One number in a cgroup's file.

use isobench_telemetry::KernelError;
use isobench_telemetry::counters::{keyed, labelled};
use isobench_telemetry::pseudo_file;
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::settings;

/// The value of `max`, and of a disk that has no line.
pub const UNSET: u64 = u64::MAX;
/// The key of the weight that holds on every disk without one of its own.
pub const DEFAULT: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub cgroup: String,
    pub file: String,
    /// What stands before the number: nothing, `default`, a disk as in `8:0`, or a disk and a limit as in `8:0 wbps`.
    pub key: String,
}

impl Slot {
    pub fn new(cgroup: &str, file: &str, key: impl ToString) -> Self {
        Self { cgroup: cgroup.to_owned(), file: file.to_owned(), key: key.to_string() }
    }

    /// `root` is the root cgroup. A file that is not there has no text.
    pub fn text(&self, root: &Cgroup) -> Option<String> {
        pseudo_file::read(root.file(&self.cgroup).join(&self.file)).ok()
    }

    pub fn value_in(&self, text: &str) -> u64 {
        let value = match self.key.split_once(' ') {
            Some((disk, limit)) => labelled(text, disk, limit),
            None if self.key.is_empty() => text.parse().ok(),
            None => keyed(text, &self.key),
        };
        value.unwrap_or(UNSET)
    }

    pub fn write(&self, root: &Cgroup, value: u64) -> Result<(), KernelError> {
        let (joint, unset) = match self.key.as_str() {
            "" => ("", "max"),
            key if key.contains(' ') => ("=", "max"),
            _ => (" ", DEFAULT),
        };
        let value = if value == UNSET { unset.to_owned() } else { value.to_string() };
        let path = root.file(&self.cgroup).join(&self.file);
        // A container may end at any moment.
        settings::write(&path, format!("{}{joint}{value}", self.key))
            .or_else(|error| if path.exists() { Err(error) } else { Ok(()) })
    }
}
