//! Boots real guests, with this executable as their init and child.
//!
//! `ISOBENCH_GUEST_KERNEL` stands for `--lab-kernel`.

#![allow(clippy::unwrap_used)]

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use isobench_lab::{Accel, Guest, GuestConfig, LabChoice, LabError, LabRig, SCRATCH_DIR};
use isobench_model::lab_disk::LabDisk;
use isobench_model::load::Noise;
use isobench_model::rig::{Rig, RigEvent};
use isobench_model::sample::Group;
use isobench_model::scenario::{Name, Program, Role, Scenario, Workload};
use isobench_model::units::Bytes;
use isobench_rig::worker;
use libtest_mimic::{Arguments, Trial};

const PATIENCE: Duration = Duration::from_secs(30);
const CHILD_ARGS: [&str; 2] = ["--guest-child", "two words, \"quoted\""];

fn main() {
    if isobench_lab::is_guest_init() {
        isobench_lab::run_init();
    }
    match env::args().nth(1).as_deref() {
        Some("--guest-child") => serve(),
        Some("--doomed-host") => hold_a_guest(),
        Some(isobench_lab::RIG_SUBCOMMAND) => isobench_lab::serve_rig().unwrap(),
        Some(worker::SUBCOMMAND) => worker::main(env::args().nth(2).unwrap().as_ref()).unwrap(),
        _ => run_tests(),
    }
}

/// All are ignored, as they need a guest.
fn run_tests() {
    let tests: [(&str, fn()); 2] = [
        ("a_guest_serves_and_ends_cleanly", a_guest_serves_and_ends_cleanly),
        ("a_copy_reaches_the_disk_until_it_is_stopped", a_copy_reaches_the_disk_until_it_is_stopped),
    ];
    let trial = |(name, test): (&str, fn())| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
        .with_ignored_flag(true)
    };
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, tests.map(trial).into()).exit();
}

fn a_copy_reaches_the_disk_until_it_is_stopped() {
    let (name, file_size) = (Name::new("copy"), Bytes::mib(4));
    let program = Program::Noise(Noise::Copy { file_size, block: Bytes::kib(128), threads: 1 });
    let mut scenario = Scenario::default();
    scenario.workloads.insert(name.clone(), Workload::new(Role::Neighbour, program));
    let mut rig = LabRig::new(
        &LabChoice { disk: None, kernel: env::var("ISOBENCH_GUEST_KERNEL").ok(), accel: Accel::Auto },
        |line| eprintln!("{line}"),
    );
    let mut samples_of = |scenario: &Scenario| {
        rig.request(scenario).unwrap();
        let mut samples = Vec::new();
        while samples.len() < 10 {
            match rig.next_event().unwrap() {
                RigEvent::Sample(sample) => samples.push(sample),
                RigEvent::Answered(_, answer) => _ = answer.unwrap(),
                RigEvent::Finished(name, outcome) => panic!("{name} ended: {outcome:?}"),
            }
        }
        samples
    };
    let reading = samples_of(&scenario);
    let from_disk = Bytes(reading.iter().map(|sample| sample.groups[Group::SYSTEM].io("rbytes")).sum());
    assert!(
        reading[9].progress[&name] > file_size.scaled(2.0) && from_disk > file_size.scaled(2.0),
        "{from_disk}"
    );
    assert!(samples_of(&Scenario::default())[9].progress.is_empty());
}

fn a_guest_serves_and_ends_cleanly() {
    let start = Instant::now();
    let mut guest = boot(Bytes(512));
    println!("booted under {} in {:.1?}", guest.accel(), start.elapsed());
    lines_come_back_intact(&mut guest);
    the_guest_is_prepared(&mut guest);
    silence_is_an_error_that_can_be_survived(&mut guest);
    an_exit_is_reported_after_the_last_line(guest);

    // The guest must outlive the thread that booted it.
    let mut guest = thread::spawn(|| boot(Bytes(4096))).join().unwrap();
    assert_eq!(ask(&mut guest, "read /sys/block/vda/queue/logical_block_size"), "4096");
    an_oom_kill_and_a_panic_reach_the_console(guest);

    qemu_dies_with_its_host();
}

fn lines_come_back_intact(guest: &mut Guest) {
    for text in [String::new(), "é\t\r\x03".to_owned(), "0123456789".repeat(100_000)] {
        assert!(ask(guest, &format!("echo {text}")) == text);
    }
    assert_eq!(ask(guest, "argument"), CHILD_ARGS[1]);
    assert!(matches!(guest.send("two\nlines"), Err(LabError::LineBreak)));
}

fn the_guest_is_prepared(guest: &mut Guest) {
    let expectations = [
        ("/proc/swaps", "/scratch/swapfile file 524284"),
        ("/proc/mounts", &format!("{SCRATCH_DIR} btrfs rw,noatime,nodatasum")),
        ("/proc/mounts", "memory_recursiveprot"),
        ("/proc/pressure/io", "some"),
        ("/sys/fs/cgroup/cgroup.controllers", "io memory"),
        ("/sys/block/vda/queue/scheduler", "[none]"),
        ("/sys/block/vda/queue/rotational", "0"),
        ("/sys/kernel/mm/transparent_hugepage/enabled", "[never]"),
    ];
    for (path, expected) in expectations {
        let text = ask(guest, &format!("read {path}"));
        assert!(text.contains(expected), "{path} lacks {expected:?}: {text}");
    }
    assert_eq!(ask(guest, "read /proc/self/oom_score_adj"), "0");
    let memory = ask(guest, "read /proc/meminfo");
    println!(
        "{}: {}",
        ask(guest, "read /proc/sys/kernel/osrelease"),
        memory.split(" Buffers").next().unwrap()
    );
}

