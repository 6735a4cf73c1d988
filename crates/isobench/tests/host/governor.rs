//! `protect --adapt` on a machine: what it learns, how it fails, and what it leaves.

use std::path::Path;

use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::guest::{Disks, Guest, Machine};
use crate::image::System;
use crate::services::BLANK;
use crate::{HASTY, ON_BLANK, boot_small, data, json, prepare, whole_machine};

const ADAPT: &str = "protect --yes --adapt --service db --background backup";

/// `db` reads a little of the blank disk, and `backup` all that it can.
fn install_units(guest: &mut Guest) -> String {
    guest.sh(&format!(
        r#"cat >db.sh <<'SCRIPT'
exec 3<{BLANK}
while :; do dd if={BLANK} of=/dev/null iflag=direct bs=4k count=4 status=none; sleep 0.1; done
SCRIPT
cat >backup.sh <<'SCRIPT'
for _ in 1 2 3 4; do while :; do dd if={BLANK} of=/dev/null iflag=direct bs=1M status=none; done & done; wait
SCRIPT
for name in db backup; do
    printf '[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=bash /root/%s.sh\nRestart=always\n[Install]\nWantedBy=multi-user.target\n' $name >/etc/systemd/system/$name.service
done
systemctl enable --now db"#
    ));
    disk_name(guest)
}

fn disk_name(guest: &mut Guest) -> String {
    guest.sh(&format!("basename $(realpath {BLANK})"))
}

fn governor(guest: &mut Guest) -> Value {
    json(guest, &format!("status -D {BLANK}"))["disks"][0]["governor"].clone()
}

fn await_mode(guest: &mut Guest, mode: &str) {
    guest.sh(&format!(
        r#"for _ in {{1..120}}; do grep -q '"state":"running","mode":"{mode}"' /run/isobench/governor.json && exit; sleep 0.5; done
        journalctl -u isobench; cat /run/isobench/governor.json; false"#
    ));
}

fn rbps_in_force(guest: &mut Guest) -> f64 {
    json(guest, &format!("status -D {BLANK}"))["disks"][0]["model"]["rbps"].as_f64().unwrap()
        / f64::from(1 << 20)
}

/// The model has to be near the disk's 10 MiB/s, and the service has to get its reads done.
fn assert_holds(guest: &mut Guest, when: &str) {
    let rbps = rbps_in_force(guest);
    assert!((4.0..20.0).contains(&rbps), "{rbps} MiB/s {when}\n{}", guest.sh("journalctl -u isobench"));
    guest.sh(&format!("timeout 20 dd if={BLANK} of=/dev/null iflag=direct bs=4k count=20 status=none"));
}

#[test]
#[ignore = "needs a guest; make test-systemd"]
fn the_governor_learns_a_disk_leaves_a_fixed_setting_and_is_restored() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndBlank);
    let (name, before) = (install_units(guest), guest.snapshot_without("db.service"));
    guest.fail(&format!("isobench protect --yes --service db -D {name}"), 1, "add --adapt");
    let said = guest.sh(&format!("isobench {ADAPT} -D {name}"));
    assert!(said.contains("install and start isobench.service") && said.contains("gets through"), "{said}");
    assert!(guest.sh(&format!("isobench {ADAPT} -D {name}")).contains("in force already"));
    let status = guest.sh("isobench status --check");
    assert!(
        status.contains("db.service: cannot tell") && status.contains("the governor has yet to see"),
        "{status}"
    );

    guest.sh("systemctl start backup");
    await_mode(guest, "guarding");
    assert_holds(guest, "once it has learned");
    let status = guest.sh("sleep 5; isobench status --check");
    println!("{said}\n{status}");
    assert!(
        status.contains("db.service: protected") && status.contains("It has measured large reads"),
        "{status}"
    );
    assert!(status.contains("lasts until the next boot"), "{status}");
    assert_eq!(guest.sh(&format!("cat /sys/block/{name}/queue/max_sectors_kb")), "64");
    assert!(
        guest
            .sh("isobench metrics")
            .contains(&format!(r#"governor_measured{{device="{name}",kind="large-reads"}} 1"#))
    );

    guest.sh("systemctl stop isobench");
    guest.fail("isobench status --check", 1, "keeps a fixed model");
    assert_holds(guest, "after a stop");
    let again = guest.sh("isobench protect --again");
    assert!(!again.contains("gets through"), "{again}");
    guest.sh("isobench status --check; isobench protect --again --persist");
    let status = guest.sh("isobench status --check");
    assert!(status.ends_with("The set-up returns at each boot."), "{status}");
    guest.sh("systemctl stop backup; isobench restore");
    let after = guest.snapshot_without("db.service");
    assert_eq!(after, before);
    guest.sh("test ! -e /run/isobench");
}

#[test]
#[ignore = "needs a guest; make test-governor"]
fn a_bulk_writer_is_kept_under_the_dirty_pages_that_slow_everyone() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndBlank);
    install_units(guest);
    guest.sh(&format!(
        "mkfs.ext4 -q {BLANK}; mount {BLANK} /mnt
        echo 'while :; do dd if=/dev/zero of=/mnt/copy bs=1M count=2000 status=none; done' >backup.sh"
    ));
    let seconds_over = |guest: &mut Guest| -> u32 {
        let count = r#"sleep 15; for _ in {1..10}; do sleep 1; awk '{ n[$1] = $2 } END {
            if (n["nr_dirty"] + n["nr_writeback"] > (n["nr_dirty_threshold"] + n["nr_dirty_background_threshold"]) / 2) print }' /proc/vmstat
            done | wc -l"#;
        guest.sh(count).parse().unwrap()
    };
    let high = |guest: &mut Guest| guest.sh("cat /sys/fs/cgroup/system.slice/backup.service/memory.high");
    guest.sh(&format!("isobench {ADAPT} -D {BLANK}; systemctl start backup"));
    await_mode(guest, "guarding");
    assert_eq!(seconds_over(guest), 0, "memory.high is {}", high(guest));
    guest.sh("isobench status --check; systemctl stop isobench");
    assert_eq!(high(guest), "max");
    assert!(seconds_over(guest) >= 3, "the writer is too weak to show anything");

    // The writer has filled the page cache by now, which has to shrink again.
    guest.sh("isobench protect --again");
    assert_eq!(seconds_over(guest), 0, "memory.high is {}", high(guest));
    guest.sh("systemctl kill --signal=STOP isobench; isobench restore");
    assert_eq!(high(guest), "max");

    // A sync of the whole machine would never end beside a writer to a raw disk.
    guest.sh(&format!(
        "systemctl stop backup; umount /mnt; sed -i 's,/mnt/copy,{BLANK},' backup.sh; systemctl start backup; sleep 10
        timeout -s KILL 60 isobench {ADAPT} -D {BLANK} --persist; timeout -s KILL 60 isobench restore"
    ));
}

