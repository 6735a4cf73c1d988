//! What `protect` finds by itself, how its set-up is changed later, and the harm that it refuses to do.

use serde_json::{Value, json};

use crate::deployed::{BLANK, CAPS, UNITS, protect, stock};
use crate::guest::{Guest, Machine};
use crate::{json, whole_machine};

/// An umbrella with an instance as Debian's PostgreSQL has, a socket, and a unit that starts a container.
const ODD_UNITS: &str = r#"
    unit() { printf "$2\n" >/etc/systemd/system/$1; }
    unit pg.service '[Unit]\nWants=pg@main.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true'
    unit pg@.service '[Unit]\nPartOf=pg.service\n[Service]\nExecStart=sleep infinity'
    unit web.socket '[Socket]\nListenStream=/run/web'
    unit web.service '[Service]\nExecStart=sleep infinity'
    unit box.service '[Service]\nExecStart=/usr/local/bin/podman run box'
    printf '#!/bin/sh\nexec "$@"\n' >/usr/local/bin/sudo; chmod +x /usr/local/bin/sudo
    systemctl daemon-reload"#;

fn weight(guest: &mut Guest, unit: &str) -> String {
    guest.sh(&format!(
        "systemctl start {unit}; cat /sys/fs/cgroup$(systemctl show -P ControlGroup {unit})/io.weight"
    ))
}