fn silence_is_an_error_that_can_be_survived(guest: &mut Guest) {
    assert_eq!(ask(guest, "complain \x1b[31mnothing to say"), "done");
    assert_mentions(guest.receive(Duration::from_secs(1)), &["silent for 1s", "| nothing to say"]);
    assert_eq!(ask(guest, "echo still here"), "still here");
}

fn an_exit_is_reported_after_the_last_line(mut guest: Guest) {
    assert_eq!(ask(&mut guest, "exit"), "goodbye");
    assert_mentions(guest.receive(PATIENCE), &["stopped", "the child ended (exit status: 3)"]);
    assert!(guest.send("echo").is_err());
}

fn an_oom_kill_and_a_panic_reach_the_console(mut guest: Guest) {
    assert_eq!(ask(&mut guest, "starve"), "signal: 9 (SIGKILL)");
    assert_mentions(guest.receive(Duration::from_millis(500)), &["out of memory: Killed process"]);
    guest.send("crash").unwrap();
    assert_mentions(guest.receive(PATIENCE), &["Kernel panic", "sysrq", "console ends with"]);
    drop(guest);
    assert_eq!(children_of(process::id()), [] as [u32; 0]);
}

fn qemu_dies_with_its_host() {
    let mut host = Command::new(env::current_exe().unwrap())
        .arg("--doomed-host")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let booted = BufReader::new(host.stdout.take().unwrap()).lines().any(|line| line.unwrap() == "booted");
    let children = children_of(host.id());
    host.kill().unwrap();
    host.wait().unwrap();
    assert!(booted && children.len() == 1, "{children:?}");
    let start = Instant::now();
    // A zombie, which only waits for the system's init, has no executable.
    while Path::new(&format!("/proc/{}/exe", children[0])).exists() {
        assert!(start.elapsed() < PATIENCE, "QEMU outlived its host");
        thread::sleep(Duration::from_millis(20));
    }
}

fn hold_a_guest() {
    let _guest = boot(Bytes(512));
    println!("booted");
    thread::sleep(PATIENCE);
}

fn boot(logical_block: Bytes) -> Guest {
    let config = GuestConfig {
        memory: Bytes::mib(256),
        cpus: 2,
        swap: Bytes::mib(512),
        disk_size: Bytes::gib(4),
        disk: LabDisk::default(),
        logical_block,
        kernel: env::var("ISOBENCH_GUEST_KERNEL").ok(),
        accel: Accel::Auto,
        args: CHILD_ARGS.map(String::from).into(),
    };
    Guest::boot(&config, &mut |notice| eprintln!("notice: {notice}"))
        .unwrap_or_else(|error| panic!("{error}"))
}

fn ask(guest: &mut Guest, request: &str) -> String {
    guest.send(request).and_then(|()| guest.receive(PATIENCE)).unwrap_or_else(|error| panic!("{error}"))
}

fn assert_mentions(outcome: Result<String, LabError>, phrases: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "no {phrase:?} in: {message}");
    }
}

fn children_of(parent: u32) -> Vec<u32> {
    let parent_line = format!("\nPPid:\t{parent}\n");
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(|pid| {
            fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|s| s.contains(&parent_line))
        })
        .collect()
}

/// The child in the guest: one answer for each request.
fn serve() {
    assert_eq!(env::args().next().unwrap(), "/init", "this can crash the kernel, so it runs only in a guest");
    for request in io::stdin().lock().split(b'\n') {
        let request = String::from_utf8(request.unwrap()).unwrap();
        match request.split_once(' ').unwrap_or((&request, "")) {
            ("echo", text) => println!("{text}"),
            ("argument", _) => println!("{}", env::args().nth(2).unwrap()),
            ("read", path) => {
                println!(
                    "{}",
                    fs::read_to_string(path).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
                );
            }
            ("complain", text) => {
                eprintln!("{text}");
                println!("done");
            }
            ("exit", _) => {
                println!("goodbye");
                process::exit(3);
            }
            ("starve", _) => println!("{}", starve_a_process()),
            ("crash", _) => fs::write("/proc/sysrq-trigger", "c").unwrap(),
            _ => panic!("unknown request {request:?}"),
        }
    }
}

/// Has a second child read an endless line inside a small cgroup.
fn starve_a_process() -> process::ExitStatus {
    let cgroups = Path::new("/sys/fs/cgroup");
    fs::write(cgroups.join("cgroup.subtree_control"), "+memory").unwrap();
    fs::create_dir(cgroups.join("small")).unwrap();
    fs::write(cgroups.join("small/memory.max"), "4M").unwrap();
    fs::write(cgroups.join("small/memory.swap.max"), "0").unwrap();
    let mut victim =
        Command::new("/init").args(CHILD_ARGS).env_clear().stdin(Stdio::piped()).spawn().unwrap();
    fs::write(cgroups.join("small/cgroup.procs"), victim.id().to_string()).unwrap();
    io::copy(&mut io::repeat(b'x'), victim.stdin.as_mut().unwrap()).unwrap_err();
    victim.wait().unwrap()
}
