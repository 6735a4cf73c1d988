//! Protection that lasts through an admin's changes and through boots, and a `status` that says when it has not.

use rand::seq::IndexedRandom;
use rand::{SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::deployed::{CAPS, UNITS, protect, stock};
use crate::guest::{Guest, Machine, THROTTLE};
use crate::{json, whole_machine};

/// SATA disks that hold nothing, each with a model of its own. The guest can take them away and find them again.
fn with_sata(names: &[&str], kernel_line: &'static str) -> Guest {
    let disk = |(port, name)| {
        format!(
            " -drive if=none,id={name},driver=null-co,size=4294967296,read-zeroes=on{THROTTLE} \
             -device ide-hd,bus=ahci.{port},drive={name},serial={name},model=Acme-{name}"
        )
    };
    let options = "-device ahci,id=ahci".to_owned() + &names.iter().enumerate().map(disk).collect::<String>();
    stock(Machine { options, kernel_line, ..Machine::default() })
}

/// The units read the disk that `/run/disk` leads to. `replace` swaps that for the other one.
const TOOLS: &str = r#"
    cgroups=/sys/fs/cgroup/system.slice; drop_ins=/etc/systemd/system
    name=$(basename $(realpath /run/disk)); number=$(</sys/block/$name/dev); queue=/sys/block/$name/queue
    put() { [[ ! -e $2 ]] || echo "$1" >$2; }
    edit() { mkdir -p $drop_ins/$1.service.d; printf "[Service]\n$2\n" >$drop_ins/$1.service.d/${3:-override}.conf; systemctl daemon-reload; }
    unplug() { echo 1 >/sys/block/$(basename $(realpath $1))/device/delete; udevadm settle; }
    replace() {
        systemctl stop db backup; old=$(readlink /run/disk); new=${old//one/two}; [[ $new != "$old" ]] || new=${old//two/one}
        echo '- - -' | tee /sys/class/scsi_host/*/scan >/dev/null; until [[ -e $new ]]; do sleep 1; done
        unplug $old; ln -sfn $new /run/disk; systemctl start db backup; sleep 3
    }"#;
const CHANGES: [&str; 30] = [
    "systemctl set-property --runtime db IOWeight=100",
    "systemctl set-property --runtime db MemoryLow=0",
    "systemctl set-property --runtime system.slice MemoryLow=0",
    "systemctl set-property --runtime backup CPUWeight=400",
    "systemctl set-property --runtime db IOWeight=3000",
    "systemctl revert db",
    "systemctl revert backup",
    "edit db IOWeight=70",
    "edit backup IOWeight=700",
    "edit db Nice=1 nice",
    "edit db Slice=work.slice slice; systemctl restart db",
    "systemctl stop db",
    "systemctl stop backup",
    "systemctl restart db backup",
    "systemctl start db backup",
    "systemctl daemon-reload",
    "systemctl daemon-reexec",
    "udevadm trigger --settle --subsystem-match=block",
    r#"put "$number 20" $cgroups/db.service/io.weight"#,
    "put 900 $cgroups/backup.service/io.weight",
    r#"put "$number riops=max" $cgroups/backup.service/io.max"#,
    "echo $number enable=0 >/sys/fs/cgroup/io.cost.qos",
    "echo $number rbps=99999999 >/sys/fs/cgroup/io.cost.model",
    "echo $number min=20 max=200 >/sys/fs/cgroup/io.cost.qos",
    "echo mq-deadline >$queue/scheduler",
    "modprobe bfq; echo bfq >$queue/scheduler",
    "echo 512 >$queue/max_sectors_kb",
    "echo N >/sys/module/blk_cgroup/parameters/blkcg_debug_stats",
    "rm /etc/udev/*/99-isobench-*; udevadm control --reload",
    "replace",
];

/// Whether the kernel's files are right, which `status --check` has to agree with, and the first fix that it prints.
fn judged(guest: &mut Guest, history: &[&str]) -> Option<String> {
    let (is_wrong, trace) = guest.run("bash sound.sh 2>&1");
    let (code, text) = guest.run("setpriv --reuid=65534 isobench --json status --check 2>/dev/null");
    let report: Value = serde_json::from_str(&text).unwrap();
    let verdict = report["services"][0]["verdict"].as_str().unwrap();
    let runs = guest.run("systemctl -q is-active db").0 == 0;
    let sound_verdict = if runs { "protected" } else { "cannot-tell" };
    assert!(
        code == i32::from(is_wrong != 0) && (verdict == sound_verdict) == (is_wrong == 0),
        "after {history:#?}\n{trace}\n{:#}\n{:#}",
        report["services"],
        report["mistakes"]
    );
    report["mistakes"].as_array().unwrap().iter().for_each(|found| println!("    {}", found["text"]));
    report["services"][0]["fix"].as_str().map(str::to_owned)
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn after_each_of_sixty_changes_status_agrees_with_the_kernel_and_its_fix_mends_it() {
    let (_turn, guest) = (whole_machine(), &mut with_sata(&["one", "two"], ""));
    guest.sh(&format!(
        "until [[ -e /dev/sdb ]]; do sleep 1; done; udevadm settle; ln -s /dev/disk/by-id/ata-Acme-one_one /run/disk
        {TOOLS}; unplug /dev/disk/by-id/ata-Acme-two_two
        printf '#!/bin/sh\\nexec \"$@\"\\n' >/usr/local/bin/sudo; chmod +x /usr/local/bin/sudo
        sed -i 's|if=[^ ]*|if=/run/disk|' db.sh backup.sh; systemctl start db backup; sleep 2
        isobench protect --yes --persist {CAPS} {UNITS}"
    ));
    let (mut random, mut history, mut mended) = (StdRng::seed_from_u64(1), Vec::new(), 0);
    for _ in 0..2 {
        for change in CHANGES.sample(&mut random, CHANGES.len()) {
            println!("{change}");
            history.push(*change);
            guest.sh(&format!("{TOOLS}\n{change}"));
            if let Some(fix) = judged(guest, &history) {
                println!("    {fix}");
                guest.sh(&fix);
                assert_eq!(judged(guest, &history), None, "{fix}");
                mended += 1;
            }
        }
    }
    assert!((30..55).contains(&mended), "{mended}");
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn a_healthy_busy_machine_raises_no_alarm_in_ten_minutes() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    guest.sh(&format!("systemctl start db backup; {}; sleep 5", protect(&format!("{CAPS} {UNITS}"))));
    let checks = guest.sh("while ((SECONDS < 600)); do
            isobench status --check >said && grep -x 'db.service: protected' said || { cat said; exit 1; }
            ((++count % 40)) || systemctl restart backup; sleep 2
        done");
    println!("{} checks passed\n{}", checks.lines().count(), guest.sh("cat said"));
    assert!(checks.lines().count() > 100);
}

/// The SATA driver is loaded only after both units have started, and a `nofail` mount waits for one of the disks.
const LATE: &str = r#"
    for unit in db backup; do printf '[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/$unit.service; done
    printf '[Unit]\nAfter=db.service backup.service\n[Service]\nExecStart=sh -c "sleep 3; modprobe ahci"\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/late.service
    echo '/dev/disk/by-id/ata-Acme-max_max /mnt tmpfs nofail' >>/etc/fstab
    systemctl daemon-reload; systemctl enable --now db backup late"#;
const AWAIT_DISKS: &str = "until [[ -e /dev/sdc ]]; do sleep 1; done; udevadm settle";

#[test]
#[ignore = "needs a guest; make test-protect"]
fn ten_boots_keep_each_control_on_a_late_disk() {
    let (_turn, guest) =
        (whole_machine(), &mut with_sata(&["cost", "max", "bfq"], "modprobe.blacklist=ahci"));
    guest.sh(&format!("{LATE}; {AWAIT_DISKS}; modprobe bfq"));
    let (link, tried) = (
        |name| format!("/dev/disk/by-id/ata-Acme-{name}_{name}"),
        "-r try-format-1.json.gz --allow-emulated --waive drive",
    );
    guest.sh(&format!("isobench protect --yes --persist {CAPS} {UNITS} -D {}", link("cost")));
    guest.sh(&format!("isobench protect io.max --again {tried} -D {}", link("max")));
    guest.sh(&format!("isobench protect bfq --again {tried} -D {}", link("bfq")));
    let in_force = |guest: &mut Guest| {
        guest.sh(&format!(
            "{AWAIT_DISKS}; cd /sys/fs/cgroup/system.slice; isobench status --check >/run/said || cat /run/said
            for link in {} {} {}; do
                disk=/sys/block/$(basename $(realpath $link)); echo $link $(<$disk/queue/scheduler)
                grep -h ^$(<$disk/dev)' ' ../io.cost.{{model,qos}} backup.service/io.max | grep -v ctrl=auto | cut -d' ' -f2-
            done; cat {{db,backup}}.service/io.bfq.weight",
            link("cost"),
            link("max"),
            link("bfq")
        ))
    };
    let wanted = in_force(guest);
    println!("{wanted}");
    assert!(wanted.contains("enable=1") && wanted.matches("wiops=").count() == 2 && wanted.contains("[bfq]"));
    assert!(!wanted.contains("Fix:") && !wanted.ends_with("default 100"));
    for boot in 1..=10 {
        guest.reboot();
        assert_eq!(in_force(guest), wanted, "boot {boot}");
    }
    assert_eq!(json(guest, "protect --again")["changed"], false);
}
