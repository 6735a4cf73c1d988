//! A workload's process, from both sides: starting and watching one, and being one.

use std::error::Error;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use isobench_linux::cgroup::Cgroup;
use isobench_linux::priority::{self, OomPreference};
use isobench_linux::{own_program, private};
use isobench_model::io_job::IoOutcome;
use isobench_model::load::{Lifetime, Request};
use isobench_model::rig::RigError;
use isobench_model::scenario::{Name, Program};
use isobench_model::units::Bytes;
use isobench_telemetry::counters::keyed;
use isobench_telemetry::pseudo_file::KeptOpen;
use isobench_workloads::shared::Shared;
use isobench_workloads::{balloon, command, hog, iogen, noise, paced, self_check_writer, service};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use crate::failed;

/// The hidden subcommand that leads to [`main`].
pub const SUBCOMMAND: &str = "workload";
/// The bytes of output that are read, which is more than any workload has to say.
const MAX_OUTPUT: usize = 4096;
pub(crate) const POLL: Duration = Duration::from_millis(50);
/// A killed process still has to wait for its IO.
const EXIT_DEADLINE: Duration = Duration::from_secs(120);
const ORPHAN_POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Work {
    Program(Program),
    Balloon { max_size: Bytes },
    SelfCheckWriter,
}

/// Where a workload keeps its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Folder {
    pub path: PathBuf,
    pub logical_block: Bytes,
}

#[derive(Debug, Serialize, Deserialize)]
struct Launch {
    parent: u32,
    cgroup: PathBuf,
    folder: Folder,
    work: Work,
}

/// Runs in the new process. Its shared counters, if it has any, are its standard input.
///
/// The order is in a file in the parent's memory, since any user can read a process's arguments.
pub fn main(order: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
    let Launch { parent, cgroup, folder: Folder { path: dir, logical_block }, work } =
        serde_json::from_slice(&std::fs::read(order)?)?;
    priority::die_with(parent)?;
    own_program::take_name();
    let is_hog = matches!(work, Work::Program(Program::MemoryHog(_)));
    priority::set_oom_preference(if is_hog { OomPreference::First } else { OomPreference::Early })?;
    let cgroup = Cgroup::at(cgroup);
    if let Work::Program(Program::Command(_) | Program::Paced { request: Request::Probe { .. }, .. }) = work {
        end_forks_with(parent, cgroup.clone())?;
    }
    // A command's supervisor stays outside the cgroup, so it is never frozen and its log is charged to neither side.
    if !matches!(work, Work::Program(Program::Command(_))) {
        cgroup.enter()?;
    }
    match work {
        // Otherwise the balloon would fill one NUMA node, and leave the service only another's memory.
        Work::Balloon { .. } => priority::interleave_memory(),
        Work::Program(Program::Io { .. } | Program::Command(_)) => {}
        _ => priority::refuse_huge_pages(),
    }
    let counters = io::stdin();
    match work {
        Work::Balloon { max_size } => match balloon::run(max_size, &*Shared::attach(counters)?)? {},
        Work::SelfCheckWriter => match self_check_writer::run(&dir)? {},
        Work::Program(Program::Service { config, .. }) => {
            match service::run(config, &dir, Shared::attach(counters)?)? {}
        }
        Work::Program(Program::MemoryHog(_)) => match hog::run(&*Shared::attach(counters)?)? {},
        Work::Program(Program::Paced { request, .. }) => {
            match paced::run(request, &dir, Shared::attach(counters)?)? {}
        }
        Work::Program(Program::Noise(kind)) => match noise::run(kind, &dir, Shared::attach(counters)?)? {},
        Work::Program(Program::Command(user_command)) => {
            Ok(command::run(user_command, &dir, &cgroup.file("cgroup.procs"), Shared::attach(counters)?)?)
        }
        Work::Program(Program::Io { job, .. }) => {
            std::fs::create_dir_all(&dir)?;
            Ok(serde_json::to_writer(
                io::stdout(),
                &iogen::run(&dir, &job, logical_block, iogen::Engine::Auto)?,
            )?)
        }
    }
}

/// The signal at a parent's death would end this process alone, so it outlives the rig to end what it forked.
fn end_forks_with(parent: u32, cgroup: Cgroup) -> io::Result<()> {
    std::thread::Builder::new().spawn(move || {
        while parent_id() == parent {
            std::thread::sleep(ORPHAN_POLL);
        }
        let _ = cgroup.kill_all();
        std::process::exit(1)
    })?;
    Ok(set_parent_process_death_signal(None)?)
}

/// A workload in a fresh cgroup, which carries over no iocost debt from the one before. The sampler
/// watches and kills it, so each file that those need is opened beforehand.
pub(crate) struct Worker {
    child: Child,
    cgroup: Cgroup,
    /// Files in memory. Unlike pipes, they make neither side wait.
    stdout: File,
    stderr: File,
    /// The process reads this through the parent's descriptor, so it stays open.
    _order: File,
    memory_events: KeptOpen,
    /// `cgroup.kill`, which came with Linux 5.14.
    kill_switch: Option<File>,
    /// Why the workload ended, once it has or is about to.
    end: Option<String>,
}

