//! `try` on a host. `make test-try` runs these.

use std::sync::RwLockWriteGuard;

use serde_json::Value;

use crate::controller::contrib;
use crate::guest::{Disks, Guest, Machine};
use crate::image::{Kernel, System};
use crate::{data, json, kill_outright, whole_machine};

const BLANK: &str = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_blank";
const CONTROLS: [&str; 4] = ["iocost", "io.max", "io.latency", "bfq"];
/// The model spares each test its measurement.
const TRY: &str = "try --yes --quick -d /mnt/work -r model.txt";
const BRIEFLY: &str = "--rounds 2 --seconds 2 --controls io.max";
const READER: &str = "dd if=/mnt/own/data of=/dev/null iflag=direct status=none";

fn boot(machine: Machine) -> (Guest, RwLockWriteGuard<'static, ()>) {
    let files = [data("../host/held.sh"), contrib("try/postgresql.toml"), contrib("try/etcd.toml")];
    let (turn, mut guest) = (whole_machine(), Guest::boot_as(machine, Disks::RootAndBlank, 2, &files));
    guest.sh(&format!(
        "mkfs.ext4 -q -N 10000 -E lazy_itable_init=0 {BLANK}; mount {BLANK} /mnt; udevadm settle
        isobench model --iops 600 --bps 10M >model.txt"
    ));
    (guest, turn)
}

fn control<'a>(result: &'a Value, name: &str) -> &'a Value {
    result["controls"].as_array().unwrap().iter().find(|each| each["name"] == name).unwrap()
}

/// The first such value on a line of `held.sh`.
fn value(line: &str, key: &str) -> Option<f64> {
    line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('=')?.parse().ok())
}

fn check_counters(held: &str) {
    let lines: Vec<&str> = held.lines().collect();
    let under =
        |name: &'static str| lines.iter().copied().filter(move |line| line.starts_with(&format!("{name} ")));
    let most = |name, key| under(name).filter_map(|line| value(line, key)).fold(0.0, f64::max);
    let least_depth =
        under("io.latency").filter_map(|line| value(line, "depth")).fold(f64::INFINITY, f64::min);
    // Over the last two seconds or so of each limit that held for four.
    let limit = |line: &str| line.starts_with("io.max ").then(|| value(line, "rbps")).flatten();
    let of_limit: Vec<(f64, f64)> = (lines.chunk_by(|one, other| limit(one) == limit(other)))
        .filter(|run| run.len() > 20)
        .filter_map(|run| {
            let growth = |key| Some(value(run[run.len() - 2], key)? - value(run[run.len() - 12], key)?);
            Some((limit(run[0])?, growth("rbytes")? / growth("time")?))
        })
        .collect();
    let (limit, reached) = of_limit.into_iter().min_by(|one, other| one.0.total_cmp(&other.0)).unwrap();
    let (waited, queued) = (most("iocost", "cost.wait") / 1e6, most("bfq", "held"));
    println!(
        "emulated: iocost made the neighbour wait {waited:.0} s; io.max held it to {reached:.0} of {limit} B/s; \
         io.latency cut its depth to {least_depth}; BFQ held up to {queued} IOs back"
    );
    assert!(waited > 1.0 && (0.7..1.3).contains(&(reached / limit)) && least_depth <= 4.0 && queued >= 2.0);
    assert!(most("none", "rbytes") > 0.0 && under("none").all(|line| value(line, "cost.wait").is_none()));
}

