//! `why` on planted stalls, and the recorder's history.

use isobench_model::lab_disk::LabDisk;
use isobench_model::units::Bytes;
use serde_json::Value;

use crate::deployed::stock;
use crate::guest::Machine;
use crate::image::Kernel;
use crate::services::Cell;
use crate::{data, json, whole_machine};

/// The scenes of `scene.sh`, each with its cause and whether the neighbour is behind it.
const SCENES: [(&str, &str, bool); 12] = [
    ("tar", "disk-queue", true),
    ("restic", "disk-queue", true),
    ("reader", "disk-queue", true),
    ("journal", "journal", true),
    ("dirty-pages", "dirty-pages", true),
    ("own-load", "own-load", false),
    ("frozen", "unknown", false),
    ("leak", "memory", true),
    ("cpu", "cpu", true),
    ("cpu-quota", "cpu-quota", false),
    ("io-max", "io-max", false),
    ("iocost", "iocost", true),
];
/// restic on an emulated CPU can fill only a disk of half the usual speed.
const SLOW: LabDisk = LabDisk { iops: 300, bps: Bytes::mib(5), preset: None };
const CALM: [&str; 4] = ["calm-reads", "calm-commits", "calm-spool", "calm-neighbour"];

/// Of the three guests' 36 scenes, one in each may be missed.
fn check_scenes(service: &'static str, filesystem: &'static str, kernel: Kernel, kernel_line: &'static str) {
    let (_turn, cell) = (
        whole_machine(),
        Cell { service, neighbour: "restic", filesystem, stack: "bare", runtime: "units", disk: SLOW },
    );
    let guest = &mut cell
        .boot_on(Machine { kernel, kernel_line, ..Machine::default() }, &[data("../host/services/scene.sh")])
        .guest;
    println!("{}", guest.sh("rm /etc/systemd/system/backup.service; systemctl daemon-reload; uname -r"));
    if service == "mariadb" {
        // This is the guide's example.
        let said = guest.sh("bash scene.sh tar; iotop -boPn2 -d5 & pidstat -d 5 1; wait; isobench why -o why.html; bash scene.sh end");
        std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/why.html"), guest.sh("cat why.html")).unwrap();
        println!("{said}");
    }
    let mut diagnose = |scene: &str| {
        let text = guest.sh(&format!(
            "timeout 300 bash scene.sh {scene} &>/run/said || cat /run/said; isobench --json why 2>/dev/null"
        ));
        guest.sh("timeout 300 bash scene.sh end");
        let victims =
            serde_json::from_str::<Value>(&text).unwrap_or_else(|_| panic!("{text}"))["victims"].take();
        let line = |victim: &Value| {
            format!(
                "\n    {} {} {} {}",
                victim["name"], victim["cause"], victim["culprits"], victim["causes"]
            )
        };
        println!("{scene}:{}", victims.as_array().unwrap().iter().map(line).collect::<String>());
        victims
    };
    let alarms: Vec<_> = CALM.into_iter().filter(|scene| !diagnose(scene)[0].is_null()).collect();
    let (mut missed, mut slandered) = (Vec::new(), Vec::new());
    for (scene, cause, has_culprit) in SCENES {
        let worst = diagnose(scene)[0].clone();
        let culprit = worst["culprits"][0]["name"].as_str();
        missed.extend(
            (worst["cause"] != cause || culprit != has_culprit.then_some("noisy.service")).then_some(scene),
        );
        slandered.extend(culprit.filter(|name| name.starts_with("innocent")).map(|_| scene));
    }
    assert!(
        alarms.is_empty() && slandered.is_empty() && missed.len() <= 1,
        "false alarms {alarms:?}, innocents named {slandered:?}, missed {missed:?}"
    );
}

#[test]
#[ignore = "needs a guest; make test-why"]
fn each_cause_is_found_for_mariadb_on_ext4() {
    check_scenes("mariadb", "ext4", Kernel::OfLab, "");
}

#[test]
#[ignore = "needs a guest; make test-why"]
fn each_cause_is_found_for_postgresql_on_xfs_and_linux_6_1_without_psi() {
    check_scenes("postgresql", "xfs", Kernel::OldestWithFix, "psi=0");
}

#[test]
#[ignore = "needs a guest; make test-why"]
fn each_cause_is_found_for_postgresql_on_ext4_and_the_newest_kernel() {
    check_scenes("postgresql", "ext4", Kernel::Newest, "");
}

#[test]
#[ignore = "needs a guest; make test-why"]
fn why_changes_nothing_and_the_recorder_outlives_a_full_disk_and_a_power_cut() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    guest.fail("isobench why --since 12h", 1, "there is no history");
    guest.sh("systemctl start db backup; sleep 5");
    let before =
        guest.sh("grep -r . /sys/fs/cgroup --include=cgroup.subtree_control; find /etc /var/lib | sort");
    let said =
        guest.sh("isobench why --seconds 5 -o why.html; grep -q 'What db.service waited for' why.html");
    assert!(said.ends_with("sudo isobench protect --adapt --service db --background backup"), "{said}");
    let unprivileged = guest.sh("setpriv --reuid=65534 isobench why db --seconds 5");
    println!("{said}\n{unprivileged}\n{}", guest.sh("isobench top --interval 3"));
    assert!(unprivileged.contains("db.service was stalled") && unprivileged.ends_with("sudo isobench why"));
    assert_eq!(
        guest.sh("grep -r . /sys/fs/cgroup --include=cgroup.subtree_control; find /etc /var/lib | sort"),
        before
    );
    let shown = json(guest, "top --interval 3");
    let rows = shown["disks"].as_array().unwrap().iter().flat_map(|disk| disk["cgroups"].as_array().unwrap());
    assert_eq!(
        rows.filter(|row| row["read_bps"].as_f64() > Some(0.0) && row["pressure"].as_f64() > Some(0.5))
            .count(),
        2,
        "{shown}"
    );

    let served = guest.sh(
        "systemctl stop backup; cp isobench-metrics.service /etc/systemd/system; systemctl start isobench-metrics; sleep 5
        fallocate -l $(df -B1 --output=avail / | tail -1) filler; cat /dev/zero >more 2>/dev/null || true
        systemctl start backup; sleep 75; ip link set lo up 2>/dev/null || true
        exec 3<>/dev/tcp/127.0.0.1/9734; printf 'GET /metrics HTTP/1.0\\n\\n' >&3; grep stall_seconds_total.*db.service.*disk-queue <&3",
    );
    guest.cut_power();
    guest.power_on();
    println!("{served}\n{}", guest.sh("isobench why --since 12h"));
    let episodes = json(guest, "why db --since 12h")["episodes"].take();
    // Filling the disk may have been an episode too.
    let [episode] =
        episodes.as_array().unwrap().iter().filter(|each| each["cause"] == "disk-queue").collect::<Vec<_>>()
            [..]
    else {
        panic!("{episodes}")
    };
    assert!(episode["seconds"].as_f64() > Some(19.0), "{episodes}");
    assert_eq!(episode["culprits"][0]["name"], "backup.service");
}