impl Worker {
    pub fn spawn(
        parent: &Cgroup,
        name: &Name,
        work: Work,
        folder: Folder,
        stdin: Stdio,
    ) -> Result<Self, RigError> {
        let spawn = || -> Result<Self, Box<dyn Error>> {
            let cgroup = parent.child(&name.to_string())?;
            let launch =
                Launch { parent: std::process::id(), cgroup: cgroup.path().to_owned(), folder, work };
            let in_memory = || memfd_create("isobench-output", MemfdFlags::CLOEXEC).map(File::from);
            let (stdout, stderr, order) = (in_memory()?, in_memory()?, in_memory()?);
            order.write_all_at(&serde_json::to_vec(&launch)?, 0)?;
            let memory_events = KeptOpen::open(cgroup.file("memory.events"))?;
            let kill_switch = File::options().write(true).open(cgroup.file("cgroup.kill")).ok();
            let mut command = Command::new(own_program::path());
            command.arg0("isobench").arg(SUBCOMMAND).arg(private::path_of(&order));
            let child =
                command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
            Ok(Self { child, cgroup, stdout, stderr, _order: order, memory_events, kill_switch, end: None })
        };
        spawn().map_err(|cause| failed(format!("cannot start the {name}: {cause}")))
    }

    pub fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    /// Why the workload ended, or `None` while it runs.
    pub fn end(&mut self) -> Option<&str> {
        if let (None, Ok(Some(status))) = (&self.end, self.child.try_wait()) {
            let complaint = start_of(&self.stderr);
            let mut out_of_memory =
                || self.memory_events.read().is_ok_and(|events| keyed(events, "oom_kill") > Some(0));
            self.end = Some(match complaint.trim().trim_start_matches("error: ") {
                "" if status.signal().is_some() && out_of_memory() => {
                    "the kernel killed it for lack of memory".to_owned()
                }
                "" => format!("it ended with {status}"),
                complaint if out_of_memory() => {
                    format!("{complaint}; the kernel killed a part of it for lack of memory")
                }
                complaint => complaint.to_owned(),
            });
        }
        self.end.as_deref()
    }

    /// Why the workload ended, if it has and did not succeed.
    pub fn failure(&mut self) -> Option<String> {
        let end = self.end()?.to_owned();
        (!self.child.try_wait().is_ok_and(|status| status.is_some_and(|status| status.success())))
            .then_some(end)
    }

    /// Sends a user's command SIGTERM, and gives it a while to end by itself.
    pub fn ask_to_end(&self) {
        let _ = kill_process(Pid::from_child(&self.child), command::WIND_DOWN);
        let _ = self.cgroup.set("cgroup.freeze", 0);
        self.cgroup.signal_all(Signal::TERM);
        let _ = wait_until(Lifetime::GRACE.duration(), "", || Ok(!self.cgroup.is("populated")));
    }

    /// Kills the workload, and does not wait for it to go.
    pub fn kill(&mut self, reason: String) {
        self.signal_all();
        self.end.get_or_insert(reason);
    }

    /// The process may not have entered its cgroup yet.
    fn signal_all(&mut self) {
        let _ = self.child.kill();
        let _ = self.kill_switch.as_ref().map(|switch| switch.write_at(b"1", 0));
    }

    /// What the IO generator measured, or `None` while it runs.
    pub fn outcome(&mut self) -> Option<Result<IoOutcome, RigError>> {
        let end = failed(self.end()?);
        Some(match self.child.try_wait() {
            Ok(Some(status)) if status.success() => {
                serde_json::from_str(&start_of(&self.stdout)).map_err(failed)
            }
            _ => Err(end),
        })
    }

    pub fn await_outcome(&mut self, deadline: Duration) -> Result<IoOutcome, RigError> {
        wait_until(deadline, "the IO generator to finish", || Ok(self.end().is_some()))?;
        self.outcome().unwrap_or_else(|| Err(failed("the IO generator has not ended")))
    }

    pub fn stop(mut self) -> Result<(), RigError> {
        self.signal_all();
        wait_until(EXIT_DEADLINE, "a killed workload to exit", || {
            Ok(self.child.try_wait().map_err(failed)?.is_some())
        })?;
        self.cgroup.kill_all().map_err(failed)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.signal_all();
        // Reading hands the last IO to the parent's counters. Removal may lose that, and it would pass for other work.
        let _ = self.cgroup.get("io.stat");
        let _ = self.cgroup.remove();
    }
}

fn start_of(output: &File) -> String {
    let mut bytes = [0; MAX_OUTPUT];
    let length = output.read_at(&mut bytes, 0).unwrap_or(0);
    String::from_utf8_lossy(&bytes[..length]).into_owned()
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
