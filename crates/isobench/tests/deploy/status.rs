use std::fs;

use isobench_status::{Activity, Snapshot};
use serde_json::{Value, json};

use crate::common::machine::{BACKUP, DB, MODEL, Machine, QOS};
use crate::common::terminal::Terminal;
use crate::with_machine;

const STATUS: &str = "status --root m --database site.hwdb";

#[test]
fn a_sound_machine_shows_its_parameters_and_each_busy_cgroup() {
    let (scratch, machine) = with_machine();
    machine
        .write(
            "run/udev/data/b259:0",
            &format!("E:IOCOST_SOLUTIONS=naive\nE:IOCOST_MODEL_NAIVE={MODEL}\nE:IOCOST_QOS_NAIVE={QOS}"),
        )
        .unwrap();
    let text = scratch.succeed(&format!("{STATUS} --check")).stdout;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "vrate of 100%",
        "the naive solution of systemd's hwdb",
        MODEL,
        "a period of 18 ms",
        "Busy 80%",
        "system.slice/ * db.service 500 91% 60% 6% 0% 6% 60 240K 0",
        "db.service: protected Why: it is favoured by iocost on nvme0n1",
    ] {
        assert!(words.contains(part), "{part}\n{text}");
    }
    assert!(text.lines().all(|line| line.len() <= 80) && !text.contains("user.slice"), "{text}");
    scratch.fail("status --root m/sys", 1, "has no sys folder");
}

#[test]
fn each_planted_mistake_is_found_alone() {
    type Plant = fn(&Machine) -> std::io::Result<()>;
    let plants: [(&str, Plant); 14] = [
        ("unreadable", |machine| machine.write("var/lib/isobench/undo-apply.json", "{")),
        ("unreadable", |machine| machine.write("var/lib/isobench/deployment.json", "{")),
        ("controller-off", |machine| machine.set("cgroup.subtree_control", "cpu memory")),
        ("equal-weights", |machine| [DB, BACKUP].iter().try_for_each(|unit| machine.cgroup(unit, 500, 0, 1))),
        ("equal-weights", |machine| machine.cgroup("user.slice/job.scope", 50, 0, 1)),
        ("weight-drifted", |machine| {
            machine.write("etc/systemd/system/backup.service.d/90-isobench.conf", "IOWeight=10\nCPUWeight=10")
        }),
        ("capped-memory-low", |machine| machine.set("system.slice/memory.low", "4096")),
        ("bfq", |machine| machine.write("sys/block/nvme0n1/queue/scheduler", "none [bfq]")),
        ("iocost-off", |machine| machine.set("io.cost.qos", "")),
        ("drifted", |machine| {
            machine.write("run/udev/data/b259:0", "E:ISOBENCH_IOCOST=ctrl=auto;enable=1 ctrl=auto")
        }),
        ("far-from-database", |machine| machine.set("io.cost.model", &format!("259:0 ctrl=user {MODEL}0"))),
        ("far-from-database", |machine| {
            machine.set("io.stat", "259:0 cost.vrate=40.00")?;
            machine.set("io.cost.qos", "259:0 enable=1 ctrl=user min=10 max=40")
        }),
        ("vrate-out-of-bounds", |machine| machine.set("io.stat", "259:0 cost.vrate=300.00")),
        ("no-iocost", |machine| fs::remove_file(machine.0.join("sys/fs/cgroup/io.cost.qos"))),
    ];
    for (kind, plant) in plants {
        let (scratch, machine) = with_machine();
        plant(&machine).unwrap();
        let found = scratch.json(STATUS)["mistakes"].take();
        assert_eq!(
            found.as_array().unwrap().iter().map(|each| &each["kind"]).collect::<Vec<_>>(),
            [kind],
            "{found}"
        );
        scratch.fail(&format!("{STATUS} --check"), 1, "1 mistake");
    }
}

#[test]
fn a_cgroup_that_vanishes_or_is_made_again_gives_no_false_rate() {
    let (scratch, machine) = with_machine();
    ["gone", "again", "reset"].iter().for_each(|name| machine.cgroup(name, 100, 0, 500).unwrap());
    let earlier = Snapshot::take(&machine.0);
    // Kept elsewhere, so that its inode is not used again. The kernel's never are.
    for name in ["gone", "again"] {
        fs::rename(machine.0.join("sys/fs/cgroup").join(name), scratch.path(name)).unwrap();
    }
    for (path, ios) in [("again", 900_000), ("new", 900_000), ("reset", 3), (BACKUP, 3100)] {
        machine.cgroup(path, 50, 0, ios).unwrap();
    }
    let activity = Activity::between(&earlier, &Snapshot::take(&machine.0));
    let ios = |row: &isobench_status::CgroupActivity| {
        (row.path.clone(), (row.iops.unwrap() * activity.seconds.unwrap().0).round())
    };
    assert_eq!(
        activity.disks[0].cgroups.iter().map(ios).collect::<Vec<_>>(),
        [(BACKUP.to_owned(), 100.0), (DB.to_owned(), 0.0)]
    );
}

