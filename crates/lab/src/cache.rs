//! The per-user directory that holds kernels, the KVM verdict and the guest's nameless files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use rustix::fs::{FlockOperation, flock};

use crate::LabError;

pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn of_user() -> Result<Self, LabError> {
        Self::at(
            etcetera::choose_base_strategy().map_err(|_| LabError::NoCacheDir)?.cache_dir().join("isobench"),
        )
    }

    pub fn at(root: PathBuf) -> Result<Self, LabError> {
        create_dir(&root)?;
        Ok(Self { root })
    }

    pub fn path(&self, entry: &str) -> PathBuf {
        self.root.join(entry)
    }

    /// A file that vanishes with its last descriptor. It is here because /tmp is often RAM.
    pub fn nameless_file(&self) -> Result<File, LabError> {
        tempfile::tempfile_in(&self.root).map_err(LabError::file("create a file in", &self.root))
    }

    /// The directory `entry`, which `fill` writes first if need be. It appears whole or not at
    /// all, and of two processes that want it, one fills and the other waits.
    pub fn dir(
        &self,
        entry: &str,
        fill: impl FnOnce(&Path) -> Result<(), LabError>,
    ) -> Result<PathBuf, LabError> {
        let target = self.path(entry);
        if target.is_dir() {
            return Ok(target);
        }
        let _lock = self.lock()?;
        if target.is_dir() {
            return Ok(target);
        }
        // The name is fixed, so that what a killed process left is cleared by the next.
        let staging = self.path("staging");
        if staging.exists() {
            fs::remove_dir_all(&staging).map_err(LabError::file("remove", &staging))?;
        }
        create_dir(&staging)?;
        if let Err(error) = fill(&staging) {
            let _ = fs::remove_dir_all(&staging);
            return Err(error);
        }
        create_dir(target.parent().unwrap_or(&self.root))?;
        fs::rename(&staging, &target).map_err(LabError::file("create", &target))?;
        Ok(target)
    }

    fn lock(&self) -> Result<File, LabError> {
        let path = self.path("lock");
        let file = File::create(&path).map_err(LabError::file("create", &path))?;
        rustix::io::retry_on_intr(|| flock(&file, FlockOperation::LockExclusive))
            .map_err(|errno| LabError::file("lock", &path)(errno.into()))?;
        Ok(file)
    }
}

fn create_dir(path: &Path) -> Result<(), LabError> {
    fs::create_dir_all(path).map_err(LabError::file("create", path))
}

/// A word that changes when the file is replaced, for naming what was derived from it.
pub fn fingerprint(path: &Path) -> Result<String, LabError> {
    use std::os::unix::fs::MetadataExt;
    let metadata = fs::metadata(path).map_err(LabError::file("read", path))?;
    Ok(format!("{:x}.{:x}.{:x}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::thread;
    use std::time::Duration;

    use isobench_telemetry::pseudo_file::entries;

    use super::*;

    #[test]
    fn rivals_fill_an_entry_once_and_see_it_whole() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().into()).unwrap();
        let fills = AtomicU32::new(0);
        let fill = |dir: &Path| {
            fills.fetch_add(1, Ordering::Relaxed);
            thread::sleep(Duration::from_millis(30));
            fs::write(dir.join("file"), "").map_err(LabError::system("write"))
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert!(cache.dir("a/b", fill).unwrap().join("file").exists()));
            }
        });
        assert_eq!(fills.into_inner(), 1);
    }

    #[test]
    fn unfinished_work_never_becomes_an_entry() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().into()).unwrap();
        assert!(cache.dir("a", |_| Err(LabError::NoCacheDir)).is_err());
        assert!(!cache.path("a").exists());
        fs::create_dir_all(cache.path("staging/leftover")).unwrap();
        assert!(entries(&cache.dir("a", |_| Ok(())).unwrap()).is_empty());
    }
}
