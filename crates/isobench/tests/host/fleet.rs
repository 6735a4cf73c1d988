//! The playbooks, for real. `make test-fleet` runs these.

use std::fs;

use isobench_model::tune::FASTEST;
use serde_json::{Value, json};

use crate::controller::{Controller, count};
use crate::database::{build_for, disks_with, isobench};
use crate::guest::Guest;
use crate::whole_machine;

const HOSTS: [&str; 2] = ["one", "two"];
/// A connection that goes silent, rather than being closed.
const FREEZE_SSH: &str = "pkill -STOP -x sshd-session";
/// All that `apply.yml` may write, with the times of writing.
const FOOTPRINT: &str = "cat /sys/fs/cgroup/io.cost.{model,qos}
    find /etc/udev /usr/local/bin /var/lib/isobench* -type f -printf '%p %T@\\n' 2>/dev/null | sort";

/// How many tasks changed each host.
fn apply(controller: &Controller, flags: &[&str], solution: &str) -> [u32; 2] {
    let settings =
        json!({"isobench_apply_flags": ["--allow-emulated", "--waive=speed"], "isobench_solution": solution});
    let log = controller.start("apply.yml", flags, &settings).succeed();
    HOSTS.map(|host| count(&log, host, "changed"))
}

fn footprints(guests: &mut [Guest; 2]) -> [String; 2] {
    guests.each_mut().map(|guest| guest.sh(FOOTPRINT))
}

#[test]
#[ignore = "needs two guests; make test-fleet"]
fn applying_has_a_check_mode_and_changes_nothing_the_second_time() {
    let _turn = whole_machine();
    let mut controller = Controller::new();
    let guests = &mut HOSTS.map(|name| controller.boot(name));
    let entry = build_for(&mut guests[0], &controller.path(""));

    let bare = footprints(guests);
    assert_eq!(apply(&controller, &["--check"], "isolation"), [2, 2]);
    assert_eq!(footprints(guests), bare);

    assert_eq!(apply(&controller, &[], "isolation"), [2, 2]);
    assert_eq!(guests.each_mut().map(|guest| disks_with(guest, &entry, "isolation")), [2, 2]);
    let applied = footprints(guests);
    assert_eq!(apply(&controller, &[], "isolation"), [0, 0]);
    assert_eq!(apply(&controller, &["--check"], "naive"), [1, 1]);
    assert_eq!(footprints(guests), applied);

    // A reboot keeps them, and meddling is seen and mended.
    guests[0].reboot();
    guests[1].sh("echo $(</sys/block/nvme0n1/dev) enable=0 >/sys/fs/cgroup/io.cost.qos");
    assert_eq!(apply(&controller, &[], "isolation"), [0, 1]);
    assert_eq!(guests.each_mut().map(|guest| disks_with(guest, &entry, "isolation")), [2, 2]);
}

/// A poll takes half of an emulated CPU for up to 20 seconds, which spoils the probe that it meets.
fn tuning(verifies: bool, poll_seconds: &str) -> Value {
    json!({
        "isobench_work_dir": "/mnt/work",
        "isobench_flags": ["--quick", "--profile-changes", "/root/fleet.json"],
        "isobench_poll_seconds": poll_seconds,
        "isobench_patience_seconds": 180,
        "isobench_verify": verifies,
    })
}

fn assert_put_back(guest: &mut Guest) {
    guest.sh("[[ ! -e /var/lib/isobench && ! -e /mnt/work && -z $(swapon --show) ]]");
    assert_eq!(guest.sh("systemctl list-units --all --no-legend 'isobench*'"), "");
}

