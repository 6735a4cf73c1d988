//! The whole binary on a real kernel. The margins are wide: `make bench` measures the figures.

#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

#[path = "../common/mod.rs"]
mod common;
mod long;
mod tour;

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use common::Scratch;
use common::terminal::Terminal;
use isobench_micro::result::{Bench, MicroResult};
use isobench_model::extension::Provenance;
use isobench_model::records::IocostParamsRecord;
use isobench_model::tune::{FASTEST, TuneResult};
use rustix::process::{Pid, Signal, kill_process};

/// One guest at a time, since each wants two CPUs.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts isobench, and returns once it has logged `cue`, with its QEMU's process id.
fn start_until(scratch: &Scratch, args: &str, cue: &str) -> (Child, Pid) {
    let mut command = scratch.command(args);
    // A shell starts background jobs, such as these tests may be, with Ctrl-C ignored.
    // SAFETY: signal is safe between fork and exec, and this installs no handler.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
    let mut child = command.arg("-v").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = String::new();
    let mut stderr = BufReader::new(child.stderr.as_mut().unwrap());
    while !log.contains(cue) {
        assert!(stderr.read_line(&mut log).unwrap() > 0, "it ended before {cue:?}:\n{log}");
    }
    let parent = format!("PPid:\t{}\n", child.id());
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let mut children = processes.filter(|process| {
        fs::read_to_string(process.path().join("status")).is_ok_and(|status| status.contains(&parent))
    });
    let qemu = children.next().unwrap().file_name().to_str().unwrap().parse().unwrap();
    (child, Pid::from_raw(qemu).unwrap())
}

