//! Which filesystem a path is on.

use std::path::{Path, PathBuf};

use crate::pseudo_file::{self, KernelError};

const MOUNTS: &str = "proc/self/mounts";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub source: PathBuf,
    pub point: PathBuf,
    pub filesystem: String,
    options: String,
}

impl Mount {
    /// The mount that holds `path`, which must be absolute and free of links.
    pub fn holding(root: &Path, path: &Path) -> Result<Self, KernelError> {
        find(&pseudo_file::read(root.join(MOUNTS))?, path).ok_or_else(|| KernelError::Malformed {
            path: root.join(MOUNTS),
            expected: "a mount for this path",
            text: path.display().to_string(),
        })
    }

    pub fn all(root: &Path) -> Vec<Self> {
        parse(&pseudo_file::read(root.join(MOUNTS)).unwrap_or_default()).collect()
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.options.split(',').any(|present| present == option)
    }
}

fn parse(table: &str) -> impl Iterator<Item = Mount> {
    table.lines().filter_map(|line| {
        let mut fields = line.split(' ').map(unescape);
        Some(Mount {
            source: fields.next()?.into(),
            point: fields.next()?.into(),
            filesystem: fields.next()?,
            options: fields.next()?,
        })
    })
}

fn find(table: &str, path: &Path) -> Option<Mount> {
    // Of equally long mount points the last wins, as it covers the others.
    parse(table)
        .filter(|mount| path.starts_with(&mount.point))
        .max_by_key(|mount| mount.point.as_os_str().len())
}

/// Undoes the octal escapes of `/proc/mounts` and `/proc/swaps`.
pub fn unescape(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_and_latest_mount_wins() {
        let table = "/dev/a / ext4 rw 0 0\n/dev/b /my\\040disk xfs rw 0 0\nbad\n/dev/c /my\\040disk btrfs rw,discard=async 0 0\n";
        let mount = find(table, Path::new("/my disk/work")).unwrap();
        assert_eq!(mount.source, Path::new("/dev/c"));
        assert!(mount.has_option("discard=async") && !mount.has_option("discard"));
        assert_eq!(find(table, Path::new("/my disk2")).unwrap().filesystem, "ext4");
    }
}
