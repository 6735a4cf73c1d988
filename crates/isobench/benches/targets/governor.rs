//! How soon the governor has a neighbour in hand, how it follows a disk and an hour of changes, and what it costs.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use isobench_model::lab_disk::LabDisk;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::Bench;
use crate::services::{Cell, RunningCell};

#[allow(clippy::unwrap_used, reason = "it is the tests' code")]
#[path = "../../../daemon/tests/made_up/mod.rs"]
mod made_up;

const RUNS: usize = 3;
const KINDS: [&str; 4] = ["tar", "reader", "scan", "writer"];
/// A neighbour is in hand from the first of this many seconds in a row whose p99 is within three times that alone.
const STEADY: usize = 3;

fn boot() -> RunningCell {
    let cell = Cell {
        service: "mariadb",
        neighbour: "tar",
        filesystem: "ext4",
        stack: "bare",
        runtime: "units",
        disk: LabDisk::default(),
    };
    let mut cell = cell.boot(&[]);
    cell.guest.sh("bash governor.sh set_up");
    cell
}

/// The lines of `governor.sh timeline`.
struct Timeline(String);

impl Timeline {
    fn start(cell: &mut RunningCell, seconds: u32) {
        rustix::fs::sync();
        cell.guest.sh(&format!(
            "systemd-run --quiet --unit=timeline --slice=client.slice -p StandardOutput=truncate:/run/timeline bash /root/governor.sh timeline {seconds}"
        ));
    }

    fn end(cell: &mut RunningCell) -> Self {
        Self(cell.guest.sh("while systemctl --quiet is-active timeline; do sleep 1; done; bash governor.sh beside none; cat /run/timeline"))
    }

    fn lines<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (f64, &'a str)> {
        self.0.lines().filter_map(move |line| {
            let (time, rest) = line.split_once(' ')?;
            Some((time.parse().ok()?, rest.strip_prefix(kind)?.trim()))
        })
    }

    fn rows(&self, kind: &str) -> Vec<(f64, Vec<f64>)> {
        self.lines(kind)
            .map(|(time, rest)| (time, rest.split(' ').filter_map(|word| word.parse().ok()).collect()))
            .collect()
    }

    /// The end of the last second that had no IO of the neighbour's. Its program takes a while to start.
    fn onset(&self) -> Option<f64> {
        self.rows("disk").iter().take_while(|(_, values)| values[2] == 0.0).last().map(|(time, _)| *time)
    }

    /// The seconds from `from` to the end of the last slow second before a steady stretch. The first slow one may come up to five seconds late.
    fn in_hand(&self, from: f64, limit: f64) -> f64 {
        // A second in which no request ended shows a p99 of 0.
        let seconds: Vec<(f64, bool)> = self
            .rows("p99")
            .iter()
            .filter(|(time, _)| *time > from)
            .map(|(time, p99)| (*time, p99[0] > limit || p99[0] == 0.0))
            .collect();
        let Some(first) = seconds.iter().take(5).position(|(_, is_slow)| *is_slow) else { return 0.0 };
        let steady =
            seconds[first..].windows(STEADY + 1).find(|next| next[1..].iter().all(|(_, is_slow)| !is_slow));
        steady.map_or(f64::INFINITY, |next| next[0].0 - from)
    }

    /// The disk's IOs a second between two times.
    fn iops(&self, from: f64, to: f64) -> Option<f64> {
        let rows: Vec<_> =
            self.rows("disk").into_iter().filter(|(time, _)| (from..to).contains(time)).collect();
        let (first, last) = rows.first().zip(rows.last())?;
        Some((last.1[0] - first.1[0]) / (last.0 - first.0))
    }
}

fn median(mut values: Vec<f64>) -> (f64, String) {
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2], format!("({:.2} to {:.2})", values[0], values[values.len() - 1]))
}

fn limit(cell: &mut RunningCell) -> f64 {
    3.0 * cell.row(30, false).reads.p99
}

fn time_to_hand(cell: &mut RunningCell, kind: &str, limit: f64) -> Result<f64> {
    Timeline::start(cell, 26);
    cell.guest.sh(&format!("sleep 4; bash governor.sh beside {kind}"));
    let timeline = Timeline::end(cell);
    eprintln!("{kind}: {:.0?}", timeline.rows("p99").iter().map(|(_, p99)| p99[0]).collect::<Vec<_>>());
    Ok(timeline.in_hand(timeline.onset().context("the service reported nothing")?, limit))
}