/// The package holds this build and the real package's scripts. `make test-dist` tests its other files.
#[test]
#[ignore = "needs a guest; make test-governor"]
fn a_packages_upgrade_keeps_the_protection_and_its_removal_leaves_nothing_that_needs_it() {
    let scripts = ["deb-postinst", "deb-prerm"]
        .map(|name| Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts").join(name));
    let (_turn, guest) = (whole_machine(), &mut Guest::boot(Disks::RootAndBlank, 1, &scripts));
    install_units(guest);
    guest.sh(
        r"mkdir -p deb/DEBIAN deb/usr/bin; mv /usr/local/bin/isobench deb/usr/bin
        for script in postinst prerm; do install deb-$script deb/DEBIAN/$script; done
        for version in 1 2; do
            printf 'Package: isobench\nVersion: %s\nArchitecture: all\nMaintainer: isobench\nDescription: test\n' $version >deb/DEBIAN/control
            dpkg-deb -Znone --build deb $version.deb
        done
        dpkg --install 1.deb",
    );
    let before = guest.snapshot_without("db.service");
    guest.sh(&format!("isobench {ADAPT} -D {BLANK} --persist; systemctl start backup"));
    await_mode(guest, "guarding");

    guest.sh("dpkg --install 2.deb; isobench status --check");
    assert_eq!(
        guest.sh("readlink /proc/$(systemctl show --property=MainPID --value isobench)/exe"),
        "/usr/bin/isobench"
    );
    assert_holds(guest, "after an upgrade");

    assert!(guest.sh("dpkg --remove isobench").contains("so it is removed too"));
    guest.sh("systemctl stop backup");
    assert_eq!(guest.snapshot_without("db.service"), before);

    guest.sh(&format!(
        "dpkg --install 2.deb; isobench protect --yes --iops 600 --bps 10M --service db -D {BLANK} --persist; dpkg --remove isobench"
    ));
    guest.reboot();
    guest.sh("udevadm settle; grep enable=1 /sys/fs/cgroup/io.cost.qos");
}

#[test]
#[ignore = "needs a guest; make test-governor"]
fn twenty_kills_stops_and_power_cuts_leave_a_machine_that_works_and_is_restored() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndBlank);
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
    install_units(guest);
    let settings = |guest: &mut Guest| {
        // The disks' names and the processes' ids change with a boot.
        guest.sh(&format!(
            "cd /sys/block/$(basename $(realpath {BLANK}))/queue; grep . scheduler nr_requests max_sectors_kb wbt_lat_usec
            grep -r . /sys/fs/cgroup --include=io.max || true; grep enable=1 /sys/fs/cgroup/io.cost.qos || true
            systemctl list-units --all --plain --no-legend 'isobench*'; find /etc/udev /etc/systemd/system /var/lib/isobench /run/isobench 2>/dev/null | sort"
        ))
    };
    let before = settings(guest);
    for round in 0..20 {
        guest.sh(&format!("isobench {ADAPT} -D {BLANK} --persist; systemctl start backup"));
        await_mode(guest, "guarding");
        // What was learned is stored within five seconds, and a probe comes after ten.
        guest.sh(&format!("sleep {:.1}", random.random_range(7.0..13.0)));
        let how = ["kill", "hang", "power cut", "stop"][round % 4];
        match how {
            "kill" => _ = guest.sh("systemctl kill --signal=KILL isobench"),
            "hang" => {
                guest.sh("systemctl kill --signal=STOP isobench; sleep 16");
                guest.fail("isobench status --check", 1, "does not answer");
            }
            "stop" => _ = guest.sh("systemctl stop isobench"),
            _ => {
                guest.cut_power();
                guest.swapped = !guest.swapped;
                guest.power_on();
                guest.sh("systemctl start backup; sleep 6");
                assert!(governor(guest)["learned"].is_object(), "it forgot the disk in round {round}");
            }
        }
        assert_holds(guest, &format!("after a {how} in round {round}"));
        // Every other time, the restore meets the governor as it was left.
        if round / 4 % 2 == 0 && how != "stop" {
            guest.sh("for _ in {1..20}; do isobench status --check && exit; sleep 1; done; false");
        }
        guest.sh("systemctl stop backup; isobench restore");
        assert_eq!(settings(guest), before, "after a {how} in round {round}");
    }
}

