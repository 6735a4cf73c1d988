//! Real services beside real neighbours in a Debian guest, by their own clients' latencies.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use isobench_model::lab_disk::{LabDisk, Preset};

use crate::services::{BLANK, Cell, Row, RunningCell};
use crate::{Bench, RESULT};

const RUNS: usize = 3;
/// A buffered neighbour fills and flushes its dirty pages about five times in this guest meanwhile.
const SECONDS: u32 = 30;
const MIB: f64 = (1 << 20) as f64;
/// The hand-set io.max leaves the neighbour as much as `protect` does, to within this share.
const MATCH: f64 = 0.1;
const MATCHING_TRIES: u32 = 3;
/// The kernel refuses a limit near zero, which a direction that the neighbour does not use would get.
const LEAST_LIMIT: f64 = 65536.0;

type Figure = fn(&Row) -> f64;
type RowOf = fn(&Run) -> Row;

#[derive(Clone, Copy, Debug)]
struct Run {
    alone: Row,
    unprotected: Row,
    io_max: Row,
    protect: Row,
    /// Requests a second, with nothing set and with `protect`.
    peaks: [f64; 2],
}

/// `names` is the service, the neighbour, the filesystem and the stack.
pub fn cell(bench: &mut Bench, names: [&'static str; 4], preset: Option<Preset>) -> Result<()> {
    let [service, neighbour, filesystem, stack] = names;
    let disk = preset.map_or(LabDisk::default(), LabDisk::from);
    let name = format!("{service}, {neighbour}, {filesystem}, {stack}, {disk}");
    let result = preset.map(|preset| tuned(bench, preset)).transpose()?;
    let mut cell = Cell { service, neighbour, filesystem, stack, disk }.boot(result.as_slice());
    // The result is of the lab's virtio disk, and the guest has that same disk behind NVMe.
    let source = result.map_or(cell.caps(), |_| format!("-r {RESULT} --allow-emulated --force"));
    let neighbour_alone: f64 = cell.neighbour_alone(SECONDS).iter().sum();
    let mut slack = 1.0;
    let runs: Vec<Run> = (0..RUNS)
        .map(|_| run(&mut cell, &source, neighbour != "leak", &mut slack))
        .inspect(|run| eprintln!("{name}: {run:.0?}"))
        .collect();
    print_table(&name, &runs, neighbour_alone);

    let median = |figure: &dyn Fn(&Run) -> f64| {
        let [low, median, high] = spread(&runs, figure);
        (median, format!("({low:.2} to {high:.2})"))
    };
    let kinds: [(&str, Figure); 2] = [("read", |row| row.reads.p99), ("commit", |row| row.commits.p99)];
    let is_headline = (service, neighbour) == ("mariadb", "tar");
    for (kind, p99) in kinds {
        let mut at_most = |other: &str, row: fn(&Run) -> &Row, limit| {
            let (value, range) = median(&|run| p99(&run.protect) / p99(row(run)));
            bench.at_most(&format!("  {kind} p99 over {other} {range}"), value, limit);
        };
        if neighbour == "leak" {
            at_most("unprotected", |run| &run.unprotected, 0.1);
        } else {
            at_most(
                "alone",
                |run| &run.alone,
                if is_headline && (kind, filesystem) == ("commit", "ext4") { 5.0 } else { 3.0 },
            );
            at_most("io.max", |run| &run.io_max, 1.0);
        }
    }
    if is_headline {
        let (kept, range) = median(&|run| run.protect.moved.iter().sum::<f64>() / neighbour_alone);
        bench.at_least(&format!("  the backup keeps {range}"), kept, 0.6);
        let (kept, range) = median(&|run| run.peaks[1] / run.peaks[0]);
        bench.at_least(&format!("  the service's peak keeps {range}"), kept, 0.85);
    }
    Ok(())
}

fn tuned(bench: &Bench, preset: Preset) -> Result<PathBuf> {
    let dir = bench.fresh_dir(&format!("services-{}", preset.name()))?;
    let status = Bench::run_in(&dir, &format!("--lab-disk {} tune --quick", preset.name()))?;
    ensure!(status.success(), "tune failed; see {}", dir.join("log").display());
    Ok(dir.join(RESULT))
}

/// A neighbour that reads and writes in turns gets less than the sum of its limits, so those are `slack` times its rates.
/// A leak's swapping ignores io.max, so no slack matches it.
fn run(cell: &mut RunningCell, source: &str, can_match: bool, slack: &mut f64) -> Run {
    let (alone, own_peak, unprotected) = (cell.row(SECONDS, false), cell.peak(), cell.row(SECONDS, true));
    cell.protect(source);
    let (protect, protected_peak) = (cell.row(SECONDS, true), cell.peak());
    cell.guest.sh("isobench restore");
    let mut tries = 0;
    let io_max = loop {
        let [rbps, wbps] = protect.moved.map(|rate| (*slack * rate).max(LEAST_LIMIT).round());
        cell.guest.sh(&format!(
            "systemctl set-property --runtime backup 'IOReadBandwidthMax={BLANK} {rbps}' 'IOWriteBandwidthMax={BLANK} {wbps}'"
        ));
        let row = cell.row(SECONDS, true);
        let ratio = protect.moved.iter().sum::<f64>() / row.moved.iter().sum::<f64>();
        tries += 1;
        if !can_match || (ratio - 1.0).abs() < MATCH || tries == MATCHING_TRIES {
            break row;
        }
        *slack *= ratio;
    };
    cell.guest.sh("systemctl set-property --runtime backup IOReadBandwidthMax= IOWriteBandwidthMax=");
    Run { alone, unprotected, io_max, protect, peaks: [own_peak, protected_peak] }
}

/// The lowest, the median and the highest.
fn spread(runs: &[Run], figure: &dyn Fn(&Run) -> f64) -> [f64; 3] {
    let mut values: Vec<f64> = runs.iter().map(figure).collect();
    values.sort_by(f64::total_cmp);
    [0, values.len() / 2, values.len() - 1].map(|index| values[index])
}

fn print_table(name: &str, runs: &[Run], neighbour_alone: f64) {
    println!(
        "\n{name}: emulated, medians of {RUNS} runs with their ranges. Alone, the neighbour moves {:.1} MiB/s.",
        neighbour_alone / MIB
    );
    println!(
        "| | Read p50, ms | p99 | Worst second | Commit p50, ms | p99 | Worst second | Neighbour, MiB/s | Peak, requests/s |"
    );
    let show = |figure: &dyn Fn(&Run) -> f64| {
        let [low, median, high] = spread(runs, figure);
        let decimals = usize::from(median < 20.0);
        format!("{median:.decimals$} ({low:.decimals$} to {high:.decimals$})")
    };
    // An io.max on the neighbour does not touch the service's peak.
    let rows: [(&str, RowOf, usize); 4] = [
        ("Alone", |run| run.alone, 0),
        ("Unprotected", |run| run.unprotected, 0),
        ("io.max", |run| run.io_max, 0),
        ("protect", |run| run.protect, 1),
    ];
    for (name, row, peak) in rows {
        let figures = |Row { reads, commits, moved }: Row| {
            let neighbour = moved.iter().sum::<f64>() / MIB;
            [
                reads.p50,
                reads.p99,
                reads.worst_second,
                commits.p50,
                commits.p99,
                commits.worst_second,
                neighbour,
            ]
        };
        let cells: Vec<String> = (0..7).map(|column| show(&|run| figures(row(run))[column])).collect();
        println!("| {name} | {} | {} |", cells.join(" | "), show(&|run| run.peaks[peak]));
    }
}
