//! Targets that are no system units, and `nice`.

use serde_json::Value;

use crate::deployed::CAPS;
use crate::guest::{Disks, Guest, Machine};
use crate::image::{System, source};
use crate::services::BLANK;
use crate::{boot_small, json, mkfs, whole_machine};

const READS: &str = "sh -c 'exec 3<>/data/file; while :; do dd if=/data/file of=/dev/null iflag=direct bs=4k count=4; sleep 0.3; done 2>/dev/null'";
const AS_ANN: &str = "runuser -u ann -- env -C / XDG_RUNTIME_DIR=/run/user/1000";

fn protect(guest: &mut Guest, flags: &str) -> String {
    guest.sh(&format!("isobench protect --yes {CAPS} -D {BLANK} {flags}"))
}

/// Waits five seconds for each cgroup to have its weight on the blank disk. The cgroups may be a shell's expressions.
fn await_weights(guest: &mut Guest, wanted: &[(&str, u32)]) {
    let (cgroups, weights): (Vec<&str>, Vec<String>) =
        wanted.iter().map(|(cgroup, weight)| (*cgroup, weight.to_string())).unzip();
    guest.sh(&format!(
        r#"cd /sys/fs/cgroup; number=$(</sys/block/$(basename $(realpath {BLANK}))/dev); cgroups=({}); end=$((SECONDS + 5))
        weights() {{ for each in "${{cgroups[@]}}"; do {{ echo 100; grep -sE "^(default|$number) " $each/io.weight; }} | awk 'END {{ print $NF }}'; done | xargs; }}
        until [[ $(weights) == '{}' ]]; do ((SECONDS < end)) || {{ weights; journalctl -u isobench | tail; exit 1; }}; sleep 0.2; done"#,
        cgroups.join(" "),
        weights.join(" ")
    ));
}