#[test]
#[ignore = "needs two guests; make test-fleet"]
fn two_searches_merge_into_one_solution_despite_a_lost_connection() {
    let _turn = whole_machine();
    let mut controller = Controller::new();
    let guests = &mut HOSTS.map(|name| controller.boot(name));

    // The silence is noticed after two polls' time, when the search is all but done.
    let polls = "{{ 420 if inventory_hostname == 'one' else 3600 }}";
    let mut play = controller.start("tune.yml", &[], &tuning(true, polls));
    play.await_log(&mut guests[0], "job 1/3");
    guests[0].sh(&format!("until {FREEZE_SSH}; do sleep 1; done"));
    let log = play.succeed();
    assert!(log.contains("2 of 2 runs") && count(&log, "one", "rescued") > 0, "{log}");
    let starts = "journalctl -b -o cat -t isobench | grep -c 'The result goes to'";
    assert_eq!(guests[0].sh(starts), "1", "the run did not outlive its connection");
    guests.iter_mut().for_each(assert_put_back);

    let folder = fs::read_dir(controller.path("results")).unwrap().next().unwrap().unwrap().path();
    let job = |file: &str, place: usize| isobench(&folder, &["-r", file, "summary"])["jobs"][place].take();
    let runs = ["run-1.json.gz", "run-2.json.gz"];
    let (points, merged) =
        (runs.map(|file| job(file, 2)["points"].as_u64().unwrap()), job("merged.json.gz", 1));
    assert!(merged["points"] == points[0] + points[1] && merged["recommended"] == FASTEST, "{merged}");

    let tested = job("verified.json.gz", 1);
    assert_eq!(tested["verifications"].as_array().unwrap().last().unwrap()["passed"], true, "{log}");
    println!("emulated: {points:?} trials: {}", tested["solutions"][FASTEST]);

    let database = controller.path("db");
    isobench(&folder, &[&["db", "add", "--allow-emulated", database.to_str().unwrap()], &runs[..]].concat());
    isobench(&controller.path(""), &["db", "build", "db", "-o", "site"]);
    assert_eq!(apply(&controller, &[], ""), [1, 1]);
    assert_eq!(guests.each_mut().map(|guest| disks_with(guest, &merged, FASTEST)), [2, 2]);
}

#[test]
#[ignore = "needs two guests; make test-fleet"]
fn a_host_that_reboots_resumes_and_one_that_stays_away_is_added_later() {
    let _turn = whole_machine();
    let mut controller = Controller::new();
    let [_one, mut two] = HOSTS.map(|name| controller.boot(name));
    controller.add_dead_host("dead");

    let settings = tuning(false, "300");
    let mut play = controller.start("tune.yml", &[], &settings);
    play.await_log(&mut two, "trial 1");
    two.cut_power();
    two.power_on();
    play.await_log(&mut two, "trial 2");
    two.cut_power();
    let log = play.succeed();
    assert!(log.contains("1 of 2 runs") && log.contains("The host is lost"), "{log}");

    two.power_on();
    let log = controller.start("tune.yml", &[], &settings).succeed();
    assert!(log.contains("2 of 2 runs"), "{log}");
    two.sh("journalctl -b -o cat -t isobench | grep 'trials that are already measured'");
    assert_put_back(&mut two);
}

#[test]
#[ignore = "needs two guests; make test-fleet"]
fn the_role_protects_the_named_units() {
    let _turn = whole_machine();
    let mut controller = Controller::new();
    let guest = &mut controller.boot("one");
    build_for(guest, &controller.path(""));
    let settings = json!({
        "isobench_apply_flags": ["--allow-emulated", "-D", "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_blank", "--force"],
        "isobench_services": ["ssh"],
        "isobench_background": ["agent.service"],
        "isobench_memory_low": "32M",
    });
    let changes = [&["--check"][..], &[], &[]]
        .map(|flags| count(&controller.start("apply.yml", flags, &settings).succeed(), "one", "changed"));
    assert_eq!(changes, [2, 2, 0]);
    let set = guest.sh("cd /sys/fs/cgroup/system.slice; cat {ssh,agent}.service/io.weight memory.low");
    assert_eq!(set, format!("default 500\ndefault 50\n{}", 32 << 20));

    guest.sh("mkdir -p /sys/fs/cgroup/lxc/200");
    guest.fail("isobench protect --yes --adapt --persist --service vm:200", 1, "cgroup.subtree_control");
    guest.sh("isobench restore; cd /sys/fs/cgroup; echo +memory | tee {.,lxc}/cgroup.subtree_control");
    let settings =
        json!({"isobench_adapt": true, "isobench_database": "none", "isobench_services": ["vm:200"]});
    let changes =
        [(); 2].map(|()| count(&controller.start("apply.yml", &[], &settings).succeed(), "one", "changed"));
    assert_eq!(changes, [1, 0]);
    guest.sh("grep -x 'default 1000' /sys/fs/cgroup/lxc/200/io.weight; isobench protect --show | grep 'the governor'");
}