fn check_deployment(guest: &mut Guest, result: &Value) {
    guest.sh("for name in db backup; do printf '[Service]\\nExecStart=sleep infinity\\n[Install]\\nWantedBy=multi-user.target\\n' >/etc/systemd/system/$name.service; done
        systemctl enable --now db backup");
    let protect = |name: &str| {
        format!(
            "isobench -r r.json protect {name} --yes --allow-emulated -D {BLANK} --service db --background backup"
        )
    };
    let setting = |name| &control(result, name)["setting"];
    let cases = [
        (
            "io.max",
            "system.slice/backup.service/io.max",
            format!("rbps={}", setting("io.max")["max"]["rbps"]),
        ),
        (
            "io.latency",
            "system.slice/db.service/io.latency",
            format!("target={}", setting("io.latency")["latency"]),
        ),
        (
            "bfq",
            "system.slice/backup.service/io.bfq.weight",
            format!("default {}", setting("bfq")["bfq"]["neighbour"]),
        ),
        ("iocost", "io.cost.model", format!("rbps={}", setting("iocost")["cost"]["model"]["rbps"])),
    ];
    let before = guest.snapshot();
    for (name, file, words) in &cases {
        guest.sh(&format!("{}; grep -w '{words}' /sys/fs/cgroup/{file}", protect(name)));
        assert!(guest.sh(&protect(name)).contains("in force already"), "{name}");
        // iocost comes with a limit on writes alone.
        let limits = guest
            .sh("cat /sys/fs/cgroup/system.slice/*/io.{max,latency} | grep -cE 'rbps=[0-9]|target' || true");
        assert_eq!(
            limits,
            if name.starts_with("io.") { "1" } else { "0" },
            "{name} left what came before it"
        );
    }
    guest.fail(&protect("bfq"), 1, "iocost is on");
    guest.sh("isobench restore");
    guest.assert_unchanged(&before, "protecting");

    for (name, file, words) in [&cases[0], &cases[2]] {
        guest.sh(&format!("{} --persist", protect(name)));
        guest.reboot();
        let queue = format!("/sys/block/$(basename $(realpath {BLANK}))/queue");
        let scheduler = guest.sh(&format!("grep -qw '{words}' /sys/fs/cgroup/{file}; cat {queue}/scheduler {queue}/iosched/low_latency 2>/dev/null || true"));
        assert_eq!(scheduler.contains("[bfq]") && scheduler.ends_with('0'), *name == "bfq", "{scheduler}");
        guest.sh(&format!("isobench restore; if grep . /sys/fs/cgroup/system.slice/*/io.max || grep -F '[bfq]' {queue}/scheduler; then false; fi"));
    }
}

#[test]
#[ignore = "needs a guest; make test-try"]
fn each_control_acts_is_undone_and_can_be_deployed() {
    let (ref mut guest, _turn) = boot(Machine { kernel: Kernel::Built, ..Machine::default() });
    let (before, run) = (guest.snapshot(), format!("{TRY} backup --rounds 2 -o r.json"));
    for (name, signal) in CONTROLS.into_iter().zip(["INT", "KILL", "KILL", "TERM"]) {
        guest.start(&run);
        guest.await_log(&format!("tuning {name}, setting [0-9]+$"));
        guest.sh("sleep 3");
        if signal == "KILL" {
            kill_outright(guest);
            guest.sh("isobench restore");
        } else {
            guest.sh(&format!("kill -{signal} $(</run/pid)"));
            guest.await_end();
        }
        guest.assert_unchanged(&before, &format!("{signal} under {name}"));
    }
    let held = guest.sh(&format!(
        "bash held.sh $(basename $(realpath {BLANK})) >/run/held &
        isobench {run} &>/run/output || {{ cat /run/output; false; }}; kill $!; cat /run/held"
    ));
    println!("{}", guest.sh("isobench format r.json"));
    guest.assert_unchanged(&before, "a whole run");
    check_counters(&held);
    let result = json(guest, "summary r.json");
    assert!(CONTROLS.iter().any(|name| result["winner"] == *name), "{result}");
    check_deployment(guest, &result);
}

#[test]
#[ignore = "needs a guest; make test-try"]
fn own_commands_run_unprivileged_leave_nothing_and_fail_plainly() {
    let (ref mut guest, _turn) = boot(Machine::default());
    guest.sh("mkdir /mnt/own; head -c 16M /dev/urandom >/mnt/own/data; sync; modprobe bfq");
    let (before, noisy) = (guest.snapshot(), format!("--neighbour '{READER} bs=1M'"));
    let steady = format!("while :; do {READER} bs=4k; done");
    let faults = [
        (format!("--service 'no-such-program' {noisy}"), "no-such-program: not found"),
        (format!("--service true {noisy}"), "has to run until it is stopped"),
        (format!("--service 'sleep 1000' {noisy}"), "never waited for IO"),
        (format!("--service 'sleep 1000' --probe false --rate 2 {noisy}"), "the probe fails"),
        (format!("--service 'sleep 1000' --probe 'sleep 1000' --rate 2 {noisy}"), "it hangs"),
        (format!("--service 'sleep 1000' --probe true --rate 2 {noisy}"), "the service did no IO"),
        (format!("--service '{steady}' --neighbour 'echo full >&2; exit 3'"), "exit status: 3"),
        (format!("--service '{steady}' --neighbour 'sleep 1000'"), "the neighbour did no IO"),
        (format!("--service '{steady}' {noisy} --user root"), "do not run as root"),
    ];
    for (place, (flags, words)) in faults.iter().enumerate() {
        guest.fail(&format!("isobench {TRY} {BRIEFLY} -o {place}.json {flags}"), 1, words);
    }
    guest.sh("printf 'timeout = \"2s\"\\n[service]\\nsetup = \"sleep 1000\"\\ncommand = \"true\"\\n[neighbour]\\ncommand = \"true\"' >slow.toml");
    guest.fail(&format!("isobench {TRY} slow.toml"), 1, "waited 2 s for the service-setup");
    guest.assert_unchanged(&before, "faulty commands");

    let run = format!(
        "{TRY} {BRIEFLY} -o r.json --service 'id -un; setsid sleep 1001 & {steady}' --neighbour '(sleep 1002 &); while :; do {READER} bs=1M; done'"
    );
    for (signal, step) in [("INT", "both with no control$"), ("KILL", "round 1/2, the neighbour alone$")] {
        guest.start(&run);
        guest.await_log(step);
        guest.sh(&format!(
            "sleep 2; pgrep -u nobody -f '^sleep 1001'; kill -{signal} $(</run/pid)
            for _ in {{1..60}}; do pgrep -u nobody || exit 0; sleep 0.5; done; false"
        ));
        guest.await_end();
    }
    println!("{}", guest.sh(&format!("isobench {run} 2>/dev/null")));
    guest.assert_unchanged(&before, "a user's commands");
    assert!(guest.sh("cat r.logs/service.log").starts_with("nobody"));
    let result = json(guest, "summary r.json");
    let p99 = |name| control(&result, name)["p99"].as_f64().unwrap();
    assert!(p99("none") > 3.0 * p99("alone"), "{result}");
}

/// The neighbour takes three seconds to finish its file once it is asked to end.
const OWN_THINGS: &str = r#"
cat >own.toml <<'TOML'
folder = "/mnt/own"
[environment]
PASSWORD = "open-sesame"
[service]
command = 'test "$PASSWORD" && while :; do dd if=data of=/dev/null iflag=direct status=none bs=4k; done'
[neighbour]
command = "trap 'sleep 3; echo whole >archive; exit' TERM; while :; do echo cut >archive; dd if=data of=/dev/null iflag=direct status=none bs=1M; done"
TOML
mkdir /mnt/own /root/private; head -c 16M /dev/urandom >/mnt/own/data; chown -R nobody /mnt/own
chmod 700 /root; echo confidential >private/note; ln -s /root/private /mnt/link
sed 's|/mnt/own|/mnt/link|; s|^\[service\]|&\nsetup = "cat note"|' own.toml >link.toml; sync"#;

#[test]
#[ignore = "needs a guest; make test-try"]
fn a_users_secrets_folder_and_output_are_safe() {
    let (ref mut guest, _turn) = boot(Machine::default());
    guest.sh(OWN_THINGS);
    guest.fail(&format!("isobench {TRY} {BRIEFLY} link.toml -o link.json"), 1, "Permission denied");
    guest.start(&format!("{TRY} {BRIEFLY} own.toml -o r.json"));
    guest.await_log("both with no control$");
    let listed = guest.sh("ps axww");
    let (code, log) = guest.await_end();
    assert!(
        code == 0 && log.contains("SIGTERM") && listed.contains("if=data") && !listed.contains("sesame"),
        "{log}{listed}"
    );
    assert_eq!(
        guest.sh("cat /mnt/own/archive; grep -rl 'sesame\\|confidential' r.* link.logs || true"),
        "whole"
    );
    assert_eq!(guest.sh("find r.json r.html r.logs/* -perm /077"), "");
    let mistyped = guest.sh("isobench try backup --dry-run -d /mnt/work -r modle.txt");
    assert!(mistyped.contains("a new result") && mistyped.contains("model.txt"), "{mistyped}");
}

fn with_databases() -> (Guest, RwLockWriteGuard<'static, ()>) {
    let (mut guest, turn) =
        boot(Machine { system: System::Databases, options: "-m 768".to_owned(), ..Machine::default() });
    guest.sh("systemctl stop etcd 'postgresql*'");
    (guest, turn)
}

#[test]
#[ignore = "needs a guest; make test-try"]
fn our_p99_is_that_of_pgbenchs_own_log() {
    let (ref mut guest, _turn) = with_databases();
    guest.sh(r#"sed -i 's/^SCALE.*/SCALE = 3/; s/^SHARED.*/SHARED_BUFFERS = "8MB"/; s/^RATE.*/RATE = 25/; s/^CLIENTS.*/CLIENTS = 4/; s/"2G"/"64M"/; s/"256M"/"24M"/' postgresql.toml"#);
    println!(
        "{}",
        guest.sh(&format!(
            "isobench {TRY} postgresql.toml --seconds 8 -o r.json || {{ tail r.logs/*; false; }}"
        ))
    );
    let (stored, result): (Value, _) =
        (serde_json::from_str(&guest.sh("cat r.json")).unwrap(), json(guest, "summary r.json"));
    let log = guest.sh("grep -E '^[0-9 ]+$' r.logs/load.log");
    let transactions: Vec<Vec<u64>> =
        log.lines().map(|line| line.split(' ').map(|word| word.parse().unwrap()).collect()).collect();
    for name in ["alone", "as-is", "none", "iocost", "io.max", "bfq"] {
        let is_ours = |window: &&Value| {
            window["order"]["entrant"] == name && window["order"]["stage"]["round"].is_u64()
        };
        let starts: Vec<u64> = stored["bouts"]
            .as_array()
            .unwrap()
            .iter()
            .filter(is_ours)
            .map(|window| window["start"].as_u64().unwrap())
            .collect();
        let within = transactions
            .iter()
            .filter(|fields| starts.iter().any(|start| (*start..start + 8).contains(&fields[4])));
        let mut latencies: Vec<u64> = within.map(|fields| fields[2]).collect();
        latencies.sort_unstable();
        let theirs = latencies[(latencies.len() * 99).div_ceil(100) - 1] as f64 / 1e3;
        let ours = 1e3 * control(&result, name)["p99"].as_f64().unwrap();
        println!(
            "emulated: {name}: our p99 is {ours:.1} ms, and that of pgbench's {} lines {theirs:.1} ms",
            latencies.len()
        );
        assert!((ours / theirs - 1.0).abs() < 0.25);
    }
}

#[test]
#[ignore = "needs a guest; make test-try"]
fn the_file_for_etcd_works() {
    let (ref mut guest, _turn) = with_databases();
    guest.sh(r#"sed -i 's/^rate.*/rate = 10/; s/count=1024/count=32/; s/"256M"/"24M"/' etcd.toml"#);
    println!(
        "{}",
        guest.sh(&format!("isobench {TRY} etcd.toml --rounds 2 --seconds 4 --controls iocost -o r.json"))
    );
    let result = json(guest, "summary r.json");
    assert!((7.0..13.0).contains(&control(&result, "alone")["rate"].as_f64().unwrap()), "{result}");
    assert!(control(&result, "none")["neighbour_kept"].as_f64().unwrap() > 0.2, "{result}");
}
