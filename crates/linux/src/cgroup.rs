//! A directory of the cgroup2 tree.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::pseudo_file::{self, KernelError};

pub const MOUNT_POINT: &str = "/sys/fs/cgroup";
pub const CONTROLLERS: [&str; 3] = ["cpu", "io", "memory"];

#[derive(Clone, Debug)]
pub struct Cgroup {
    path: PathBuf,
}

impl Cgroup {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Makes the child unless it is there, with the cpu, io and memory controllers.
    pub fn child(&self, name: &str) -> Result<Self, KernelError> {
        self.set("cgroup.subtree_control", CONTROLLERS.map(|name| format!("+{name}")).join(" "))?;
        let path = self.path.join(name);
        match fs::create_dir(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                Err(KernelError::call(format!("create the cgroup {}", path.display()), cause))
            }
            _ => Ok(Self { path }),
        }
    }

    pub fn set(&self, name: &str, value: impl ToString) -> Result<(), KernelError> {
        pseudo_file::write(self.file(name), value)
    }

    pub fn get(&self, name: &str) -> Result<String, KernelError> {
        pseudo_file::read(self.file(name))
    }

    /// Moves the calling process here.
    pub fn enter(&self) -> Result<(), KernelError> {
        self.set("cgroup.procs", 0)
    }

    /// Fails while a process or a child is in it.
    pub fn remove(&self) -> Result<(), KernelError> {
        fs::remove_dir(&self.path)
            .map_err(|cause| KernelError::call(format!("remove the cgroup {}", self.path.display()), cause))
    }

    /// All the cgroups below this one.
    pub fn descendants(&self) -> Vec<Self> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        children
            .map(|entry| Self::at(entry.path()))
            .flat_map(|child| child.descendants().into_iter().chain([child]))
            .collect()
    }
}
