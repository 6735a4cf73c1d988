//! A workload's process, from both sides: starting and watching one, and being one.

use std::error::Error;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use isobench_experiments::rig::RigError;
use isobench_linux::cgroup::Cgroup;
use isobench_linux::counters::keyed;
use isobench_linux::priority::{self, OomPreference};
use isobench_model::io_job::IoJob;
use isobench_model::service::ServiceConfig;
use isobench_model::units::Bytes;
use isobench_workloads::shared::Shared;
use isobench_workloads::{balloon, hog, iogen, service};
use serde::{Deserialize, Serialize};

use crate::failed;

/// The hidden subcommand that leads to [`main`].
pub const SUBCOMMAND: &str = "workload";
const POLL: Duration = Duration::from_millis(50);
/// A killed process still has to wait for its IO.
const EXIT_DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Work {
    Service { config: ServiceConfig, dir: PathBuf },
    Hog,
    Balloon { max_size: Bytes },
    Io { job: IoJob, dir: PathBuf, logical_block: Bytes },
}

#[derive(Debug, Serialize, Deserialize)]
struct Order {
    parent: u32,
    cgroup: PathBuf,
    work: Work,
}

/// Runs in the new process. Its board, if it has one, is its standard input.
pub fn main(order: &str) -> Result<(), Box<dyn Error + Send + Sync>> {
    let Order { parent, cgroup, work } = serde_json::from_str(order)?;
    priority::die_with(parent)?;
    priority::set_oom_preference(if matches!(work, Work::Hog) {
        OomPreference::First
    } else {
        OomPreference::Early
    })?;
    Cgroup::at(cgroup).enter()?;
    match work {
        Work::Service { config, dir } => match service::run(config, &dir, Shared::attach(io::stdin())?)? {},
        Work::Hog => match hog::run(&*Shared::attach(io::stdin())?)? {},
        Work::Balloon { max_size } => match balloon::run(max_size, &*Shared::attach(io::stdin())?)? {},
        Work::Io { job, dir, logical_block } => {
            std::fs::create_dir_all(&dir)?;
            Ok(serde_json::to_writer(
                io::stdout(),
                &iogen::run(&dir, &job, logical_block, iogen::Engine::Auto)?,
            )?)
        }
    }
}

/// A workload in a fresh cgroup, which carries over no iocost debt from the one before.
pub(crate) struct Worker {
    child: Child,
    cgroup: Cgroup,
    /// Why it ended, once it has or is about to.
    end: Option<String>,
}

impl Worker {
    pub fn spawn(parent: &Cgroup, name: &str, work: Work, stdin: impl Into<Stdio>) -> Result<Self, RigError> {
        let cgroup = parent.child(name).map_err(failed)?;
        let order = serde_json::to_string(&Order {
            parent: std::process::id(),
            cgroup: cgroup.path().to_owned(),
            work,
        })
        .map_err(failed)?;
        let child = std::env::current_exe().and_then(|program| {
            Command::new(program)
                .args([SUBCOMMAND, &order])
                .stdin(stdin)
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
        });
        Ok(Self {
            child: child.map_err(|cause| failed(format!("cannot start the {name}: {cause}")))?,
            cgroup,
            end: None,
        })
    }

    pub fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    /// Why it ended, or `None` while it runs.
    pub fn end(&mut self) -> Option<&str> {
        if let (None, Ok(Some(status))) = (&self.end, self.child.try_wait()) {
            let complaint = drain(self.child.stderr.take());
            let out_of_memory =
                || self.cgroup.get("memory.events").is_ok_and(|events| keyed(&events, "oom_kill") > Some(0));
            self.end = Some(match complaint.trim().trim_start_matches("error: ") {
                "" if status.signal().is_some() && out_of_memory() => {
                    "the kernel killed it for lack of memory".to_owned()
                }
                "" => format!("it ended with {status}"),
                complaint => complaint.to_owned(),
            });
        }
        self.end.as_deref()
    }

    /// Does not wait for it to go.
    pub fn kill(&mut self, reason: String) {
        let _ = self.child.kill();
        self.end.get_or_insert(reason);
    }

    /// What it printed, once it has ended by itself.
    pub fn output(mut self, deadline: Duration) -> Result<String, RigError> {
        wait_until(deadline, "the IO generator to finish", || Ok(self.end().is_some()))?;
        match self.child.wait() {
            Ok(status) if status.success() => Ok(drain(self.child.stdout.take())),
            _ => Err(failed(self.end().unwrap_or_default())),
        }
    }

    pub fn stop(mut self) -> Result<(), RigError> {
        let _ = self.child.kill();
        wait_until(EXIT_DEADLINE, "a killed workload to exit", || {
            Ok(self.child.try_wait().map_err(failed)?.is_some())
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.cgroup.remove();
    }
}

fn drain(pipe: Option<impl Read>) -> String {
    let mut text = String::new();
    let _ = pipe.map(|mut pipe| pipe.read_to_string(&mut text));
    text
}

pub(crate) fn wait_until(
    deadline: Duration,
    what: &str,
    mut done: impl FnMut() -> Result<bool, RigError>,
) -> Result<(), RigError> {
    let start = Instant::now();
    while !done()? {
        if start.elapsed() > deadline {
            return Err(failed(format!("waited {} s for {what}", deadline.as_secs())));
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}
