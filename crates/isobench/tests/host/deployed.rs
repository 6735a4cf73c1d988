//! `protect`, `status`, `top` and `metrics` on a running systemd.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::controller::{NETWORK, contrib, listener};
use crate::guest::{Disks, Guest, Machine};
use crate::image::System;
use crate::{ON_BLANK, boot_small, data, json, prepare, whole_machine};

pub const BLANK: &str = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_blank";
pub const CAPS: &str = "--iops 600 --bps 10M";
pub const UNITS: &str = "--service db --background backup";
/// `db` reads a block about every 5 ms, `greedy` wants the whole disk, and `backup` keeps 32 reads in flight.
const SET_UP: &str = r#"
    unit() { printf '[Service]\nExecStart=bash /root/%s.sh\n' $1 >/etc/systemd/system/$1.service; echo "$2" >$1.sh; }
    read="dd if=$blank bs=4k iflag=direct"
    unit db "$read | perl -e 'select undef, undef, undef, 0.005 while sysread STDIN, \$_, 4096'"
    unit greedy "$read of=/dev/null"
    unit backup "for i in {10..41}; do $read of=/dev/null skip=\${i}0000 & done; wait"
    systemctl daemon-reload; sync
    isobench model --iops 600 --bps 10M >fit.txt; isobench model --iops 60 --bps 1M >small.txt"#;

pub fn stock(machine: Machine) -> Guest {
    let files = [
        data("hasty.json"),
        data("try-format-1.json.gz"),
        data("../host/sound.sh"),
        contrib("prometheus/isobench-metrics.service"),
    ];
    let mut guest =
        Guest::boot_as(Machine { system: System::Stock, ..machine }, Disks::RootAndBlank, 2, &files);
    guest.sh("systemctl mask --now systemd-oomd.{socket,service}");
    guest.sh(&format!("blank={BLANK}{SET_UP}"));
    guest
}

pub fn protect(flags: &str) -> String {
    format!("isobench protect --yes -D {BLANK} {flags}")
}

fn mistakes(guest: &mut Guest, flags: &str) -> Vec<String> {
    let (code, text) =
        guest.run(&format!("setpriv --reuid=65534 isobench --json status --check {flags} 2>/dev/null"));
    let found = serde_json::from_str::<Value>(&text).unwrap()["mistakes"].take();
    let kinds: Vec<_> =
        found.as_array().unwrap().iter().map(|each| each["kind"].as_str().unwrap().to_owned()).collect();
    assert_eq!(code, i32::from(!kinds.is_empty()));
    kinds
}

#[test]
#[ignore = "needs a guest; make test-systemd"]
fn protect_sets_what_it_lists_and_restore_puts_all_back() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndSata);
    guest.sh("until [[ -e /dev/sda ]]; do sleep 1; done; udevadm settle");
    guest.sh("isobench model --iops 500 --bps 9M >fit.txt");
    let (before, protect) =
        (guest.snapshot(), "protect -r fit.txt -D sda --service agent --background systemd-udevd");
    guest.fail(&format!("isobench {protect}"), 2, "--yes");
    assert_eq!([(); 2].map(|()| json(guest, &format!("{protect} --yes"))["changed"] == true), [true, false]);
    let shown = guest.sh("isobench status --check -D sda; cat /sys/fs/cgroup/system.slice/{agent,systemd-udevd}.service/io.weight");
    assert!(shown.contains("/root/fit.txt") && shown.ends_with("default 500\ndefault 50"), "{shown}");
    guest.sh("isobench restore");
    guest.assert_unchanged(&before, "protecting");

    check_vrate_is_moved(guest);
    guest.assert_unchanged(&before, "moving vrate");
    check_recipe_follows_the_source(guest);
    guest.assert_unchanged(&before, "changing the recipe");
    check_own_limits_stay(guest);
}

/// The disk is idle and the io controller off, so the kernel would never move it.
fn check_vrate_is_moved(guest: &mut Guest) {
    let vrate = "grep -o 'cost.vrate=[0-9.]*' /sys/fs/cgroup/io.stat";
    guest.sh("sed 's/min=100.00 max=100.00/min=300 max=300/' fit.txt >high.txt");
    assert_eq!(
        guest.sh(&format!("isobench -r high.txt -D sda apply &>/dev/null; {vrate}")),
        "cost.vrate=300.00"
    );
    guest.sh("echo $(</sys/block/sda/dev) min=100 max=100 >/sys/fs/cgroup/io.cost.qos");
    guest.fail("isobench status --check -D sda", 1, "a vrate of 300%");
    assert_eq!(
        guest.sh(&format!("isobench -r fit.txt -D sda apply &>/dev/null; {vrate}")),
        "cost.vrate=100.00"
    );
    guest.sh("isobench restore");
}

