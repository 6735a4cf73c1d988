//! `try --live` on MariaDB beside `tar`, against the p99 that sysbench itself reports.

use std::time::Instant;

use anyhow::{Context, Result};
use isobench_model::lab_disk::LabDisk;
use serde_json::Value;

use crate::Bench;
use crate::guest::Guest;
use crate::services::Cell;

/// With this many threads, no request waits in sysbench's queue, whose time the log lacks.
const SYSBENCH: &str = "sysbench /root/logged.lua --threads=32 --rate=40 --percentile=99 --mysql-socket=/run/mysqld/mysqld.sock --mysql-user=root";
/// The trial's turns add up to this on each side.
const SECONDS: u32 = 120;

pub fn against_sysbench(bench: &mut Bench) -> Result<()> {
    let cell = Cell {
        service: "mariadb",
        neighbour: "tar",
        filesystem: "ext4",
        stack: "bare",
        runtime: "units",
        disk: LabDisk::default(),
    };
    let guest = &mut cell.boot(&[]).guest;
    let process = "systemctl show -P MainPID mariadb";
    let before = guest.sh(process);
    guest.sh("touch /run/latencies; systemctl start backup; sleep 20");
    let off = own_p99(guest)?;

    guest.sh(&format!("systemd-run --unit load --slice client {SYSBENCH} --time=0 run"));
    let start = Instant::now();
    guest.start("--json --yes try --live --service mariadb --background backup --log /run/latencies --keep");
    let (_, log) = guest.await_end();
    let minutes = start.elapsed().as_secs_f64() / 60.0;
    println!("{log}");
    let outcome: Value = serde_json::from_str(&log[log.find("\n{").context("try printed no outcome")?..])?;
    guest.sh("systemctl stop load");
    let on = own_p99(guest)?;

    for (side, own) in [("off", off), ("on", on)] {
        let p99 = 1e3 * outcome[side]["p99"].as_f64().context("try printed no p99")?;
        bench.within(
            &format!("try --live, {side}: {p99:.1} ms over sysbench's {own:.1}"),
            p99 / own,
            0.8,
            1.2,
        );
    }
    bench.at_most("try --live: minutes", minutes, 10.0);
    bench.at_most("try --live: restarts", f64::from(guest.sh(process) != before), 0.0);
    Ok(())
}

/// Milliseconds.
fn own_p99(guest: &mut Guest) -> Result<f64> {
    let report =
        guest.sh(&format!("systemd-run --quiet --scope --slice client {SYSBENCH} --time={SECONDS} run"));
    let line = report.lines().find_map(|line| line.trim().strip_prefix("99th percentile:"));
    Ok(line.with_context(|| format!("sysbench printed no p99: {report}"))?.trim().parse()?)
}
