//! The rig on a host: a child process in isobench's own cgroup, seen from both sides.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use isobench_linux::cgroup::OUR_SCOPE;
use isobench_linux::journal::{Journal, Owner};
use isobench_linux::systemd::OOMD_OMIT;
use isobench_linux::{own_program, priority, signals};
use isobench_model::rig::RigError;
use isobench_rig::remote::{self, Channel, RemoteRig};
use isobench_rig::{HostSite, Site};
use serde::{Deserialize, Serialize};

use crate::Takeover;

/// The hidden subcommand that leads to [`serve`].
pub const SUBCOMMAND: &str = "host-rig";
const INTERRUPT_POLL: Duration = Duration::from_millis(100);
/// The stack is small because stacks are locked in memory whole.
const READER_STACK: usize = 128 << 10;

/// The first line that the child reads.
#[derive(Serialize, Deserialize)]
struct Launch {
    parent: u32,
    site: HostSite,
}

/// Runs in the child, whose working directory is the scratch folder.
pub fn serve() -> io::Result<()> {
    if !Journal::is_pending(Path::new("/"), Owner::Run) {
        return Err(io::Error::other("this runs only as a part of a command that measures"));
    }
    let Launch { parent, site } =
        serde_json::from_str(&io::stdin().lines().next().transpose()?.unwrap_or_default())?;
    priority::die_with(parent).map_err(io::Error::other)?;
    own_program::take_name();
    remote::serve(Site { scratch: ".".into(), host: Some(site) })
}

/// The rig's process, which is killed on drop, and its workloads with it.
pub struct RigProcess {
    child: Child,
    lines: Receiver<String>,
}

impl RigProcess {
    pub fn start(takeover: &Takeover<'_>) -> Result<RemoteRig<Self>, RigError> {
        let site = takeover.site;
        let starter = if site.systemd { " with systemd-run" } else { "" };
        let lost = |cause: io::Error| RigError::Lost(format!("cannot start the rig{starter}: {cause}"));
        let mut rig = Self::spawn(takeover).map_err(lost)?;
        rig.send(
            &serde_json::to_string(&Launch { parent: process::id(), site })
                .map_err(|cause| lost(cause.into()))?,
        )?;
        Ok(RemoteRig(rig))
    }

    fn spawn(takeover: &Takeover<'_>) -> io::Result<Self> {
        let program = own_program::path();
        let mut command =
            Command::new(if takeover.site.systemd { Path::new("systemd-run") } else { &program });
        if takeover.site.systemd {
            // The scope goes in the root slice, since every ancestor would cap the service's memory protection.
            command.args([
                "--scope",
                "--quiet",
                "--collect",
                "--slice=-.slice",
                "--description=isobench's workloads",
            ]);
            command.args(takeover.has_oomd.then_some(["-p", OOMD_OMIT]).into_iter().flatten());
            command
                .args(["--unit", OUR_SCOPE, "-p", "Delegate=cpu io memory", "-p", "TasksMax=infinity", "--"])
                .arg(&program);
        }
        // A process group of its own keeps Ctrl-C at the terminal from reaching the child.
        command.arg(SUBCOMMAND).current_dir(takeover.scratch()).process_group(0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (sender, lines) = mpsc::channel();
        let output = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        let rig = Self { child, lines };
        let relay = move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line));
        thread::Builder::new().name("rig-output".to_owned()).stack_size(READER_STACK).spawn(relay)?;
        Ok(rig)
    }

    fn ended(&mut self) -> RigError {
        let _ = self.child.kill();
        let mut complaint = String::new();
        let _ = self.child.stderr.take().map(|mut pipe| pipe.read_to_string(&mut complaint));
        let status = self.child.wait().map_or_else(|cause| cause.to_string(), |status| status.to_string());
        RigError::Lost(format!("the rig ended ({status}) {complaint}").trim_end().to_owned())
    }
}

impl Channel for RigProcess {
    fn send(&mut self, line: &str) -> Result<(), RigError> {
        match self.child.stdin.as_mut().map(|input| input.write_all(format!("{line}\n").as_bytes())) {
            Some(Ok(())) => Ok(()),
            _ => Err(self.ended()),
        }
    }

    fn receive(&mut self, deadline: Duration) -> Result<String, RigError> {
        let start = Instant::now();
        while !signals::is_end_requested() {
            match self.lines.recv_timeout(INTERRUPT_POLL) {
                Ok(line) => return Ok(line),
                Err(RecvTimeoutError::Disconnected) => return Err(self.ended()),
                Err(RecvTimeoutError::Timeout) if start.elapsed() > deadline => {
                    return Err(RigError::Lost("the rig has stopped answering".to_owned()));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        Err(RigError::Lost("interrupted".to_owned()))
    }
}

impl Drop for RigProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