fn check_recipe_follows_the_source(guest: &mut Guest) {
    let mut after = |flags: &str| {
        guest.sh(&format!(
            "isobench protect --yes -D sda --service agent {flags} &>/run/said || cat /run/said
            isobench status --check -D sda >/run/said || cat /run/said
            cat /sys/block/sda/queue/{{max_sectors_kb,nr_requests}}; cut -d' ' -f2- /sys/fs/cgroup/system.slice/systemd-udevd.service/io.max"
        ))
    };
    assert_eq!(
        after("--iops 600 --bps 10M --background systemd-udevd"),
        "64\n12\nrbps=max wbps=9437184 riops=200 wiops=max"
    );
    // The caps are remembered. With no background, the model has to count IOs.
    assert_eq!(after(""), "16\n10");
    assert_eq!(after("--iops 1000 --bps 32M"), "32\n18");
    guest.sh("echo 128 >/sys/block/sda/queue/max_sectors_kb");
    guest.fail("isobench status --check -D sda", 1, "has 128 in max_sectors_kb");
    guest.sh("isobench restore");
}

/// They call the disk by another name than `protect` does.
fn check_own_limits_stay(guest: &mut Guest) {
    guest.sh("systemctl set-property --runtime systemd-udevd 'IOReadBandwidthMax=/dev/sda 5000000' 'IOReadIOPSMax=/dev/sda 90'");
    let protect =
        "isobench protect --yes -D sda --service agent --background systemd-udevd --iops 600 --bps 10M";
    let limits = guest.sh(&format!(
        "{protect} &>/dev/null; {protect} 2>&1; cat /sys/fs/cgroup/system.slice/systemd-udevd.service/io.max"
    ));
    assert!(
        limits.contains("in force already")
            && limits.ends_with("rbps=5000000 wbps=9437184 riops=90 wiops=max"),
        "{limits}"
    );
    let restored =
        guest.sh("isobench restore >/dev/null; cat /sys/fs/cgroup/system.slice/systemd-udevd.service/io.max");
    assert!(restored.ends_with("rbps=5000000 wbps=max riops=90 wiops=max"), "{restored}");
}