pub fn onset(bench: &mut Bench) -> Result<()> {
    let mut cell = boot();
    let (limit, mut times) = (limit(&mut cell), [const { Vec::new() }; 4]);
    for _ in 0..RUNS {
        cell.protect("--adapt --persist");
        for (kind, times) in ["tar", "reader"].into_iter().zip(&mut times) {
            times.push(time_to_hand(&mut cell, kind, limit)?);
        }
        eprintln!("{}", cell.guest.sh("journalctl -b -u isobench -o short-monotonic"));
        cell.guest.reboot();
        cell.guest.sh("bash cell.sh start");
        for (kind, times) in ["tar", "reader"].into_iter().zip(&mut times[2..]) {
            cell.guest.sh(r#"until grep -q '"mode":"open"' /run/isobench/governor.json; do sleep 1; done"#);
            times.push(time_to_hand(&mut cell, kind, limit)?);
        }
        eprintln!("{}", cell.guest.sh("journalctl -b -u isobench -o short-monotonic; isobench restore"));
    }
    let names = [
        ("a new tar", 10.0),
        ("a new reader", 10.0),
        ("tar after a reboot", 2.0),
        ("the reader after a reboot", 2.0),
    ];
    for ((name, most), (value, range)) in names.into_iter().zip(times.map(median)) {
        bench.at_most(&format!("governor: emulated, seconds until {name} is in hand {range}"), value, most);
    }
    Ok(())
}

pub fn changing_disk(bench: &mut Bench) -> Result<()> {
    let (mut cell, whole) = (boot(), LabDisk::default());
    let half = LabDisk { iops: whole.iops / 2, bps: whole.bps.scaled(0.5), ..whole };
    // The service is slower on half a disk even with no neighbour, so its p99 is judged against both.
    cell.guest.set_caps(half);
    let half_limit = limit(&mut cell);
    cell.guest.set_caps(whole);
    let (limit, [mut in_hand, mut by_half, mut in_use]) = (limit(&mut cell), [const { Vec::new() }; 3]);
    for _ in 0..RUNS {
        cell.protect("--adapt");
        Timeline::start(&mut cell, 205);
        let dropped: f64 =
            cell.guest.sh("bash governor.sh beside reader; sleep 40; echo $EPOCHREALTIME").parse()?;
        cell.guest.set_caps(half);
        let recovered: f64 = cell.guest.sh("sleep 40; echo $EPOCHREALTIME").parse()?;
        cell.guest.set_caps(whole);
        let timeline = Timeline::end(&mut cell);
        in_hand.push(timeline.in_hand(dropped, limit));
        by_half.push(timeline.in_hand(dropped, half_limit));
        in_use.push(
            timeline.iops(recovered + 110.0, recovered + 120.0).context("no readings")?
                / f64::from(whole.iops),
        );
        eprintln!("{:.0?}", timeline.rows("p99").iter().map(|(_, p99)| p99[0]).collect::<Vec<_>>());
        eprintln!("{}", cell.guest.sh("journalctl -I -u isobench -o short-monotonic; isobench restore"));
    }
    let [(seconds, range), (sooner, spread), (share, shares)] = [in_hand, by_half, in_use].map(median);
    println!(
        "governor: emulated, in hand means {limit:.0} ms. Three times the p99 alone on half of the disk is {half_limit:.0} ms, which took {sooner:.1} s {spread}."
    );
    bench.at_most(
        &format!("governor: emulated, seconds until a halved disk is in hand {range}"),
        seconds,
        15.0,
    );
    bench.at_least(
        &format!("governor: emulated, share in use two minutes after it recovers {shares}"),
        share,
        0.85,
    );
    Ok(())
}

pub fn hour(bench: &mut Bench) -> Result<()> {
    const HOUR: u32 = 3600;
    let (mut cell, mut random) = (boot(), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1));
    let limit = limit(&mut cell);
    cell.protect("--adapt");
    let (mut reports, mut seconds) = (Vec::new(), Vec::new());
    // The guest keeps the timeline in memory, so it is fetched in parts.
    for _ in 0..6 {
        Timeline::start(&mut cell, HOUR / 6);
        let start = Instant::now();
        while let Some(left) = u64::from(HOUR / 6).checked_sub(start.elapsed().as_secs() + 1) {
            let kind = KINDS.choose(&mut random).filter(|_| random.random_bool(0.8)).unwrap_or(&"none");
            cell.guest.sh(&format!(
                "bash governor.sh beside {kind}; sleep {}",
                random.random_range(5..60).min(left)
            ));
        }
        let timeline = Timeline::end(&mut cell);
        reports.extend(
            timeline.lines("report").filter_map(|(_, text)| serde_json::from_str::<Value>(text).ok()),
        );
        seconds.extend(timeline.rows("p99").iter().map(|(_, p99)| p99[0]));
    }
    eprintln!("{}", cell.guest.sh("journalctl -u isobench -o short-monotonic; isobench status"));
    let over_floor = |report: &Value| {
        let (model, floor) = (&report["disks"][0]["limits"]["model"], &report["disks"][0]["floor"]);
        let pairs = [
            ("rrandiops", "read_iops"),
            ("rbps", "read_bps"),
            ("wrandiops", "write_iops"),
            ("wbps", "write_bps"),
        ];
        pairs
            .into_iter()
            .filter_map(|(allowed, least)| Some(model[allowed].as_f64()? / floor[least].as_f64()?))
            .fold(f64::INFINITY, f64::min)
    };
    let (last, slow) = (
        &reports.last().context("no report")?["disks"][0],
        seconds.iter().filter(|p99| **p99 > limit).count(),
    );
    let stalls: Vec<_> = seconds.iter().enumerate().filter(|(_, p99)| **p99 > 1000.0).collect();
    println!(
        "governor: emulated, {slow} of {} seconds had a p99 over {limit:.0} ms, and these over 1 s: {stalls:.0?}. It made {} writes.",
        seconds.len(),
        last["writes"]
    );
    bench.at_least(
        "governor: emulated, the lowest rate over its floor",
        reports.iter().map(over_floor).fold(f64::INFINITY, f64::min),
        1.0,
    );
    bench.at_most(
        "governor: emulated, the longest write, s",
        last["longest_write"].as_f64().context("no figure")?,
        1.0,
    );
    Ok(())
}

