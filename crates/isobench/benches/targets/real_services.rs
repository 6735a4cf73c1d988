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

/// With this variable set, the unprotected row and that of io.max are left out, which halves the time.
const NO_BASELINES: &str = "NO_BASELINES";

type Figure = fn(&Row) -> f64;
type RowOf = fn(&Run) -> Option<Row>;

#[derive(Clone, Copy, Debug)]
struct Run {
    alone: Row,
    unprotected: Option<Row>,
    io_max: Option<Row>,
    protect: Row,
    /// The governor's second row beside this neighbour. It began the first with no parameters.
    adapt: Row,
    /// Requests a second, with nothing set, with `protect` and with the governor.
    peaks: [f64; 3],
}

/// `names` is the service, the neighbour, the filesystem, and the stack or else the runtime.
pub fn cell(bench: &mut Bench, names: [&'static str; 4], preset: Option<Preset>) -> Result<()> {
    let [service, neighbour, filesystem, stack] = names;
    let (stack, runtime) =
        if ["docker", "pods", "nice"].contains(&stack) { ("bare", stack) } else { (stack, "units") };
    let disk = preset.map_or(LabDisk::default(), LabDisk::from);
    let name = format!("{service}, {neighbour}, {filesystem}, {stack}, {runtime}, {disk}");
    let result = preset.map(|preset| tuned(bench, preset)).transpose()?;
    let mut cell = Cell { service, neighbour, filesystem, stack, runtime, disk }.boot(result.as_slice());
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
    let is_headline = (service, neighbour, runtime) == ("mariadb", "tar", "units");
    for (kind, p99) in kinds {
        let mut at_most = |other: &str, row: RowOf, limit| {
            let (value, range) =
                median(&|run| row(run).map_or(f64::NAN, |row| p99(&run.protect) / p99(&row)));
            if !value.is_nan() {
                bench.at_most(&format!("  {kind} p99 over {other} {range}"), value, limit);
            }
        };
        if neighbour == "leak" {
            at_most("unprotected", |run| run.unprotected, 0.1);
        } else {
            at_most(
                "alone",
                |run| Some(run.alone),
                if is_headline && (kind, filesystem) == ("commit", "ext4") { 5.0 } else { 3.0 },
            );
            at_most("io.max", |run| run.io_max, 1.0);
        }
        let (fixed, _) = median(&|run| p99(&run.protect) / p99(&run.alone));
        let (value, range) = median(&|run| p99(&run.adapt) / p99(&run.alone));
        bench.at_most(&format!("  the governor's {kind} p99 over alone {range}"), value, fixed.max(3.0));
    }
    let (kept, range) =
        median(&|run| run.adapt.moved.iter().sum::<f64>() / run.protect.moved.iter().sum::<f64>());
    bench.at_least(&format!("  the neighbour under the governor, over the fixed set-up {range}"), kept, 1.0);
    let (kept, range) = median(&|run| run.peaks[2] / run.peaks[0]);
    bench.at_least(&format!("  the service's peak under the governor keeps {range}"), kept, 0.95);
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

fn run(cell: &mut RunningCell, source: &str, can_match: bool, slack: &mut f64) -> Run {
    let has_baselines = std::env::var_os(NO_BASELINES).is_none();
    let (alone, own_peak, unprotected) =
        (cell.row(SECONDS, false), cell.peak(), has_baselines.then(|| cell.row(SECONDS, true)));
    cell.protect(source);
    let (protect, protected_peak) = (cell.row(SECONDS, true), cell.peak());
    cell.guest.sh("isobench restore");

    cell.protect("--adapt");
    let (first, adapt) = (cell.row(SECONDS, true), cell.row(SECONDS, true));
    eprintln!("the governor's first row: {first:.0?}");
    cell.guest.sh("sleep 30");
    let peaks = [own_peak, protected_peak, cell.peak()];
    eprintln!("{}", cell.guest.sh("journalctl -I -u isobench -o short-monotonic; isobench protect --learned || true; isobench restore"));
    let io_max = (has_baselines && cell.cell.runtime == "units")
        .then(|| matching_io_max(cell, &protect, can_match, slack));
    Run { alone, unprotected, io_max, protect, adapt, peaks }
}

/// A neighbour that reads and writes in turns gets less than the sum of its limits, so those are `slack` times its rates.
/// A leak's swapping ignores io.max, so no slack matches it.
fn matching_io_max(cell: &mut RunningCell, protect: &Row, can_match: bool, slack: &mut f64) -> Row {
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
    io_max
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
    let rows: [(&str, RowOf, usize); 5] = [
        ("Alone", |run| Some(run.alone), 0),
        ("Unprotected", |run| run.unprotected, 0),
        ("io.max", |run| run.io_max, 0),
        ("protect", |run| Some(run.protect), 1),
        ("protect --adapt", |run| Some(run.adapt), 2),
    ];
    for (name, row, peak) in rows.into_iter().filter(|(_, row, _)| row(&runs[0]).is_some()) {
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
        let cells: Vec<String> =
            (0..7).map(|column| show(&|run| row(run).map_or(f64::NAN, |row| figures(row)[column]))).collect();
        println!("| {name} | {} | {} |", cells.join(" | "), show(&|run| run.peaks[peak]));
    }
}