#[test]
#[ignore = "needs a guest; make test-governor"]
fn it_watches_hands_over_to_fixed_parameters_and_stands_aside_for_a_run() {
    // Without D-Bus, only root can ask systemd about a unit.
    let (_turn, machine) = (whole_machine(), Machine { system: System::Stock, ..Machine::default() });
    let guest = &mut Guest::boot_as(machine, Disks::RootAndBlank, 2, &[data("hasty.json")]);
    prepare(guest, "ext4");
    let name = install_units(guest);
    let watch = format!("isobench protect --adapt --watch 8s --service db -D {name}");
    guest.fail(&watch, 1, "IOAccounting=yes");
    guest.sh("systemctl set-property --runtime db IOAccounting=yes; systemctl start backup");
    let before = guest.snapshot_without(".service");
    let said = guest.sh(&format!("setpriv --reuid=65534 {watch}"));
    println!("{said}");
    assert!(said.contains("The disk was full at") && said.contains("rbps="), "{said}");
    assert_eq!(guest.snapshot_without(".service"), before);

    // An admin's own limit stays, and so does a setting that somebody else changes.
    guest.sh(&format!("systemctl set-property --runtime backup 'IOWriteBandwidthMax={BLANK} 20M'; isobench {ADAPT} -D {name}"));
    guest.fail(&format!("isobench apply auto -D {name}"), 1, "the governor sets");
    await_mode(guest, "guarding");
    guest.sh(&format!(
        "echo $(</sys/block/{name}/dev) enable=0 >/sys/fs/cgroup/io.cost.qos; sleep 7; isobench status --check
        grep -w wbps=20000000 /sys/fs/cgroup/system.slice/backup.service/io.max
        systemctl set-property --runtime backup IOWriteBandwidthMax=; isobench protect --learned >learned.txt"
    ));
    assert_holds(guest, "after iocost was turned off");

    guest.sh("systemctl stop backup db");
    guest.start(&format!("{HASTY} {ON_BLANK} --force -r r.json run iocost-params:commit=false"));
    guest.await_log("measuring rseqiops");
    let aside = governor(guest);
    assert_eq!(aside["state"], "standing-aside");
    assert_ne!(guest.sh(&format!("cat /sys/block/{name}/queue/max_sectors_kb")), "64");
    guest.await_log("measuring wbps");
    assert_eq!(governor(guest)["writes"], aside["writes"]);
    let (code, log) = guest.await_end();
    assert!(code == 0 && !log.contains("void"), "{log}");
    guest.sh("systemctl start db backup");
    await_mode(guest, "guarding");

    let said = guest.sh(&format!(
        "cat learned.txt; isobench protect --again -r learned.txt -D {name}; isobench status --check"
    ));
    println!("{said}");
    guest.sh("! systemctl cat isobench && test ! -e /run/isobench");
    assert_holds(guest, "with fixed parameters");
    guest.sh("isobench protect --again --adapt; isobench status --check");
    assert!(guest.sh("isobench protect --show").contains("the governor, which starts from"));
    assert_eq!(governor(guest)["mode"], "guarding");
    guest.sh("isobench restore");
    let queues = |lines: Vec<String>| {
        lines.into_iter().filter(|line| line.starts_with("/sys/block")).collect::<String>()
    };
    assert_eq!(queues(guest.snapshot_without(".service")), queues(before));
}