fn verdicts(status: &Value) -> String {
    let line =
        |each: &Value| format!("{} {}", each["service"].as_str().unwrap(), each["verdict"].as_str().unwrap());
    status["services"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(", ")
}

fn boot_with_runtimes() -> Guest {
    let machine = Machine { system: System::Containers, options: "-m 768".to_owned(), ..Machine::default() };
    let mut guest =
        Guest::boot_as(machine, Disks::RootAndBlank, 2, &[source("tests/host/services/runtimes.sh")]);
    guest.sh(&format!(
        "{} {BLANK}; echo {BLANK} /mnt ext4 defaults >>/etc/fstab; mount /mnt; dd if=/dev/zero of=/mnt/file bs=1M count=16 conv=fsync; chmod -R a+rwX /mnt",
        mkfs("ext4")
    ));
    // Podman's DHCP proxy ends by itself after a while, which a snapshot would take for our doing.
    guest.sh("systemctl stop netavark-dhcp-proxy");
    guest
}

/// The cgroups have the names that libvirt and Proxmox give theirs.
#[test]
#[ignore = "needs a guest; make test-systemd"]
fn a_guests_settings_follow_its_name_and_nice_keeps_a_command_as_it_is() {
    let (ref mut guest, _turn) = boot_small(Disks::RootAndBlank);
    let start = |number: u32, name: &str| {
        format!(
            r"systemd-run --quiet --scope --slice machine --unit 'machine-qemu\x2d{number}\x2d{name}' sleep infinity &>/dev/null &
        until [[ -e $(echo /sys/fs/cgroup/machine.slice/*{number}*{name}.scope) ]]; do sleep 0.1; done"
        )
    };
    guest.sh(&format!("{}\n{}\nmkdir -p /sys/fs/cgroup/lxc/200/ns", start(1, "db"), start(2, "mail")));
    let nice = guest.run(r#"cd /tmp; isobench nice -- sh -c 'cd /sys/fs/cgroup$(cut -d: -f3 /proc/$$/cgroup); cat io.weight; echo "$1"; exit 7' sh '$HOME'"#);
    assert!(
        nice.0 == 7 && nice.1.contains("iocost is off") && nice.1.ends_with("default 10\n$HOME"),
        "{nice:?}"
    );
    assert_eq!(guest.run("isobench nice -q sh -c 'kill -TERM $$'; echo $?").1.lines().last(), Some("143"));
    guest.fail("isobench nice -- no-such-program", 127, "no such program");

    let before = guest.snapshot_without("machine");
    guest.fail(
        &format!("isobench protect --yes {CAPS} -D {BLANK} --service vm:dbb"),
        1,
        "did you mean 'vm:db'",
    );
    println!("{}", protect(guest, "--service db --background lxc/200"));
    let weights = [
        ("machine.slice/*db.scope", 1000),
        ("machine.slice", 1000),
        ("machine.slice/*mail.scope", 100),
        ("lxc/200", 50),
        ("lxc", 100),
    ];
    await_weights(guest, &weights);
    assert!(protect(guest, "--service vm:db --background cgroup:lxc/200").contains("in force already"));
    guest.sh(&format!("systemctl stop 'machine-*db.scope'; rmdir /sys/fs/cgroup/lxc/200{{/ns,}}; sleep 2; mkdir -p /sys/fs/cgroup/lxc/200/ns\n{}", start(1, "db")));
    await_weights(guest, &weights);
    assert!(guest.sh("isobench status --check").contains("vm:db: cannot tell"));
    let limited = guest.sh(&format!(
        "isobench nice -- sh -c 'cat /sys/fs/cgroup$(cut -d: -f3 /proc/$$/cgroup)/io.max' {BLANK} 2>/dev/null"
    ));
    assert!(limited.contains("wbps=9437184"), "{limited}");
    guest.sh("systemctl stop isobench");
    guest.fail("isobench status --check", 1, "isobench.service does not run");
    guest.sh("isobench protect --again; isobench status --check; isobench restore; test ! -e /run/isobench");
    assert_eq!(guest.snapshot_without("machine"), before);
}

#[test]
#[ignore = "needs a guest; make test-containers"]
fn containers_of_docker_and_podman_are_found_shown_and_followed_by_their_names() {
    let (_turn, guest) = (whole_machine(), &mut boot_with_runtimes());
    let run = |runtime: &str, name: &str, command: &str| {
        let image = if runtime == "podman" { "localhost/base:1" } else { "base" };
        format!(
            "{runtime} run -d --name {name} --network none --stop-timeout 0 --restart always -v /mnt:/data {image} {command}\n"
        )
    };
    guest.sh(&format!(
        "bash runtimes.sh start_docker; bash runtimes.sh start_podman\n{}{}{}",
        run("podman", "web", READS),
        run("podman", "other", "sleep inf"),
        run("docker", "backup", "sleep inf")
    ));
    let (web, other) = (
        "machine.slice/libpod-$(podman ps -q --no-trunc -f name=web).scope",
        "machine.slice/libpod-$(podman ps -q --no-trunc -f name=other).scope",
    );
    let backup = "system.slice/docker-$(docker ps -q --no-trunc -f name=backup).scope";
    let settings = |guest: &mut Guest| {
        let is_process = |line: &String| line.contains(" 0::/");
        guest.snapshot_without("").into_iter().filter(|line| !is_process(line)).collect::<Vec<_>>()
    };
    let before = settings(guest);
    let said = guest.sh(&format!("isobench protect --yes {CAPS} --service web --background backup"));
    println!("{said}");
    assert!(said.contains("web stands for container:web"), "{said}");
    let weights = [(web, 1000), ("machine.slice", 1000), (other, 100), (backup, 50), ("system.slice", 100)];
    await_weights(guest, &weights);
    for command in ["status --check", "top", "metrics"] {
        let shown = guest.sh(&format!("isobench {command}"));
        println!("{}", if command == "metrics" { "" } else { &shown });
        assert!(
            shown.contains("container:web") && (command == "metrics" || !shown.contains(".scope")),
            "{shown}"
        );
    }
    let status = json(guest, &format!("status -D {BLANK}"));
    assert_eq!(verdicts(&status), "container:web protected");
    // The shell that made the filesystem may be listed too, when its metadata is written back.
    let rows = status["disks"][0]["cgroups"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["path"] != "system.slice/agent.service");
    assert_eq!(rows.count(), 1, "{status}");
    guest.sh("isobench restore");
    assert_eq!(settings(guest), before);

    // A neighbour in a container is named by `why`, whose command protects by those names.
    let floods = "sh -c 'for _ in 1 2 3 4; do while :; do dd if=/data/file of=/dev/null iflag=direct bs=1M; done & done; wait'";
    guest.sh(&run("docker", "flood", floods));
    let victim = &json(guest, "why web --seconds 6")["victims"][0];
    assert_eq!(
        (&victim["name"], &victim["culprits"][0]["name"]),
        (&"container:web".into(), &"container:flood".into()),
        "{victim}"
    );
    assert!(
        victim["command"]
            .as_str()
            .unwrap()
            .ends_with("--service 'container:web' --background 'container:flood'"),
        "{victim}"
    );
    guest.sh("docker rm -f flood");

    protect(guest, &format!("--persist --service $(basename {web}) --background container:backup"));
    guest.sh(&format!(
        "podman rm -f web; docker rm -f backup\n{}{}",
        run("podman", "web", READS),
        run("docker", "backup", "sleep inf")
    ));
    await_weights(guest, &weights);
    assert_eq!(verdicts(&json(guest, "status")), "container:web protected");
    // While the service is idle, a sibling that works gains nothing by the slice above them.
    guest.sh(&format!("podman pause web; podman exec -d other {READS}; sleep 10"));
    await_weights(guest, &[("machine.slice", 100)]);
    guest.sh("podman unpause web");
    await_weights(guest, &weights);
    guest.reboot();
    guest.sh("podman start web other");
    await_weights(guest, &weights);
    let unprivileged = guest.sh("setpriv --reuid=65534 isobench protect --again --dry-run");
    assert!(!unprivileged.contains("Nothing runs"), "{unprivileged}");

    let service =
        r#"{"image": "base", "command": "sleep inf", "network_mode": "none", "stop_grace_period": "0s"}"#;
    guest.sh(&format!(
        r#"mkdir /srv/shop; echo '{{"services": {{"db": {service}, "dump": {service}}}}}' >/srv/shop/compose.yaml
        systemd-run --unit stack -p Type=oneshot -p RemainAfterExit=yes --working-directory /srv/shop docker compose up -d"#
    ));
    assert!(
        protect(guest, "--persist --service stack --background compose:shop/dump")
            .contains("stack.service stands for compose:shop")
    );
    let of = |name| format!("system.slice/docker-$(docker ps -q --no-trunc -f name=shop-{name}).scope");
    await_weights(
        guest,
        &[
            (&of("db"), 500),
            (&of("dump"), 50),
            (web, 100),
            (backup, 100),
            ("machine.slice", 100),
            ("system.slice", 100),
        ],
    );
    guest.sh("isobench status --check; isobench restore");
}

#[test]
#[ignore = "needs a guest; make test-containers"]
fn a_users_units_shell_and_commands_get_their_settings() {
    let (_turn, guest) = (whole_machine(), &mut boot_with_runtimes());
    guest.sh(&format!(
        "bash runtimes.sh log_in
        {AS_ANN} systemd-run --user --unit shell --slice session sleep infinity; {AS_ANN} systemd-run --user --unit build sleep infinity"
    ));
    let (before, manager) =
        (guest.snapshot_without(".slice"), "user.slice/user-1000.slice/user@1000.service");
    let (session, app) = (format!("{manager}/session.slice"), format!("{manager}/app.slice"));
    protect(guest, "--service agent");
    let nice = format!(
        r"{AS_ANN} isobench nice -- sh -c 'id -un; sleep 3; cat /sys/fs/cgroup$(cut -d: -f3 /proc/$$/cgroup)/io.weight' /mnt"
    );
    let said = guest.run(&nice).1;
    assert!(said.contains("your session cannot set IO weights") && said.contains("ann\n"), "{said}");

    println!("{}", protect(guest, "--desktop"));
    await_weights(
        guest,
        &[("user.slice", 500), (manager, 500), (&session, 500), (&app, 100), ("system.slice", 50)],
    );
    let lows = guest
        .sh(&format!("cd /sys/fs/cgroup; cat {manager}/memory.low {session}/memory.low {app}/memory.low"));
    let lows: Vec<u64> = lows.lines().map(|line| line.parse().unwrap()).collect();
    assert!(lows[0] == lows[1] && lows[1] > 50 << 20 && lows[2] == 0, "{lows:?}");
    let said = guest.sh(&nice);
    assert!(said.starts_with("ann\ndefault 10"), "{said}");
    guest.sh(&format!("{AS_ANN} systemctl --user daemon-reexec; systemctl daemon-reload"));
    await_weights(guest, &[(&session, 500)]);
    println!("{}", guest.sh("isobench status --check"));

    protect(guest, "--service user:ann/shell --background build");
    await_weights(
        guest,
        &[
            (&format!("{session}/shell.service"), 1000),
            (&session, 1000),
            (&format!("{app}/build.service"), 50),
            (manager, 100),
        ],
    );
    guest.sh("isobench restore");
    assert_eq!(guest.snapshot_without(".slice"), before);
}
