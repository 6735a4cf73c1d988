//! A directory of the cgroup2 tree.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use isobench_telemetry::counters::keyed;
use isobench_telemetry::pseudo_file::{self, KernelError};
use rustix::process::{Pid, Signal, kill_process};

pub const CONTROLLERS: [&str; 3] = ["cpu", "io", "memory"];
/// isobench's own cgroup, directly under the root: a systemd unit, or else a plain directory.
pub const OUR_SCOPE: &str = "isobench.scope";
pub const OUR_DIRECTORY: &str = "isobench";
/// A killed process still has to wait for its IO.
const EXIT_DEADLINE: Duration = Duration::from_secs(120);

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
        self.bare_child(name)
    }

    /// Makes the child without turning on a controller, which works while this cgroup still holds a process.
    pub fn bare_child(&self, name: &str) -> Result<Self, KernelError> {
        let path = self.path.join(name);
        match fs::create_dir(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                Err(KernelError::call(format!("create the cgroup {}", path.display()), cause))
            }
            _ => Ok(Self { path }),
        }
    }

    pub fn set(&self, name: &str, value: impl ToString) -> Result<(), KernelError> {
        crate::settings::write(self.file(name), value)
    }

    pub fn get(&self, name: &str) -> Result<String, KernelError> {
        pseudo_file::read(self.file(name))
    }

    /// Whether this controller is on for the cgroup's children.
    pub fn controls(&self, controller: &str) -> bool {
        self.get("cgroup.subtree_control").is_ok_and(|text| text.split(' ').any(|on| on == controller))
    }

    /// Moves the calling process here.
    pub fn enter(&self) -> Result<(), KernelError> {
        self.set("cgroup.procs", 0)
    }

    /// Removal fails while the cgroup holds a process or a child.
    pub fn remove(&self) -> Result<(), KernelError> {
        fs::remove_dir(&self.path)
            .map_err(|cause| KernelError::call(format!("remove the cgroup {}", self.path.display()), cause))
    }

    /// Kills every process here and below, and waits for them to go. The cgroup may be gone already.
    pub fn kill_all(&self) -> Result<(), KernelError> {
        let start = Instant::now();
        while self.is("populated") {
            if start.elapsed() > EXIT_DEADLINE {
                let action = format!("end the processes in {}", self.path.display());
                return Err(KernelError::call(action, io::ErrorKind::TimedOut));
            }
            // cgroup.kill came with Linux 5.14.
            if self.set("cgroup.kill", 1).is_err() {
                self.signal_all(Signal::KILL);
            }
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Whether this key of `cgroup.events` is set.
    pub fn is(&self, state: &str) -> bool {
        self.get("cgroup.events").is_ok_and(|events| keyed(&events, state) == Some(1))
    }

    pub fn signal_all(&self, signal: Signal) {
        for listed in
            self.descendants().iter().chain([self]).filter_map(|cgroup| cgroup.get("cgroup.procs").ok())
        {
            for process in listed.lines().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
                let _ = kill_process(process, signal);
            }
        }
    }

    /// Removes this cgroup and all below it. The cgroup may be gone already.
    pub fn remove_all(&self) -> Result<(), KernelError> {
        let outcome = self.descendants().iter().chain([self]).try_for_each(Self::remove);
        if self.path.exists() { outcome } else { Ok(()) }
    }

    /// All the cgroups below this one, children before their parents.
    pub fn descendants(&self) -> Vec<Self> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        children
            .map(|entry| Self::at(entry.path()))
            .flat_map(|child| child.descendants().into_iter().chain([child]))
            .collect()
    }
}