fn first_service(guest: &mut Guest) -> Value {
    json(guest, "status")["services"][0].take()
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn protect_finds_the_units_and_disks_that_do_the_work() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    guest.sh(ODD_UNITS);
    let exported = guest.sh(&format!("isobench protect {CAPS} --service pg -o out -D {BLANK}"));
    assert!(exported.contains("pg@main.service.d"), "{exported}");
    println!("{}", guest.sh(&protect(&format!("{CAPS} --service pg web.socket --background backup"))));
    assert_eq!(first_service(guest)["verdict"], "cannot-tell");
    assert_eq!(["pg@main", "web"].map(|unit| weight(guest, unit)), ["default 500"; 2]);
    guest.fail(&protect(&format!("{CAPS} --service box")), 1, "name them as container:NAME");
    guest.sh("mkdir /etc/systemd/system/db.service.d; printf '[Service]\\nIOWeight=30\\n' >/etc/systemd/system/db.service.d/override.conf");
    guest.fail(&protect(&format!("{CAPS} {UNITS}")), 1, "override.conf has IOWeight=30");
    guest.sh(&format!("systemctl revert db; {}", protect(&format!("{CAPS} {UNITS}"))));
    // A unit that a target wants stays loaded while it is stopped, and so keeps a value that no file has.
    guest.sh("systemctl add-wants multi-user.target db; systemctl set-property --runtime db IOWeight=30; isobench protect --again");
    assert_eq!(weight(guest, "db"), "default 500");
    guest.sh("systemctl stop db; isobench restore");

    guest.sh(&format!(
        "pvcreate {BLANK}; vgcreate data {BLANK}; lvcreate -L 64M -n db data
        cryptsetup open --type plain --cipher aes-xts-plain64 --key-size 256 --key-file /dev/urandom /dev/data/db secret
        mkfs.ext4 -q /dev/mapper/secret; mkdir /var/lib/web; mount /dev/mapper/secret /var/lib/web; systemctl stop web.socket web
        systemd-run --unit=open bash -c 'exec sleep infinity 3>/var/lib/web/table'
        systemd-run --unit=both bash -c 'exec sleep infinity 3>/var/lib/web/table 4>/srv/table'; sleep 2"
    ));
    let [data, root] = ["blank", "root"]
        .map(|serial| guest.sh(&format!("basename $(realpath {})", BLANK.replace("blank", serial))));
    for unit in ["web", "open"] {
        let outcome = json(guest, &format!("protect --dry-run {CAPS} --service {unit}"));
        assert!(
            outcome["applied"].as_array().unwrap().iter().map(|disk| &disk["device"]).eq([&json!(data)]),
            "{outcome}"
        );
    }
    guest.fail(&format!("isobench protect --yes {CAPS} --service both"), 1, "name their disk with -D");
    let outcome = json(guest, &format!("protect --yes {CAPS} --service both -D /dev/mapper/secret"));
    assert_eq!(outcome["uncovered"], json!([{"unit": "both.service", "device": root}]));
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn a_set_up_is_shown_amended_and_keeps_an_admins_stronger_settings() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    guest.sh(&format!(
        "{ODD_UNITS}; systemctl start db backup web
        systemctl set-property db IOWeight=2000 CPUWeight=800 MemoryLow=300M; systemctl set-property backup IOWeight=1"
    ));
    let before = guest.snapshot();
    let said = guest.sh(&protect(&format!("{CAPS} {UNITS}")));
    println!("{said}");
    assert!(
        said.contains("db.service keeps its own IOWeight=2000")
            && said.contains("CPUWeight=10 (now 100)")
            && !said.contains("not protected")
    );
    let kept = guest.sh("cd /sys/fs/cgroup/system.slice; cat db.service/{io.weight,cpu.weight,memory.low} backup.service/io.weight");
    assert_eq!(kept, "default 2000\n800\n314572800\ndefault 1");

    let replacing = guest.sh("isobench protect --service web --dry-run");
    assert!(
        replacing.contains("db.service loses its protection") && replacing.contains("--add"),
        "{replacing}"
    );
    guest.sh("isobench protect --yes --add --service web --weight web=700 --memory-low web=10M");
    println!(
        "{}",
        guest.sh(
            "setpriv --reuid=65534 isobench protect --show; setpriv --reuid=65534 isobench restore --dry-run"
        )
    );
    assert_eq!(
        (json(guest, "protect --show")["services"].take(), &*weight(guest, "web")),
        (json!(["db.service", "web.service"]), "default 700")
    );
    guest.fail("isobench protect --yes --remove wbe", 1, "web.service");
    guest.sh("isobench protect --yes --remove web; isobench status --check");
    assert_eq!(weight(guest, "web"), "default 100");

    guest.sh("systemd-run --scope --unit=job sleep infinity &>/dev/null & sleep 2; isobench protect --yes --add --service job.scope; systemctl stop job.scope");
    let gone = first_service(guest);
    assert!(gone["service"] == "job.scope" && gone["verdict"] == "not-protected", "{gone}");
    guest.sh(&format!("{}; isobench status --check; isobench restore", gone["fix"].as_str().unwrap()));
    guest.assert_unchanged(&before, "amending");

    let said = guest.sh(&format!(
        "systemctl revert backup; systemctl stop db; {}",
        protect(&format!("{CAPS} --background backup"))
    ));
    assert!(said.contains("sudo systemctl restart backup.service"), "{said}");
    guest.fail("isobench status --check", 1, "Fix: sudo systemctl restart backup.service");
    guest.sh(
        "systemctl restart backup; systemd-run --slice=user.slice --unit=mine bash /root/greedy.sh; sleep 5",
    );
    println!("{}", guest.sh("isobench status --check"));
    let rows = json(guest, &format!("status -D {BLANK}"))["disks"][0]["cgroups"].take();
    let backup = rows.as_array().unwrap().iter().find(|row| row["path"] == "background.slice/backup.service");
    assert!(backup.unwrap()["share"].as_f64().unwrap() < 0.1, "{rows}");
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn no_input_strangles_a_disk_and_restore_always_ends_cleanly() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    guest.sh("systemctl start db; isobench model --iops 30 --bps 1M >tiny.txt");
    let before = guest.snapshot();
    for command in [
        format!("isobench apply --persist -D {BLANK}"),
        protect(UNITS),
        protect(&format!("{UNITS} --waive drive")),
    ] {
        guest.fail(&format!("{command} -r tiny.txt"), 1, "--waive speed");
    }
    println!("{}", guest.run(&protect(&format!("{UNITS} -r tiny.txt"))).1);
    guest.assert_unchanged(&before, "refusals");

    let in_force = guest.sh(&format!(
        "isobench -r fit.txt -D {BLANK} format iocost-tune:hwdb 2>/dev/null | sed 's/rbps=9/rbps=8/' >other.hwdb
        {} &>/dev/null; cat /sys/fs/cgroup/io.cost.*",
        protect(&format!("{UNITS} -r fit.txt --persist"))
    ));
    guest.start(&format!("protect --yes --persist -D {BLANK} {UNITS} --database other.hwdb"));
    guest.sh("timeout 60 sh -c 'until grep -q enable=0 /sys/fs/cgroup/io.cost.qos; do sleep 0.1; done'; kill -INT $(</run/pid)");
    assert_ne!(guest.await_end().0, 0);
    assert_eq!(guest.sh("cat /sys/fs/cgroup/io.cost.*"), in_force);

    guest.sh("mount --bind /etc /etc; mount -o remount,bind,ro /etc");
    guest.fail("isobench restore", 1, "/etc");
    guest.fail(&protect(&format!("{UNITS} -r fit.txt --persist")), 1, "read-only");
    guest.sh("umount -l /etc; isobench restore");
    guest.assert_unchanged(&before, "a read-only /etc");

    guest.sh(&format!("{}; rm -r /var/lib/isobench", protect(&format!("{UNITS} -r fit.txt --persist"))));
    println!("{}", guest.sh("isobench restore"));
    let left = guest.sh("find /etc /var/lib -name '*isobench*'; grep enable=1 /sys/fs/cgroup/io.cost.qos || true; systemctl show -P IOWeight db");
    assert_eq!(left, "[not set]");
}
