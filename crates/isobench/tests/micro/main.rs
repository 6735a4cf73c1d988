//! `micro` as a user runs it. Nothing here judges a time: `make bench` does that.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod background;
#[path = "../common/mod.rs"]
mod common;
mod namespaces;
mod stored;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::Duration;

use background::Background;
use common::Scratch;
use isobench_micro::result::{Bench, EntryState, MicroResult};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;

/// On the build's disk, since /tmp may be in memory.
const DISK: &str = env!("CARGO_TARGET_TMPDIR");

fn reason_for_skipping(result: &MicroResult, bench: Bench, metric: &str) -> String {
    match &result.entry(bench, metric).unwrap().outcome {
        EntryState::Skipped { skipped } => skipped.clone(),
        measured => panic!("{measured:?}"),
    }
}

/// Those whose command line holds `mark`.
fn processes_with(mark: &str) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let lines = processes.filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    lines.filter(|line| String::from_utf8_lossy(line).contains(mark)).count()
}

fn eventually(what: &str, holds: impl Fn() -> bool) {
    let mut tries = 0..6000;
    while !holds() {
        assert!(tries.next().is_some(), "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn the_default_suite_is_printed_and_saved_and_leaves_nothing_behind() {
    let (scratch, folder) = (Scratch::new(), tempfile::tempdir_in(DISK).unwrap());
    let output =
        scratch.command("micro --quick --json -r m.json.gz --path").arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(printed, scratch.read_json("m.json.gz"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    for entry in printed["results"].as_array().unwrap() {
        let has = |key: &str| entry.get(key).is_some();
        let is_measured = ["unit", "median", "interval", "samples"].into_iter().all(has);
        assert!(has("bench") && has("metric") && is_measured != has("skipped"), "{entry}");
    }

    let result = isobench_micro::file::load(&scratch.path("m.json.gz")).unwrap();
    let mut benches: Vec<Bench> = result.results.iter().map(|entry| entry.bench).collect();
    benches.dedup();
    assert_eq!(
        benches,
        Bench::ALL.into_iter().filter(|bench| *bench != Bench::FileCache).collect::<Vec<_>>()
    );
    let measured_anywhere = [
        (Bench::Timer, "clock"),
        (Bench::Loop, "iteration"),
        (Bench::Call, "args-7"),
        (Bench::Syscall, "getppid"),
        (Bench::Process, "create-run-reap"),
        (Bench::Thread, "create-run-reap"),
        (Bench::ContextSwitch, "process-same-core"),
        (Bench::MemoryLatency, "dram-latency"),
        (Bench::MemoryBandwidth, "copy-all-threads"),
        (Bench::PageFault, "minor"),
        (Bench::TcpRtt, "loopback-round-trip"),
        (Bench::TcpBandwidth, "loopback-stream"),
        (Bench::TcpConnect, "loopback-tear-down"),
    ];
    for (bench, metric) in measured_anywhere {
        assert!(
            result.figure(bench, metric).is_some(),
            "{bench} {metric}: {:?}",
            result.entry(bench, metric)
        );
    }
    if matches!(result.conditions.filesystem.as_deref(), Some("ext4" | "xfs" | "btrfs")) {
        assert!(result.figure(Bench::PageFault, "major").unwrap().evidence.as_ref().unwrap().counted > 0);
        assert_eq!(result.curve(Bench::FileRead, "random").unwrap().points.len(), 5);
        let writing = result.results.iter().filter(|entry| entry.bench >= Bench::FileWrite);
        assert_eq!(writing.filter_map(|entry| entry.figure()?.evidence.as_ref()).count(), 5, "{printed}");
    }
}

#[test]
fn a_filesystem_in_memory_is_skipped_rather_than_timed() {
    let shown = Scratch::new().succeed("micro page-fault --quick --path /dev/shm").stdout;
    let line = |metric: &str| shown.lines().find(|line| line.trim_start().starts_with(metric)).unwrap();
    assert!(line("major").contains("skipped: the filesystem keeps its files in memory"), "{shown}");
    assert!(shown.contains("minor faults: "), "{shown}");
}

#[test]
fn mistakes_are_named_before_anything_is_measured() {
    let scratch = Scratch::with_result();
    let jobs = scratch.bytes("r.json.gz");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let cases = [
        ("micro sycall", 2, "syscall"),
        ("micro --rounds 1", 2, "from 5"),
        ("micro --file-size 1K", 2, "16M"),
        ("micro --deadline 5", 2, "90s"),
        ("micro --peer 127.0.0.1:port", 2, "--peer"),
        ("micro --lab --path .", 2, "--path"),
        ("micro --rounds 9 serve", 2, "--listen"),
        ("micro loop --cpu 99999", 1, "--cpu"),
        ("micro loop --node 99999", 1, "--node"),
        ("micro loop --core big", 2, "performance"),
        ("micro file-read --path absent", 1, "absent"),
        ("micro -r r.json.gz", 1, "r.json.gz exists and is not a micro result"),
        ("micro -r absent/m.json", 1, "absent/m.json"),
        (&format!("micro serve --listen {}", taken.local_addr().unwrap()), 1, "cannot listen"),
    ];
    for (args, code, culprit) in cases {
        scratch.fail(args, code, culprit);
    }
    assert_eq!(scratch.bytes("r.json.gz"), jobs);
}

/// Answers each request with `status`, and then says nothing more.
fn mute_peer(status: u8) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut held = Vec::new();
        for mut client in listener.incoming().flatten() {
            let _ = client.read_exact(&mut [0; 16]).and_then(|()| client.write_all(&[status]));
            held.push(client);
        }
    });
    address
}

const READY: u8 = 0xb1;

#[test]
fn a_peer_that_is_not_isobench_is_an_error() {
    Scratch::new().fail(&format!("micro tcp-rtt --peer {}", mute_peer(b'H')), 1, "isobench micro serve");
}

#[test]
fn a_stuck_benchmark_is_stopped_at_its_deadline_and_the_result_is_kept() {
    let scratch = Scratch::new();
    let args = format!("micro tcp-bandwidth -r m.json --deadline 1s --peer {}", mute_peer(READY));
    scratch.fail(&args, 1, "tcp-bandwidth did not finish");
    let result = isobench_micro::file::load(&scratch.path("m.json")).unwrap();
    assert!(reason_for_skipping(&result, Bench::TcpBandwidth, "all").contains("--deadline"));
}

#[test]
fn a_run_that_is_interrupted_or_killed_leaves_no_process_and_no_file() {
    for signal in [Signal::INT, Signal::KILL] {
        let (scratch, folder) = (Scratch::new(), tempfile::tempdir_in(DISK).unwrap());
        let mut command = scratch.command("micro file-read --rounds 200 -r m.json --file-size 16M --path");
        // A shell starts background jobs, such as these tests may be, with Ctrl-C ignored.
        // SAFETY: signal is safe between fork and exec, and this installs no handler.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut run = Background(command.arg(folder.path()).stdout(Stdio::null()).spawn().unwrap());
        let mark = folder.path().to_str().unwrap();
        eventually("a worker starts", || processes_with(mark) > 1);
        // To the command alone: a terminal's Ctrl-C would end the worker by itself.
        kill_process(Pid::from_child(&run.0), signal).unwrap();
        assert_eq!(run.0.wait().unwrap().signal(), Some(signal.as_raw()));
        eventually("the worker ends", || processes_with(mark) == 0);
        if signal == Signal::KILL {
            // The next writer takes over the lock file that nothing could remove.
            drop(isobench_store::WriteLock::take(&scratch.path("m.json")).unwrap());
        }
        assert_eq!(
            [folder.path(), &scratch.path("")].map(|place| fs::read_dir(place).unwrap().count()),
            [0, 0]
        );
    }
}

#[test]
fn what_needs_a_second_core_is_skipped_on_one() {
    let allowed = sched_getaffinity(None).unwrap();
    let mut one = CpuSet::new();
    one.set((0..CpuSet::MAX_CPU).find(|cpu| allowed.is_set(*cpu)).unwrap());
    // Only this test's thread moves, and the command inherits its CPUs.
    sched_setaffinity(None, &one).unwrap();
    let document = Scratch::new().json("micro context-switch --quick");
    sched_setaffinity(None, &allowed).unwrap();
    let result: MicroResult = serde_json::from_value(document).unwrap();
    assert!(
        reason_for_skipping(&result, Bench::ContextSwitch, "thread-cross-core").contains("only one core")
    );
}

#[test]
#[ignore = "needs iproute2 and user namespaces"]
fn pings_that_are_not_allowed_are_skipped_with_the_fix() {
    assert!(namespaces::are_allowed());
    // A new network namespace allows no ping socket, and a user who is not its root no raw one.
    let mut command = Command::new("unshare");
    command.args(["--user", "--net", env!("CARGO_BIN_EXE_isobench"), "micro", "icmp-rtt", "--json"]);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let result = serde_json::from_slice(&output.stdout).unwrap();
    assert!(reason_for_skipping(&result, Bench::IcmpRtt, "all").contains("ping_group_range"));
}

#[test]
fn serve_listens_on_loopback_unless_told_otherwise() {
    let scratch = Scratch::new();
    assert!(scratch.succeed("micro serve --help").stdout.contains("[default: 127.0.0.1]"));
    let (_server, line) =
        Background::start(&mut scratch.command("micro serve --listen 127.0.0.1:0"), "listening").unwrap();
    let address = line.rsplit(' ').next().unwrap();
    let document = scratch.json(&format!("micro tcp-rtt --quick --peer {address}"));
    assert_eq!(document["origin"]["peer"], address);
    assert_eq!(document["results"][0]["metric"], "peer-round-trip");
}

#[test]
#[ignore = "needs iproute2 and user namespaces"]
fn a_peer_in_another_network_namespace_is_measured() {
    assert!(namespaces::are_allowed());
    let output = namespaces::measure_across(env!("CARGO_BIN_EXE_isobench"), &["--quick", "--json"]).unwrap();
    assert!(output.status.success(), "{output:?}");
    let result: MicroResult = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(result.results.len(), 5);
    for entry in &result.results {
        assert!(entry.metric.starts_with("peer-") && entry.figure().is_some(), "{entry:?}");
    }
}