#[test]
fn a_protected_cgroup_that_waits_on_an_idle_disk_is_pointed_out() {
    let (scratch, machine) = with_machine();
    let verdict = || -> Value { scratch.json("top --root m")["disks"][0]["over_throttled"].take() };
    machine.cgroup(DB, 500, 0, 60_000).unwrap();
    assert_eq!(verdict(), json!(false));
    machine.write("sys/block/nvme0n1/stat", "9000 0 72000 7000 1000 0 8000 1000 0 90000 8000").unwrap();
    assert_eq!(verdict(), json!(true));

    machine.cgroup(DB, 500, 0, 6_000_000).unwrap();
    let cgroups = scratch.json("top --root m")["disks"][0]["cgroups"].take();
    assert!(cgroups.as_array().unwrap().iter().any(|cgroup| cgroup["wait"] == 1.0), "{cgroups}");
}

#[test]
#[ignore = "needs tmux"]
fn top_sorts_scrolls_and_always_gives_the_terminal_back() {
    let (scratch, machine) = with_machine();
    (0..30).for_each(|place| {
        machine.cgroup(&format!("user.slice/{place:02}\x1b[2J"), 101 + place, 0, 1).unwrap()
    });
    let terminal = Terminal::open(&scratch);
    let first_row = |name: &str| {
        terminal.await_screen(|screen| screen.lines().nth(6).is_some_and(|row| row.contains(name)))
    };
    let start = || {
        terminal.enter(
            "clear; sh -c 'echo $$ >pid; exec \"$PROGRAM\" top --root m --sort weight --interval 0.2'",
        );
        first_row("db.service")
    };
    let given_back = || terminal.await_screen(|_| terminal.is_given_back());
    let screen = start();
    assert!(
        screen.contains("1-17 of 31") && screen.contains(r"29\u{1b}[2J") && screen.lines().count() == 24,
        "{screen}"
    );
    for (key, name) in [("Down", "/29"), ("Left", "db.service"), ("r", "/29")] {
        terminal.press(key);
        first_row(name);
    }
    terminal.resize(30, 4);
    terminal.resize(80, 24);
    terminal.press("C-z");
    given_back();
    terminal.enter("fg");
    terminal.await_all(&["sort (cgroup, reversed)", "CGROUP"]);
    terminal.press("q");
    given_back();

    start();
    let pid = String::from_utf8(scratch.bytes("pid")).unwrap().trim().parse().unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(pid).unwrap(),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    given_back();
    terminal.enter("stty -a | grep -o ' icanon' | tr a-z A-Z");
    terminal.await_all(&["ICANON"]);
}

#[test]
fn a_set_up_outlasts_a_boot_only_if_its_weights_and_its_parameters_do() {
    let boot_line = |folder: &str, is_exported: bool| {
        let (scratch, machine) = with_machine();
        let drop_in = "# Written by `isobench protect -o`.\n[Service]\nIOWeight=500\nCPUWeight=100";
        machine.write(&format!("{folder}/systemd/system/db.service.d/90-isobench.conf"), drop_in).unwrap();
        if is_exported {
            let rule = format!("E:ISOBENCH_IOCOST=ctrl=user {MODEL};enable=1 ctrl=user {QOS}");
            machine.write("run/udev/data/b259:0", &rule).unwrap();
        } else {
            scratch.write("p.txt", format!("{MODEL}\n{QOS}"));
            let params = &scratch.json("summary p.txt")["parameters"][0]["solutions"];
            let params = params.as_object().unwrap().values().next().unwrap();
            let disks = json!([{
                "disk": {"here": {"identity": {"attribute": "wwid", "value": "eui.1"}, "number": [259, 0]}},
                "control": {"iocost": params}, "source": {"solution": "", "text": "a file"},
                "lifetime": "this-boot",
            }]);
            let [now, at_boot] =
                [disks, json!([])].map(|disks| json!({"disks": disks, "weighs_pods": false}));
            let stored = json!({"format_version": 1, "boot_id": "first", "now": now, "at_boot": at_boot});
            machine.write("var/lib/isobench/deployment.json", &stored.to_string()).unwrap();
            machine.write("proc/sys/kernel/random/boot_id", "first").unwrap();
        }
        scratch.succeed("status --root m --check").stdout
    };
    for (folder, is_exported, words) in [
        ("etc", true, "returns at each boot"),
        ("run", true, "lasts until the next boot"),
        ("etc", false, "lasts until the next boot"),
    ] {
        let text = boot_line(folder, is_exported);
        assert!(text.contains(words), "{folder} {is_exported}\n{text}");
    }
}