/// The unit's reads a second, by its own count: alone, and beside `backup`.
fn read_rates(guest: &mut Guest, unit: &str) -> [f64; 2] {
    let rates = [unit, "backup"].map(|started| {
        let script = format!(
            "systemctl start {started}; sleep 10
            count() {{ awk '/syscr/ {{print $2}}' /proc/$(pgrep -x dd --cgroup /system.slice/{unit}.service)/io; }}
            echo $(count) $EPOCHREALTIME; sleep 20; echo $(count) $EPOCHREALTIME"
        );
        let figures: Vec<f64> = guest.sh(&script).split_whitespace().map(|word| word.parse().unwrap()).collect();
        (figures[2] - figures[0]) / (figures[3] - figures[1])
    });
    println!("{}", guest.sh(&format!("isobench status -D {BLANK}; systemctl stop {unit} backup")));
    rates
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn one_protect_and_a_reboot_keep_a_units_read_rate_until_restore() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    let (units, flags) = (["db", "greedy"], "--service db greedy --background backup");
    let without = units.map(|unit| read_rates(guest, unit));
    guest.reboot();
    // Process ids, the disks' names, an automount's pipe and the kernel's reserves differ from boot to boot.
    let of_one_boot = [".device ", "autofs", "_kbytes"];
    let is_lasting =
        |line: &&str| !line.starts_with(' ') && of_one_boot.iter().all(|part| !line.contains(part));
    // So does the order of the mounts.
    let snapshot = |guest: &mut Guest| {
        guest.snapshot().lines().filter(is_lasting).map(str::to_owned).collect::<BTreeSet<_>>()
    };
    let before = snapshot(guest);
    println!("{}", guest.sh(&protect(&format!("{CAPS} {flags} --persist"))));
    guest.reboot();
    let queue =
        format!("cat /sys/block/$(basename $(realpath {BLANK}))/queue/{{max_sectors_kb,nr_requests}}");
    assert_eq!(
        guest.sh(&format!("udevadm verify /etc/udev/rules.d/99-isobench* >/dev/null && {queue}")),
        "64\n12"
    );
    let with = units.map(|unit| read_rates(guest, unit));
    println!(
        "emulated: reads a second of {units:?}, alone and beside backup: {without:.0?}, and protected {with:.0?}"
    );
    let [[alone, unprotected], [_, protected]] = [without[0], with[0]];
    assert!(unprotected < 0.5 * alone && protected > 0.8 * alone);

    assert_eq!(json(guest, &format!("protect {flags} --persist"))["changed"], false);
    guest.fail(&protect(flags), 1, "add --persist");
    guest.sh("isobench restore");
    let after = snapshot(guest);
    assert!(before == after, "gone {:#?}, new {:#?}", &before - &after, &after - &before);
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn status_finds_each_planted_mistake_and_no_other() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    let disk = guest.sh(&format!("basename $(realpath {BLANK})"));
    let (number, none): (_, [&str; 0]) = (guest.sh(&format!("cat /sys/block/{disk}/dev")), []);
    guest.sh(&format!("modprobe bfq; systemctl start db backup user.slice; chmod 755 /root; isobench -r fit.txt -D {disk} format iocost-tune:hwdb >site.hwdb"));
    let (before, known) = (guest.snapshot(), format!("-D {disk} --database site.hwdb"));
    assert_eq!(mistakes(guest, ""), none);
    assert_eq!(mistakes(guest, &known), ["iocost-off"]);
    let warned = guest.sh(&format!("isobench -r fit.txt -D {disk} apply"));
    assert!(
        warned.contains("protect nothing yet") && warned.contains("isobench protect --service"),
        "{warned}"
    );
    assert_eq!(mistakes(guest, &known), ["controller-off"]);
    guest.sh("systemctl set-property --runtime db IOAccounting=yes");
    assert_eq!(mistakes(guest, &known), ["equal-weights"]);
    guest.sh("systemctl revert db");

    let cgroups = "/sys/fs/cgroup";
    for (plant, kind) in [
        (format!("echo 500 >{cgroups}/system.slice/backup.service/io.weight"), "weight-drifted"),
        (format!("echo 0 >{cgroups}/system.slice/memory.low"), "capped-memory-low"),
        (format!("echo {number} rrandiops=500 >{cgroups}/io.cost.model"), "drifted"),
        (format!("echo {number} enable=0 >{cgroups}/io.cost.qos"), "drifted"),
        (format!("isobench -r small.txt -D {disk} apply --waive speed"), "far-from-database"),
    ] {
        guest.sh(&protect(&format!("-r fit.txt {UNITS}")));
        assert_eq!(mistakes(guest, &known), none, "before {plant}");
        guest.sh(&plant);
        // A model ten times too small also starves the service.
        let found: Vec<_> = mistakes(guest, &known)
            .into_iter()
            .filter(|found| found != "starved" || kind != "far-from-database")
            .collect();
        assert_eq!(found, [kind], "{plant}");
    }
    guest.sh(&protect("-r fit.txt --desktop"));
    assert_eq!(mistakes(guest, &known), none);
    assert_eq!(
        guest.sh(&format!("cd {cgroups}; cat {{user,system}}.slice/io.weight; cat system.slice/memory.low")),
        "default 500\ndefault 50\n0"
    );
    guest.sh("isobench restore");
    guest.assert_unchanged(&before, "restoring");

    guest.sh(&format!(
        "{}; echo bfq >/sys/block/{disk}/queue/scheduler",
        protect(&format!("-r fit.txt {UNITS}"))
    ));
    assert_eq!(mistakes(guest, &known), ["bfq"]);
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn parameters_from_elsewhere_are_checked_exported_and_tested() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    prepare(guest, "btrfs");
    guest.sh(&format!(
        "isobench model --iops 6000 --bps 100M >fast.txt
        for name in fit fast; do isobench -r $name.txt -D {BLANK} format iocost-tune:hwdb | sed 's/=model$/=naive/; s/_MODEL=/_NAIVE=/' >$name.hwdb; done"
    ));
    let before = guest.snapshot();
    guest.fail(&protect(&format!("--database fast.hwdb {UNITS}")), 1, "for a drive of 5400 IOPS");
    guest.fail(&protect("-r fit.txt --service dbb"), 1, "there is no unit dbb.service");
    guest.fail(&protect(UNITS), 1, "no disk has iocost parameters");
    guest.fail("isobench -r fit.txt apply", 1, "name the disk with -D");
    guest.fail(&format!("isobench verify --live {ON_BLANK}"), 1, "iocost is off");
    guest.assert_unchanged(&before, "refusals");
    println!(
        "{}",
        guest.sh(&format!(
            "isobench apply auto -D {BLANK}; grep 'enable=1 ctrl=auto' /sys/fs/cgroup/io.cost.qos"
        ))
    );
    println!("{}", guest.sh(&protect(&format!("--database fit.hwdb {UNITS}"))));
    let protected = guest.snapshot();
    let tested = guest.sh(&format!("isobench verify --live --yes --quick {ON_BLANK}"));
    println!("{tested}");
    assert!(tested.contains("Verification of live at 100.0%: passed"), "{tested}");
    guest.assert_unchanged(&protected, "verifying");
    guest.sh("isobench restore");
    guest.assert_unchanged(&before, "restoring");

    guest.sh(
        "isobench -r fit.hwdb protect --service db --background backup user.slice -o out
        isobench protect auto --desktop -D /dev/disk/by-id/x -o other; udevadm verify {out,other}/etc/udev/rules.d/*
        cp -r out/etc /; cp isobench-metrics.service /etc/systemd/system; systemctl enable isobench-metrics",
    );
    assert_eq!(
        guest.sh("systemd-analyze verify --man=no {db,backup,isobench-metrics}.service {system,user}.slice"),
        ""
    );
    guest.reboot();
    let shown = guest.sh("systemctl start db; isobench status --check; systemctl is-active isobench-metrics");
    assert!(
        shown.matches("a udev rule from").count() == 2 && shown.contains("db.service: protected"),
        "{shown}"
    );
    guest.fail(&protect(UNITS), 1, "is from `protect -o`");
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn real_cgroups_that_come_and_go_cause_no_error_and_no_false_rate() {
    let (_turn, guest) =
        (whole_machine(), &mut stock(Machine { options: "-m 1024".to_owned(), ..Machine::default() }));
    guest.sh(&protect(&format!("-r fit.txt {UNITS}")));
    guest.sh(&format!(
        "systemctl start db; cd /sys/fs/cgroup; mkdir many; echo +io +memory >many/cgroup.subtree_control; mkdir many/{{1..200}}
        while :; do
            mkdir many/again; (echo 0 >many/again/cgroup.procs; dd if={BLANK} of=/dev/null bs=4k count=200 iflag=direct)
            rmdir many/again many/{{1..200}}; mkdir many/{{1..200}}
        done &>/dev/null &"
    ));
    for _ in 0..20 {
        let shown = json(guest, &format!("top --interval 0.3 -D {BLANK}"));
        let rows = shown["disks"][0]["cgroups"].as_array().unwrap();
        let service = rows.iter().find(|row| row["path"] == "system.slice/db.service");
        assert!(service.and_then(|row| row["iops"].as_f64()).is_some_and(|iops| iops > 0.0), "{shown}");
        // A cgroup that was made again has no rate yet.
        let mut rates = rows.iter().filter_map(|row| row["iops"].as_f64());
        assert!(shown["mistakes"] == json!([]) && rates.all(|iops| iops < 1500.0), "{shown}");
    }
    let screen = guest.sh(&format!(
        "(sleep 6; echo q) | TERM=xterm script -qec 'stty rows 24 cols 80; isobench top -D {BLANK}' /dev/null"
    ));
    assert!(screen.contains("p99") && screen.contains("db.service"), "{screen:?}");
}

/// `leak` grows without end, and `large` needs 150 MiB of its own to copy a file.
const HUNGRY_UNITS: &str = r#"
    unit() { printf '[Service]\nExecStart=bash /root/%s.sh\n' $1 >/etc/systemd/system/$1.service; echo "$2" >$1.sh; }
    unit leak "exec perl -e 'while (1) { push @kept, 1 x 2**20; select undef, undef, undef, 0.05 }'"
    unit large "dd if=/dev/urandom of=/var/tmp/copy bs=150M count=1 iflag=fullblock conv=fsync"
    systemctl daemon-reload"#;

#[test]
#[ignore = "needs a guest; make test-protect"]
fn a_leak_is_killed_only_on_request_and_nothing_else_is() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    guest.sh(&format!("{HUNGRY_UNITS}; mkswap {BLANK}; swapon {BLANK}; systemctl start db"));
    let flags = format!("{CAPS} --service db --background leak");
    guest.fail(&protect(&format!("{flags} --kill-leaks")), 1, "needs systemd-oomd");
    guest.sh("systemctl unmask systemd-oomd.{socket,service}; systemctl start systemd-oomd");
    guest.sh(&protect(&flags));
    assert_eq!(guest.sh("systemctl start leak; sleep 75; systemctl is-active leak db"), "active\nactive");
    println!("{}", guest.sh(&protect(&format!("{flags} --kill-leaks"))));
    guest.sh("timeout 180 sh -c 'while systemctl -q is-active leak; do sleep 2; done' || { oomctl; false; }");
    assert_eq!(guest.sh("systemctl show -P Result leak; systemctl is-active db"), "oom-kill\nactive");
    assert_eq!(
        guest.sh("journalctl -u systemd-oomd | grep -o 'Killed /[^ ]*' | sort -u"),
        "Killed /system.slice/leak.service"
    );
    assert_eq!(guest.sh("isobench restore >/dev/null; oomctl | grep -c leak.service || true"), "0");
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn a_backup_that_needs_much_memory_finishes_where_swap_is_encrypted() {
    let (_turn, guest) = (whole_machine(), &mut stock(Machine::default()));
    guest.sh(&format!(
        "{HUNGRY_UNITS}
        cryptsetup open --type plain --cipher aes-xts-plain64 --key-size 256 --key-file /dev/urandom {BLANK} swap
        mkswap /dev/mapper/swap; swapon /dev/mapper/swap; sed -i 's/^ExecStart/Type=oneshot\\n&/' /etc/systemd/system/large.service"
    ));
    let swap_bios = "cat /sys/module/dm_mod/parameters/swap_bios";
    let before = guest.sh(swap_bios);
    let said = guest.sh(&protect(&format!("{CAPS} --service db --background large")));
    println!("{said}");
    assert!(said.contains("large.service will swap what it uses over") && guest.sh(swap_bios) == "1");
    println!("emulated: {}", guest.sh("time timeout 600 systemctl start large"));
    assert_eq!(guest.sh("stat -c %s /var/tmp/copy"), (150 << 20).to_string());
    guest.sh("isobench restore");
    assert_eq!(guest.sh(swap_bios), before);
}

struct Prometheus(Child, u16);

impl Prometheus {
    fn get(&self, path: &str) -> String {
        let mut answer = String::new();
        if let Ok(mut server) = TcpStream::connect(("127.0.0.1", self.1)) {
            let _ = write!(server, "GET {path} HTTP/1.0\r\n\r\n")
                .and_then(|()| server.read_to_string(&mut answer));
        }
        answer
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs a guest; make test-protect"]
fn prometheus_scrapes_the_guest_and_alerts_on_a_model_ten_times_too_small() {
    let (_turn, folder, target, port) =
        (whole_machine(), tempfile::tempdir().unwrap(), listener().1, listener().1);
    let guest = &mut stock(Machine { forward: Some((target, 9734)), ..Machine::default() });
    guest.sh(NETWORK);
    guest.sh(&protect(&format!("-r fit.txt {UNITS}")));
    guest.sh("sed s/=127.0.0.1:/=0.0.0.0:/ isobench-metrics.service >/etc/systemd/system/isobench-metrics.service; systemctl start isobench-metrics db backup");
    let settings = json!({
        "global": {"scrape_interval": "10s", "evaluation_interval": "10s"},
        "rule_files": [contrib("prometheus/alerts.yml")],
        "scrape_configs": [{"job_name": "guest", "static_configs": [{"targets": [format!("127.0.0.1:{target}")]}]}],
    });
    fs::write(folder.path().join("prometheus.yml"), settings.to_string()).unwrap();
    let mut server = Command::new("prometheus");
    server.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address=127.0.0.1:{port}"),
    ]);
    let server = Prometheus(server.current_dir(&folder).stderr(Stdio::null()).spawn().unwrap(), port);

    // By then a rate spans its whole window. Before that, it is too low.
    sleep(Duration::from_secs(140));
    let (scraped, alerts) =
        (server.get("/api/v1/query?query=isobench_cgroup_protected==1"), server.get("/api/v1/alerts"));
    assert!(
        scraped.contains("/system.slice/db.service") && alerts.contains(r#""alerts":[]"#),
        "{scraped}{alerts}"
    );
    guest.sh(&protect(&format!("-r small.txt --waive speed {UNITS}")));
    let start = Instant::now();
    while !server
        .get("/api/v1/query?query=ALERTS%7Balertname=%22IocostOverThrottling%22%7D")
        .contains("firing")
    {
        assert!(start.elapsed() < Duration::from_secs(600), "{}", guest.sh("isobench status"));
        sleep(Duration::from_secs(5));
    }
    println!("emulated: the alert fired after {:.0?}", start.elapsed());
    guest.fail(
        "isobench status --check",
        1,
        "db.service: not protected\n    Why: db.service waits for iocost",
    );
}
