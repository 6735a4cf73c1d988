//! A rig in another process: one JSON line for each call, and one for each reply.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use isobench_linux::priority;
use isobench_model::rig::{Inspection, Rig, RigError, RigEvent, Ticket};
use isobench_model::scenario::Scenario;
use isobench_model::units::Seconds;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{KernelRig, Site, THREAD_STACK};

/// An empty line is sent this often, so that a long call can be told from a hung machine.
const HEARTBEAT: Duration = Duration::from_secs(5);
const MAX_SILENCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
enum Call {
    Inspect,
    Request(Box<Scenario>),
    NextEvent,
    EventWithin(Seconds),
    BusiestWithin(String),
    Diagnose(Seconds),
}

/// Lines to and from the process that runs [`serve`].
pub trait Channel {
    fn send(&mut self, line: &str) -> Result<(), RigError>;
    fn receive(&mut self, deadline: Duration) -> Result<String, RigError>;
}

pub struct RemoteRig<C>(pub C);

impl<C: Channel> RemoteRig<C> {
    fn call<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T, RigError> {
        let garbled =
            |cause: serde_json::Error| RigError::Lost(format!("the rig's messages are garbled: {cause}"));
        self.0.send(&serde_json::to_string(call).map_err(garbled)?)?;
        let start = Instant::now();
        loop {
            // After a while, heartbeats no longer count: the channel then reports the hang.
            let line =
                self.0.receive(if start.elapsed() < MAX_SILENCE { MAX_SILENCE } else { HEARTBEAT / 2 })?;
            if !line.is_empty() {
                return serde_json::from_str(&line).map_err(garbled)?;
            }
        }
    }
}

impl<C: Channel> Rig for RemoteRig<C> {
    fn inspect(&mut self) -> Result<Inspection, RigError> {
        self.call(&Call::Inspect)
    }

    fn request(&mut self, wanted: &Scenario) -> Result<Ticket, RigError> {
        self.call(&Call::Request(Box::new(wanted.clone())))
    }

    fn next_event(&mut self) -> Result<RigEvent, RigError> {
        self.call(&Call::NextEvent)
    }

    fn event_within(&mut self, patience: Seconds) -> Result<Option<RigEvent>, RigError> {
        self.call(&Call::EventWithin(patience))
    }

    fn busiest_within(&mut self, cgroup: &str) -> Result<Option<String>, RigError> {
        self.call(&Call::BusiestWithin(cgroup.to_owned()))
    }

    fn diagnose(&mut self, time: Seconds) -> Result<String, RigError> {
        self.call(&Call::Diagnose(time))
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
            (Ok(rig), Call::Request(wanted)) => serde_json::to_string(&rig.request(&wanted)),
            (Ok(rig), Call::NextEvent) => serde_json::to_string(&rig.next_event()),
            (Ok(rig), Call::EventWithin(patience)) => serde_json::to_string(&rig.event_within(patience)),
            (Ok(rig), Call::BusiestWithin(cgroup)) => serde_json::to_string(&rig.busiest_within(&cgroup)),
            (Ok(rig), Call::Diagnose(time)) => serde_json::to_string(&rig.diagnose(time)),
        };
        send_line(reply?)?;
    }
    Ok(())
}

fn send_line(line: String) -> io::Result<()> {
    io::stdout().lock().write_all((line + "\n").as_bytes())
}