/// The daemon runs on a made-up machine with eight disks, since real ones need root. Their counters grow as under a light load.
pub fn cost(bench: &mut Bench) -> Result<()> {
    const DISKS: u32 = 8;
    let machine = made_up::MadeUp::at(bench.fresh_dir("governor")?, DISKS);
    let daemon = crate::why::start(&[isobench_deploy::daemon::SERVE, &machine.0.to_string_lossy()])?;
    let (percent, mib) = thread::scope(|scope| {
        let measuring = scope.spawn(|| crate::why::cost_after(Duration::from_secs(60), daemon));
        for count in (1..).take_while(|_| !measuring.is_finished()) {
            let stat = format!("{0} 0 {1} {0} {0} 0 {1} {0} 0 {0} {0}", 10 * count, 80 * count);
            (0..DISKS).for_each(|disk| machine.write(&format!("sys/block/sd{disk}/stat"), &stat));
            thread::sleep(Duration::from_millis(100));
        }
        measuring.join().ok().context("the measurement failed")?
    })?;
    let report: Value = serde_json::from_str(&machine.read("run/isobench/governor.json"))?;
    ensure!(report["disks"][7]["state"] == "running" && report["disks"][7]["error"].is_null(), "{report}");
    bench.at_most("governor: eight made-up disks, % of a core", percent, 1.0);
    bench.at_most("governor: eight made-up disks, MiB", mib, 16.0);
    Ok(())
}

/// The daemon follows 500 background containers of a made-up Docker, of which five are made again each second.
pub fn following_cost(bench: &mut Bench) -> Result<()> {
    const CONTAINERS: u32 = 500;
    let machine = made_up::MadeUp::at(bench.fresh_dir("following")?, 1);
    let mut stored: Value = serde_json::from_str(&machine.read(made_up::STORED))?;
    let protection = &mut stored["now"]["protection"];
    protection["request"]["background"] = json!(["container:job-*"]);
    protection["units"] = json!([{"path": "container:job-*", "weights": {"io": 50, "cpu": 10}, "limits": [], "is_killable": false}]);
    machine.write(made_up::STORED, &stored.to_string());
    let cgroup = |number: u32| format!("sys/fs/cgroup/system.slice/docker-{number:064x}.scope");
    let start = |number: u32| {
        let config =
            json!({"Name": format!("/job-{number}"), "Config": {"Labels": {}, "Env": vec!["A=b"; 500]}});
        machine
            .write(&format!("var/lib/docker/containers/{number:064x}/config.v2.json"), &config.to_string());
        // A plain file keeps only the last line that is written to it, so this one has the disk's line already.
        for (file, text) in [
            ("io.weight", "default 50\n8:0 50"),
            ("cpu.weight", "100"),
            ("io.max", ""),
            ("io.stat", "8:0 rios=1"),
        ] {
            machine.write(&format!("{}/{file}", cgroup(number)), text);
        }
    };
    (0..CONTAINERS).for_each(start);
    let daemon = crate::why::start(&[isobench_deploy::daemon::SERVE, &machine.0.to_string_lossy()])?;
    let mut oldest = 0;
    let (percent, mib) = thread::scope(|scope| {
        let measuring = scope.spawn(|| crate::why::cost_after(Duration::from_secs(60), daemon));
        while !measuring.is_finished() {
            std::fs::remove_dir_all(machine.0.join(cgroup(oldest)))?;
            start(oldest + CONTAINERS);
            oldest += 1;
            thread::sleep(Duration::from_millis(200));
        }
        measuring.join().ok().context("the measurement failed")?
    })?;
    ensure!(
        machine.read(&format!("{}/cpu.weight", cgroup(oldest + CONTAINERS - 25))) == "10",
        "a container was not followed"
    );
    bench.at_most("containers: 500 made-up ones that come and go, % of a core", percent, 2.0);
    bench.at_most("containers: 500 made-up ones that come and go, MiB", mib, 24.0);
    Ok(())
}
