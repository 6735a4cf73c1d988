//! `try --live` under a real service and its own client.

use isobench_model::lab_disk::LabDisk;
use serde_json::Value;

use crate::services::{BLANK, Cell};
use crate::whole_machine;

const TRY: &str = "--yes try --live --service mariadb --background backup";

#[test]
#[ignore = "needs a guest; make test-try"]
fn a_live_trial_finds_that_protection_helps_and_puts_all_back_however_it_ends() {
    let cell = Cell {
        service: "mariadb",
        neighbour: "tar",
        filesystem: "ext4",
        stack: "bare",
        runtime: "units",
        disk: LabDisk::default(),
    };
    let (_turn, mut cell) = (whole_machine(), cell.boot(&[]));
    let guest = &mut cell.guest;
    guest.sh("touch /run/latencies; systemd-run --unit load --slice client sh -c 'sysbench /root/logged.lua --threads=8 --rate=40 --time=0 --mysql-socket=/run/mysqld/mysqld.sock --mysql-user=root run >/dev/null'");
    let started = "systemctl show -P MainPID mariadb";
    let (process, before) = (guest.sh(started), guest.snapshot_without(".s"));
    guest.fail(&format!("isobench {TRY} --wait 3s"), 1, "the background did no IO");

    guest.start(&format!("--json {TRY} --log /run/latencies --rounds 3 --seconds 20"));
    guest.await_log("waiting for the background");
    guest.sh("systemctl start backup");
    let (code, log) = guest.await_end();
    println!("{log}");
    let outcome: Value = serde_json::from_str(&log[log.find("\n{").unwrap()..]).unwrap();
    assert_eq!((code, &outcome["verdict"], &outcome["kept"]), (0, &"helps".into(), &false.into()));
    assert!((35.0..45.0).contains(&outcome["on"]["requests_per_second"].as_f64().unwrap()));
    assert!(outcome["on"]["background_bps"].as_f64() > Some(1e6));

    guest.fail(
        &format!("isobench {TRY} --probe 'echo broken; false' --seconds 5"),
        1,
        "with nothing changed: broken",
    );
    for signal in ["INT", "KILL"] {
        guest.start(&format!("{TRY} --iops 600 --bps 10M -D {BLANK} --seconds 5"));
        guest.await_log("protection off");
        guest.sh(&format!(
            "until grep -q enable=1 /sys/fs/cgroup/io.cost.qos; do sleep 1; done; sleep 5; kill -{signal} $(</run/pid)
            timeout 120 sh -c 'while pgrep -x isobench; do sleep 1; done'; test ! -e /var/lib/isobench"
        ));
    }
    guest.sh("systemctl stop backup; rm -f /mnt/copy.tar; sleep 2");
    assert_eq!((guest.sh(started), guest.snapshot_without(".s")), (process, before));
}
