//! The process in which a benchmark runs, from both sides.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::process::parent_id;
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use crate::error::{Attempt, Unable};
use crate::harness::{Harness, Hindsight};
use crate::reading::RoundResult;
use crate::result::{Bench, Conditions};
use crate::settings::Settings;
use crate::smt_contention::ContentionWatch;
use crate::{cpu, files, memory, net, os};

/// The subcommand's two arguments are those of [`main`].
pub const SUBCOMMAND: &str = "micro-worker";
/// A process that is stuck in the kernel may outlast a kill for ever.
const REAP_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct WorkerTask {
    parent: u32,
    bench: Bench,
    settings: Settings,
    conditions: Conditions,
    rounds: Range<u32>,
    hindsight: Hindsight,
}

/// Why a worker brought no findings.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Stop {
    /// The machine lacks something.
    Unable(String),
    /// The worker crashed, or passed its deadline.
    BrokeOff(String),
}

type Reply = Result<(Vec<RoundResult>, ContentionWatch), Stop>;

/// Carries out one task, and prints the reply.
pub fn main(task: &OsStr, folder: &OsStr) -> io::Result<()> {
    let WorkerTask { parent, bench, settings, conditions, rounds, hindsight } =
        serde_json::from_slice(task.as_encoded_bytes())?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if parent_id() != parent {
        return Err(io::Error::other("only `isobench micro` starts this"));
    }
    let settings = Settings { folder: Some(folder.into()), ..settings };
    let findings = os::pin_to(conditions.pinned_cpu).and_then(|()| {
        let mut harness = Harness::new(bench, settings, conditions, rounds, hindsight);
        measure(&mut harness).map(|()| harness.finish())
    });
    let reply: Reply = findings.map_err(|Unable(reason)| Stop::Unable(reason));
    let mut out = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, &reply)?;
    out.flush()
}

fn measure(harness: &mut Harness) -> Result<(), Unable> {
    match harness.bench {
        Bench::Timer => cpu::clocks::timer(harness),
        Bench::Loop => cpu::calls::empty_loop(harness),
        Bench::Call => cpu::calls::calls(harness),
        Bench::Syscall => cpu::clocks::syscall(harness),
        Bench::Process => cpu::tasks::process(harness),
        Bench::Thread => cpu::tasks::thread(harness),
        Bench::ContextSwitch => cpu::switch::context_switch(harness),
        Bench::MemoryLatency => memory::latency::measure(harness),
        Bench::MemoryBandwidth => memory::bandwidth::measure(harness),
        Bench::PageFault => files::faults::measure(harness),
        Bench::TcpRtt => net::tcp::round_trip(harness),
        Bench::IcmpRtt => net::icmp::round_trip(harness),
        Bench::TcpBandwidth => net::tcp::bandwidth(harness),
        Bench::TcpConnect => net::tcp::connect(harness),
        Bench::FileCache => files::cache::measure(harness),
        Bench::FileRead => files::read::measure(harness),
        Bench::FileWrite => files::write::measure(harness),
        Bench::Fsync => files::write::syncs(harness),
    }
}

/// Has a new worker do `rounds` of `bench`, and waits for it until its deadline.
pub(crate) fn delegate(
    bench: Bench,
    settings: &Settings,
    conditions: &Conditions,
    rounds: Range<u32>,
    hindsight: Hindsight,
) -> Reply {
    let task = WorkerTask {
        parent: process::id(),
        bench,
        settings: settings.clone(),
        conditions: conditions.clone(),
        rounds,
        hindsight,
    };
    let broke_off = |Unable(reason)| Stop::BrokeOff(reason);
    let mut child = start(&task).trying_to("start a worker").map_err(broke_off)?;
    let deadline = settings.deadline_of(bench);
    let stdout = child.stdout.take();
    let printed = within(deadline, move || {
        let mut text = Vec::new();
        stdout.map(|mut stdout| stdout.read_to_end(&mut text));
        text
    });
    let Some(printed) = printed else {
        let _ = child.kill();
        within(REAP_DEADLINE, move || child.wait());
        return Err(Stop::BrokeOff(format!(
            "it was stopped after {deadline:?}; --deadline allows it longer"
        )));
    };
    let status = child.wait().trying_to("reap the worker").map_err(broke_off)?;
    serde_json::from_slice(&printed)
        .unwrap_or_else(|_| Err(Stop::BrokeOff(format!("its worker died ({status})"))))
}

fn start(task: &WorkerTask) -> io::Result<Child> {
    let mut command = Command::new(isobench_linux::own_program::path());
    command.arg(SUBCOMMAND).arg(serde_json::to_string(task)?).arg(task.settings.folder());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()
}

/// Returns what `wait` does, or `None` if it is still blocked at the deadline.
fn within<T: Send + 'static>(deadline: Duration, wait: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(wait()).is_ok()).ok()?;
    outcome.recv_timeout(deadline).ok()
}