fn assert_gone(qemu: Pid) {
    let runs = || {
        fs::read_to_string(format!("/proc/{}/status", qemu.as_raw_pid()))
            .is_ok_and(|status| !status.contains("zombie"))
    };
    for _ in 0..300 {
        if !runs() {
            return;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    panic!("QEMU is still running");
}

#[test]
#[ignore = "needs a guest; make test-host"]
fn the_demo_shows_iocost_protecting_the_service() {
    let _turn = turn();
    let scratch = Scratch::new();
    scratch
        .write("short.json", r#"{"slices": {"steady": 1, "burst": 1}, "protection": {"hog_seconds": 25}}"#);
    let terminal = Terminal::open(&scratch);
    terminal.enter(r#""$PROGRAM" demo --lab --profile-changes short.json; echo "code $?""#);
    terminal.await_all(&["Step 1 of 4", " left", "Disk throughput", "MiB/s"]);
    assert!(terminal.has_colour() && !terminal.is_given_back());
    for (width, height) in [(120, 40), (30, 8), (80, 24)] {
        terminal.resize(width, height);
        terminal.await_screen(|screen| {
            let frame = screen.lines().find(|line| line.ends_with('┐'));
            screen.starts_with("isobench demo")
                && frame.map_or(width < 40, |line| line.chars().count() == width)
        });
    }
    terminal.await_all(&[
        "The hog is leaking.",
        "Requests/s: ",
        "p95 latency",
        "hog memory",
        "iocost is off",
    ]);
    terminal.await_all(&["code 0"]);
    let shown = terminal.history();
    assert!(
        terminal.is_given_back() && shown.contains("Step 4 of 4") && shown.contains("emulated"),
        "{shown}"
    );

    let jobs = scratch.jobs("isobench-demo.json.gz");
    assert!(jobs[1].storage().unwrap().1.mem_offload_factor > 1.0);
    assert_eq!([2, 3].map(|job| jobs[job].spec.id.as_deref()), [Some("iocost-off"), Some("iocost-on")]);
    let [off, on] = [2, 3].map(|job| jobs[job].protection().unwrap().1.clone().combined_mem_hog.unwrap());
    assert!(on.isol.mean() > off.isol.mean() + 0.2, "{shown}");
    assert!(off.vrate == 0.0 && on.vrate >= 59.0 && on.io_usage.0 > 0.0, "{shown}");
    assert!(off.nr_reports.missing_share() < 0.2, "{shown}");

    let samples = jobs[2].protection().unwrap().0.clone().extension.unwrap().samples;
    let timed: u64 =
        samples.iter().map(|sample| sample.io_latency.0.count() + sample.io_latency.1.count()).sum();
    let done: u64 = samples.iter().map(|sample| sample.disk_ios.0 + sample.disk_ios.1).sum();
    assert!(done > 1000 && timed.abs_diff(done) < done / 10, "{timed} against {done}");
}

/// docs/figures.md says how this was found for `flash`. A busy host only lowers the answer.
const TRUE_CLIFF: f64 = 0.54;

#[test]
#[ignore = "needs a guest; make test-short"]
fn tune_finds_the_cliff_of_a_flash_disk_and_confirms_a_scale_below_it() {
    let _turn = turn();
    let scratch = Scratch::new();
    let changes = r#"{"cliff": {"budget": 300, "trial_seconds": 10}, "search": {"hog_seconds": 8}}"#;
    scratch.write("short.json", changes);
    let outcome = scratch.run("tune --lab --lab-disk flash --quick --profile-changes short.json -r r.json");
    let result: TuneResult = scratch.jobs("r.json").last().unwrap().tuned().cloned().expect(&outcome.stderr);
    let (solution, verification) = (result.solved.solutions.get(FASTEST), result.verifications.last());
    let (Some(solution), Some(verification)) = (solution, verification) else { panic!("{outcome:?}") };
    println!("emulated: a scale of {}", solution.scale_factor);
    assert!(outcome.code == Some(0) && (0.05..TRUE_CLIFF).contains(&solution.scale_factor), "{outcome:?}");
    assert!(verification.isolation.passed && verification.isolation.isol.off < Some(0.5), "{outcome:?}");
    assert!(verification.latency.iter().any(|check| check.p99.off.0 > 10.0 * check.p99.on.0), "{outcome:?}");
    assert!(outcome.stdout.contains("lies between a pass at"), "{outcome:?}");
}

#[test]
#[ignore = "needs a guest; make test-try"]
fn try_finds_that_a_limit_shields_the_service_from_a_backup() {
    let (_turn, scratch) = (turn(), Scratch::new());
    let result =
        scratch.json("try backup --lab --quick --controls io.max --rounds 3 --seconds 3 --p99 100ms");
    println!("emulated: {}", result["conclusion"]);
    assert_eq!((&result["verdict"], &result["winner"]), (&"winner".into(), &"io.max".into()), "{result}");
}

#[test]
#[ignore = "needs a guest; make test-tour"]
fn the_story_names_the_backup_and_shows_the_latency_recover() {
    let (_turn, scratch) = (turn(), Scratch::new());
    let output = scratch.command("tour --lab --story").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    println!("{text}");
    let p99 = |rest: &str| {
        isobench_model::parse::latency(
            &rest.split(',').next().unwrap().trim_end_matches('.').replace(' ', ""),
        )
        .unwrap()
        .0
    };
    let p99s: Vec<f64> =
        text.lines().filter_map(|line| line.strip_prefix("   Its p99 is ")).map(p99).collect();
    assert!(output.status.success() && text.contains("backup") && text.contains(" caused it"), "{text}");
    assert!(p99s.len() == 3 && p99s[1] > 3.0 * p99s[0] && p99s[1] > 3.0 * p99s[2], "{p99s:?}");
}

#[test]
#[ignore = "needs a guest; make test-short"]
fn ctrl_c_leaves_nothing_behind() {
    let _turn = turn();
    let scratch = Scratch::new();
    let (mut child, qemu) = start_until(&scratch, "tune --lab", "measuring wbps");
    // The disk image has no name, so it goes with the last process that has it open.
    let open_files = fs::read_dir(format!("/proc/{}/fd", qemu.as_raw_pid())).unwrap().flatten();
    let images: Vec<_> = open_files
        .filter_map(|fd| fs::metadata(fd.path()).ok())
        .filter(|file| file.len() >= 1 << 30)
        .collect();
    assert!(
        !images.is_empty() && images.iter().all(|image| std::os::unix::fs::MetadataExt::nlink(image) == 0)
    );

    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert!(!child.wait().unwrap().success());
    assert_gone(qemu);
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs a guest; make test-short"]
fn the_dashboard_gives_way() {
    let _turn = turn();
    let scratch = Scratch::new();
    let terminal = Terminal::open(&scratch);
    terminal.enter(r#"NO_COLOR=1 "$PROGRAM" tune --lab"#);
    terminal.await_all(&["Disk throughput"]);
    assert!(!terminal.has_colour());
    terminal.press("C-z");
    terminal.await_all(&["Stopped"]);
    assert!(terminal.is_given_back());
    terminal.enter("fg");
    terminal.await_all(&["Disk throughput"]);
    terminal.press("C-c");
    terminal.enter(r#"echo "code $?""#);
    terminal.await_all(&["code 130"]);
    assert!(terminal.is_given_back());

    for line in [
        r#""$PROGRAM" tune --lab --plain"#,
        r#"TERM=dumb "$PROGRAM" tune --lab"#,
        r#""$PROGRAM" tune --lab | cat"#,
    ] {
        let terminal = Terminal::open(&scratch);
        terminal.enter(line);
        terminal.await_all(&["] job 1/"]);
        assert!(terminal.is_given_back(), "{line}");
    }
}

#[test]
#[ignore = "needs a guest; make test-short"]
fn a_guest_that_dies_is_an_error() {
    let _turn = turn();
    let scratch = Scratch::new();
    let (mut child, qemu) = start_until(&scratch, "demo --lab", "measuring wbps");
    kill_process(qemu, Signal::KILL).unwrap();
    let mut log = String::new();
    child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert!(child.wait().unwrap().code() == Some(1) && log.contains("console"), "{log}");
}
