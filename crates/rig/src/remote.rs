//! A rig in another process: one JSON line for each call, and one for each reply.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use isobench_experiments::rig::{Command, Inspection, Rig, RigError};
use isobench_linux::priority;
use isobench_model::io_job::{IoJob, IoOutcome, WeightedJob};
use isobench_model::sample::Sample;
use isobench_model::units::UnixTime;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::generator::io_deadline;
use crate::kernel_rig::PREPARATION_DEADLINE;
use crate::{KernelRig, Site, THREAD_STACK};

/// An empty line is sent this often, so that a long call can be told from a hung machine.
const HEARTBEAT: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
enum Call {
    Inspect,
    Command(Command),
    RunIo(IoJob),
    RunIoPair([WeightedJob; 2]),
    NextSample,
}

/// Lines to and from the process that runs [`serve`].
pub trait Channel {
    fn send(&mut self, line: &str) -> Result<(), RigError>;
    fn receive(&mut self, deadline: Duration) -> Result<String, RigError>;
}

pub struct RemoteRig<C>(pub C);

impl<C: Channel> RemoteRig<C> {
    fn call<T: DeserializeOwned>(&mut self, call: &Call, deadline: Duration) -> Result<T, RigError> {
        let garbled =
            |cause: serde_json::Error| RigError::Lost(format!("the rig's messages are garbled: {cause}"));
        self.0.send(&serde_json::to_string(call).map_err(garbled)?)?;
        let start = Instant::now();
        loop {
            // Past the deadline, heartbeats no longer count: the channel then reports the hang.
            let line =
                self.0.receive(if start.elapsed() < deadline { MAX_SILENCE } else { HEARTBEAT / 2 })?;
            if !line.is_empty() {
                return serde_json::from_str(&line).map_err(garbled)?;
            }
        }
    }
}

impl<C: Channel> Rig for RemoteRig<C> {
    fn inspect(&mut self) -> Result<Inspection, RigError> {
        self.call(&Call::Inspect, MAX_SILENCE)
    }

    fn command(&mut self, command: Command) -> Result<UnixTime, RigError> {
        self.call(&Call::Command(command), PREPARATION_DEADLINE + MAX_SILENCE)
    }

    fn run_io(&mut self, job: IoJob) -> Result<IoOutcome, RigError> {
        self.call(&Call::RunIo(job), io_deadline(&job) + MAX_SILENCE)
    }

    fn run_io_pair(&mut self, jobs: [WeightedJob; 2]) -> Result<[IoOutcome; 2], RigError> {
        self.call(&Call::RunIoPair(jobs), io_deadline(&jobs[0].job) + io_deadline(&jobs[1].job) + MAX_SILENCE)
    }

    fn next_sample(&mut self) -> Result<Sample, RigError> {
        self.call(&Call::NextSample, MAX_SILENCE)
    }
}

/// Answers calls from standard input with a [`KernelRig`], until that input ends.
pub fn serve(site: Site) -> io::Result<()> {
    priority::lock_in_memory().map_err(io::Error::other)?;
    std::thread::Builder::new().name("heartbeat".to_owned()).stack_size(THREAD_STACK).spawn(|| {
        while send_line(String::new()).is_ok() {
            std::thread::sleep(HEARTBEAT);
        }
    })?;
    let mut rig = KernelRig::start(site)
        .map_err(|cause| RigError::Lost(format!("cannot measure on this kernel: {cause}")));
    for line in io::stdin().lines() {
        let reply = match (&mut rig, serde_json::from_str(&line?)?) {
            (Err(error), _) => serde_json::to_string(&Err::<(), _>(error)),
            (Ok(rig), Call::Inspect) => serde_json::to_string(&rig.inspect()),
            (Ok(rig), Call::Command(command)) => serde_json::to_string(&rig.command(command)),
            (Ok(rig), Call::RunIo(job)) => serde_json::to_string(&rig.run_io(job)),
            (Ok(rig), Call::RunIoPair(jobs)) => serde_json::to_string(&rig.run_io_pair(jobs)),
            (Ok(rig), Call::NextSample) => serde_json::to_string(&rig.next_sample()),
        };
        send_line(reply?)?;
    }
    Ok(())
}

fn send_line(line: String) -> io::Result<()> {
    io::stdout().lock().write_all((line + "\n").as_bytes())
}
